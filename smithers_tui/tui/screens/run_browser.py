"""What the Run screen shows: the bench's run as a list and a detail, kept up to date. `run.py` acts on it."""

from collections.abc import Sequence
from functools import partial

from textual import events

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.store import results, scores_reading, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.results import Row
from smithers_tui.text.lines import BLANK, Line, Span, block
from smithers_tui.tui import outside
from smithers_tui.tui.effort import Effort
from smithers_tui.tui.page import Page
from smithers_tui.tui.run_view import RunView
from smithers_tui.tui.screens.case_detail import CaseDetail, group_lines, input_gist
from smithers_tui.tui.screens.case_list import CaseList
from smithers_tui.tui.screens.run_status import banner_lines, status_items
from smithers_tui.tui.widgets.bar import Items
from smithers_tui.tui.widgets.footer import advice
from smithers_tui.tui.workbench import Workbench

TICK_SECONDS = 0.5


class RunBrowser(Page):
    TABS = ("Result", "Tasks", "Output", "Input", "Scores")
    FILTER_HINT = "text  is:fail  is:incon  is:flaky  tag:NAME  -word"

    def __init__(self) -> None:
        super().__init__()
        self.cases: CaseList | None = None
        self.grouped = False
        self._following = True
        self._arranged = 0
        self._arranging = Effort()
        self._scores_seen: object = None
        self._detail: CaseDetail | None = None

    @property
    def bench(self) -> Workbench:
        return self.smithers.bench

    @property
    def view(self) -> RunView:
        if self.bench.view is None:
            raise InvalidInput("No run is open. Pick a suite on screen 1.")
        return self.bench.view

    @property
    def store(self) -> Store:
        return (self.cases and self.cases.view.store) or self.smithers.store

    @property
    def row(self) -> Row | None:
        return self.cases.row(self.rows.cursor) if self.cases else None

    @property
    def case(self) -> CaseDetail:
        if self.cases is None or (row := self.row) is None:
            raise InvalidInput("No case is selected.")
        if self._detail is None or self._detail.row is not row or self._detail.view is not self.cases.view:
            self._detail = CaseDetail(self.store, self.cases.view, row)
        return self._detail

    def on_mount(self) -> None:
        self.set_interval(TICK_SECONDS, self._tick)
        self.set_interval(TICK_SECONDS, self._follow_scores)

    def _follow_scores(self) -> None:
        """Scorers finish in their own time, often after the run."""
        if self.is_active and self.TABS[self.tab] == "Scores":
            with self.smithers.explaining():
                if (seen := scores_reading.last_change(self.store)) != self._scores_seen:
                    self._scores_seen = seen
                    self.show_detail(keep_place=True)

    def _tick(self) -> None:
        """Clocks move even when no event comes; a run that another process owns sends none at all."""
        view = self.bench.view
        if not (self.is_active and view and view.live):
            return
        with self.smithers.explaining():
            if not self.bench.working:
                self.bench.show(
                    RunView.stored(self.store, suite_runs.suite_run(self.store, view.run.id)), self.bench.flags
                )
            elif self.row and self.row.position in view.running and self.TABS[self.tab] == "Tasks":
                self.show_detail(keep_place=True)
            if self._out_of_order(view):
                self._arrange(afresh=self._following)
        self.status.refresh()

    def on_key(self, event: events.Key) -> None:
        self._following = False

    def on_mouse_down(self) -> None:
        self._following = False

    def follow(self) -> None:
        """Until the user takes over, the cursor goes to the first failure."""
        self._following = True
        self.reload()

    def select(self, position: int) -> None:
        self._following, self.wanted, self.attention, self.grouped = False, "", False, False
        self.reload()
        self.refilter()
        self.rows.go(self.view.index_of(position))

    def reload(self) -> None:
        self._detail = None
        self.bench_changed()
        self.show_detail(keep_place=True)

    def bench_changed(self) -> None:
        view, before = self.bench.view, self.row
        if view is None or self.cases is None or self.cases.view.run.suite != view.run.suite:
            self.cases = CaseList(view, lambda digest: input_gist(self.store, digest)) if view else None
            self._arrange(afresh=True)
        elif view is not self.cases.view:
            self.cases.take(view)
            self._arrange(afresh=self._following, at=before)
        elif self._out_of_order(view):
            self._arrange(afresh=self._following)
        if view and self.cases:
            if self._following and view.tally.failed + view.tally.inconclusive and (view.touched or not view.live):
                self.rows.go(self.cases.find(lambda row: row.red) or 0)
            if (row := self.row) and row.position in view.touched:
                self._detail = None
                self.show_detail(keep_place=True)
            shown = filter(None, map(self.cases.row, self.rows.in_view))
            if not view.live or any(row.position in view.touched for row in shown):
                self.rows.refresh()
            view.touched.clear()
        else:
            self.rows.refresh()
        self.set_class(not (view or self.bench.flags), "-empty")
        self.show_banner(banner_lines(self.bench))

    def _out_of_order(self, view: RunView) -> bool:
        """Whether results have come that a filtered or grouped list should take in now."""
        narrowed = bool(self.wanted or self.attention or self.grouped)
        return narrowed and self._arranged != view.tally.done and (not view.live or self._arranging.rested)

    def refilter(self) -> None:
        self._arrange(afresh=True)

    def _arrange(self, *, afresh: bool, at: Row | None = None) -> None:
        at, cases, cursor = at or self.row, self.cases, None
        shown = (at and at.case_id, cases and cases.group(self.rows.cursor))
        if cases:
            containing = partial(results.cases_containing, self.store, cases.view.run)
            with self._arranging:
                cases.arrange(
                    self.wanted, red_only=self.attention, grouped=self.grouped, containing=containing, afresh=afresh
                )
            self._arranged = cases.view.tally.done
            if at and not ((row := self.row) and row.case_id == at.case_id):
                cursor = cases.find(lambda row: row.case_id == at.case_id) or 0
        self.rows.show(len(cases.items) if cases else 0, cursor, self._empty_lines())
        total = len(cases.view.rows) if cases else 0
        listed = (
            sum(isinstance(item, int) for item in cases.items) if cases and isinstance(cases.items, list) else total
        )
        size = f" {total:,}" if listed == total else f" {listed:,} of {total:,}"
        self.title_pane(self.rows, ("Causes" if self.grouped else "Cases", "bold"), (size * bool(cases), "dim"))
        row = self.row
        if afresh or row is None or self._detail is None or self._detail.row is not row:
            self.show_detail(keep_place=shown[0] == (row and row.case_id))

    def _empty_lines(self) -> list[Line]:
        if self.cases:
            return [advice("No case fits. `esc` shows them all.")]
        if self.bench.starting or self.bench.problem:
            return [advice("Loading the workflow…" if self.bench.starting else "Nothing was run.")]
        return [advice("No run is open. Press `1`, pick a suite, and press `r`.")]

    def draw_header(self, width: int) -> str:
        return self.cases.header(width) if self.cases else ""

    def draw_row(self, index: int, width: int) -> Sequence[Span]:
        return self.cases.draw(index, width) if self.cases else ()

    def draw_status(self, width: int) -> Items:
        return status_items(self.bench, width)

    def needs_attention(self, index: int) -> bool:
        return bool(self.cases and (row := self.cases.row(index)) and row.red)

    def detail_title(self) -> str:
        row = self.row
        self.detail.border_subtitle = f"line {row.line}" if row and row.line else ""
        return row.case_id if row else "What these cases have in common" * bool(self.rows.count)

    def detail_lines(self, width: int, *, fold: bool = True) -> Sequence[Line]:
        if self.cases is None:
            return self._problem_lines()
        if group := self.cases.group(self.rows.cursor):
            return group_lines(self.store, group)
        return self.case.lines(self.TABS[self.tab], width, fold) if self.row else ()

    def _problem_lines(self) -> list[Line]:
        if not (problem := self.bench.problem):
            return []
        edit = [advice("`e` opens it there.")] * bool(outside.place_named(self.smithers.project.root, problem))
        return [*block(problem, "minus"), BLANK, *edit, advice("`r` tries again.")]

    @property
    def has_tabs(self) -> bool:
        return self.row is not None

    def action_group(self) -> None:
        if not self.grouped and not any(row.red for row in self.view.rows):
            raise InvalidInput("No case is red, so there is nothing to group.")
        self.grouped = not self.grouped
        self.refilter()
        if self.grouped:
            self.rows.go(0)

    def action_back(self) -> None:
        plain = not (self.wanted or self.has_class("-zoomed")) and self.rows.has_focus
        self.action_group() if self.grouped and plain else super().action_back()

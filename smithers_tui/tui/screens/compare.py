"""Screen 3: the run on the bench against its baseline."""

import shlex
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from smithers_tui.engine.compare.comparison import Change, Comparison, Pair, Side, output_changes
from smithers_tui.engine.compare.reports import Report
from smithers_tui.engine.errors import InvalidInput, SmithersError
from smithers_tui.engine.store import results, runs, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, State, SuiteRun
from smithers_tui.engine.suite.case_file import line_of_case
from smithers_tui.engine.suite.results import CaseResult, Row
from smithers_tui.engine.workflow.records import now_ms
from smithers_tui.text.comparisons import (
    MAX_DIFFERENCES,
    between_lines,
    change_span,
    divergence_lines,
    first_divergence,
    score_spans,
)
from smithers_tui.text.diffs import sides, text_diff
from smithers_tui.text.lines import BLANK, Line, Span, field, line
from smithers_tui.text.results import WORDS, result_lines
from smithers_tui.text.tasks import task_lines
from smithers_tui.text.units import count, duration
from smithers_tui.tui.dialogs import Picker
from smithers_tui.tui.keys import Key
from smithers_tui.tui.page import Page
from smithers_tui.tui.run_view import RunView
from smithers_tui.tui.screens.case_detail import input_lines
from smithers_tui.tui.screens.suite_history import history_row
from smithers_tui.tui.widgets.bar import Item, Items
from smithers_tui.tui.widgets.canvas import fit, side_by_side
from smithers_tui.tui.widgets.footer import advice

AT_ONCE = 5000
"""Up to this many rows in all are compared between two frames."""


class ComparePage(Page):
    TABS = ("Output", "Result", "Tasks", "Prompts")
    ATTENTION = True
    KEYS = (
        Key("n", "next(1)", "Go to the next change", "next change"),
        Key("b", "baseline", "Choose the baseline, and pin it", "baseline"),
        Key("v", "view", "Show diffs side by side, or one above the other", "split/unified"),
        Key("r", "rerun", "Rerun the case, to see whether the change was noise", "rerun"),
        Key("enter", "open", "Open the case on the Run screen", "open"),
        Key("exclamation_mark", "attention", "Show only the changes, or every case", "unchanged"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.split = True
        self.comparison: Comparison | None = None
        self.listed: list[Pair] = []
        self._between: tuple[SuiteRun, SuiteRun] | None = None
        self._summary: Sequence[Line] = ()

    @property
    def pair(self) -> Pair:
        if not self.listed:
            raise InvalidInput("No case is selected.")
        return self.listed[self.rows.cursor]

    def _others(self, run: SuiteRun) -> list[SuiteRun]:
        history = suite_runs.history(self.smithers.store, run.suite)
        return [
            other for other in history if other.state != State.RUNNING and (other.id, other.kind) != (run.id, run.kind)
        ]

    def reload(self) -> None:
        """Against the pinned baseline; without one, against the run before, passing over smaller selections."""
        view, store = self.smithers.bench.view, self.smithers.store
        if view and view.live and self.comparison and self.comparison.new.run.suite == view.run.suite:
            return
        old = None
        if view and not view.live:
            others, pinned = self._others(view.run), suite_runs.baseline(store, view.run.suite)
            earlier = [run for run in others if run.state == State.FINISHED and (view.store or run.id < view.run.id)]
            covering = (run for run in earlier if _covers(store, run, view))
            old = pinned if pinned and pinned in others else next(chain(covering, earlier), None)
        if view is None or old is None:
            self._between = None
            self._take(None)
        elif (old, view.run) != self._between:
            self._between = (old, view.run)
            if len(view.rows) + old.tally.total < AT_ONCE:
                self._take(*_compared(store, old, view))
            else:
                self._take(None)
                self.run_worker(partial(self._compare, old, view), thread=True, exit_on_error=False)

    def _compare(self, old: SuiteRun, view: RunView) -> None:
        """In a thread, on a connection of its own, which the screen then takes over."""
        store = Store(self.smithers.project.root, create=False)
        try:
            with store.explaining():
                compared = _compared(store, old, view)
        except SmithersError as error:
            self.smithers.post(partial(self.smithers.say, str(error), warning=True))
        else:
            self.smithers.post(lambda: self._take(*compared) if self._between == (old, view.run) else None)

    def _take(self, comparison: Comparison | None, summary: Sequence[Line] = ()) -> None:
        self.comparison, self._summary = comparison, summary
        self.refilter()

    def bench_changed(self) -> None:
        view = self.smithers.bench.view
        if view and not view.live and (self._between is None or self._between[1] != view.run):
            self.reload()

    def refilter(self) -> None:
        comparison, before = self.comparison, self.listed and self.pair.case_id
        self.listed = [
            pair
            for pair in (comparison.pairs if comparison else ())
            if not (self.attention and pair.change == Change.UNCHANGED)
            and (not self.wanted or self.wanted.lower() in f"{pair.case_id} {pair.change}")
        ]
        cursor = next((index for index, pair in enumerate(self.listed) if pair.case_id == before), 0)
        self.rows.show(len(self.listed), cursor, self._empty_lines())
        self.set_class(comparison is None, "-empty")
        same = comparison.counts[Change.UNCHANGED] if comparison and self.attention else 0
        self.rows.border_subtitle = f"{same:,} unchanged: ! shows them" if same else ""
        self.title_pane(self.rows, ("Changes" if self.attention else "Cases", "bold"), plain=True)
        self.show_banner([item._replace(clip=True) for item in self._summary[:2]])
        self.show_detail()
        self.redraw_bars()

    def _empty_lines(self) -> list[Line]:
        view = self.smithers.bench.view
        if self.comparison:
            return [advice("No case fits." if self.wanted else "No case changed.")]
        if self._between or (view and view.live):
            return [advice("Comparing…" if self._between else "The comparison appears when the run ends.")]
        if view:
            return [advice("There is no earlier run. Press `2`, then `R`, to make another.")]
        return [advice("Two runs of a suite are compared here. Press `1`, pick a suite, and press `c`.")]

    def draw_status(self, width: int) -> Items:
        if (comparison := self.comparison) is None:
            return [], []
        title = f"{comparison.new.run.suite}  {comparison.old.name} → {comparison.new.name}  "
        return [Item([(title, "bold")]), *(Item([span]) for span in score_spans(comparison))], []

    def draw_header(self, width: int) -> str:
        names = [fit(side.name, 6) for side in (self.comparison.old, self.comparison.new)] if self.comparison else []
        return f"{'CHANGE':<12}{'CASE':<{_name_width(width)}}{''.join(names)}"

    def draw_row(self, index: int, width: int) -> Sequence[Span]:
        pair = self.listed[index]
        verdicts = (WORDS[row.verdict if row else None] for row in (pair.old, pair.new))
        return [
            change_span(pair.change),
            (fit(pair.case_id, _name_width(width) - 1) + " ", ""),
            *((w.ljust(6), role) for w, role in verdicts),
        ]

    def needs_attention(self, index: int) -> bool:
        return self.listed[index].change not in (Change.UNCHANGED, Change.STILL_RED)

    def detail_title(self) -> str:
        return self.pair.case_id if self.listed else ""

    def detail_lines(self, width: int, *, fold: bool = True) -> Sequence[Line]:
        comparison, tab = self.comparison, self.TABS[self.tab]
        if comparison is None or not self.listed:
            return self._summary
        if tab == "Prompts":
            changed = comparison.changed_prompts.items()
            lines = [item for node, texts in changed for item in (line((node, "bold")), *text_diff(*texts), BLANK)]
            return lines or [line(("Both runs used the same prompts.", "dim"))]
        both = ((comparison.old, self.pair.old), (comparison.new, self.pair.new))
        old, new = (side.result(row) for side, row in both)
        if tab == "Output" and old and new:
            whole = [BLANK, line(("All comparable cases", "bold")), *self._summary[2:]]
            return [
                *self._output_lines(comparison, old, new, width),
                BLANK,
                *_figures(self.pair),
                *input_lines(new.input),
                *whole,
            ]
        half = (width - 3) // 2 if self.split else width
        left, right = ([line((side.name, "bold")), *_one_side(side, row, tab, half, fold)] for side, row in both)
        return side_by_side(left, right, width) if self.split else [*left, BLANK, *right]

    def _output_lines(self, comparison: Comparison, old: CaseResult, new: CaseResult, width: int) -> list[Line]:
        changes = output_changes(old, new)
        if not (self.split and changes):
            return divergence_lines(old, new)
        heads = ([line((side.name, "bold"))] for side in (comparison.old, comparison.new))
        lines = [first_divergence(changes[0].path[0]), *side_by_side(next(heads), next(heads), width)]
        for change in changes[:MAX_DIFFERENCES]:
            where, (minus, plus) = line((change.where, "key")), sides(change.expected, change.actual)
            pair = [where, line(*minus, lead=[("- ", "minus")])], [where, line(*plus, lead=[("+ ", "plus")])]
            lines += side_by_side(*pair, width)
        return lines

    def location(self) -> tuple[Path, int]:
        case, run = self.pair.case_id, self.comparison and self.comparison.new.run
        assert run
        path = self.smithers.project.root / run.cases_path
        return path, line_of_case(path, case) or 1

    def command(self) -> str:
        if (comparison := self.comparison) is None:
            raise InvalidInput("Nothing is being compared.")
        old, new = comparison.old.run, comparison.new.run
        second = str(new.number) if new.kind != Kind.REPORT else new.report_path or ""
        return shlex.join(["smithers", "compare", str(old.number), second, "--suite", new.suite])

    async def action_open(self) -> None:  # type: ignore[override]
        row, view = self.pair.new, self.smithers.bench.view
        if row is None or view is None or self.comparison is None or view.run != self.comparison.new.run:
            raise InvalidInput("This case is not in the run that is open.")
        (await self.smithers.show("run")).select(row.position)

    def action_view(self) -> None:
        self.split = not self.split
        self.show_detail()

    def action_rerun(self) -> None:
        self.smithers.bench.run(self.smithers.bench.flags, [self.pair.case_id])

    def action_baseline(self) -> None:
        view = self.smithers.bench.view
        others = [run for run in self._others(view.run) if run.state == State.FINISHED] if view else []
        if not others:
            raise InvalidInput("There is no other finished run of this suite.")
        current = others.index(self.comparison.old.run) if self.comparison and self.comparison.old.run in others else 0
        self.smithers.ask(
            Picker("Baseline", [history_row(run, 80) for run in others], current), partial(self._pin, others)
        )

    def _pin(self, others: list[SuiteRun], index: int) -> None:
        suite_runs.set_baseline(self.smithers.store, others[index].suite, others[index].id)
        self.reload()


def _covers(store: Store, run: SuiteRun, view: RunView) -> bool:
    return not run.partial or results.count_rows(store, run.id)[0].total >= len(view.rows)


def _compared(store: Store, old: SuiteRun, view: RunView) -> tuple[Comparison, list[Line]]:
    """With its summary, which is what reads both runs."""
    comparison = Comparison(Side(store, old), Side(view.store or store, view.run, view.rows_at_hand))
    return comparison, between_lines(comparison)


def _name_width(width: int) -> int:
    return min(width - 24, 42)


def _one_side(side: Side | Report, row: Row | None, tab: str, width: int, fold: bool) -> list[Line]:
    result = side.result(row)
    if result is None or row is None or row.run_key is None or isinstance(side, Report):
        return [line(("No result in this run.", "dim"))]
    if tab == "Tasks":
        return task_lines(runs.attempts(side.store, row.run_key), (), now_ms(), width, fold=fold)
    return result_lines(result, passing_last=True)


def _figures(pair: Pair) -> list[Line]:
    old, new = pair.old, pair.new
    assert old and new
    lines = [field("Time", f"{duration(old.duration_ms)} → {duration(new.duration_ms)}")]
    if old.tokens or new.tokens:
        lines.append(field("Tokens", f"{count(old.tokens)} → {count(new.tokens)}"))
    if old.judge_score is not None and new.judge_score is not None:
        lines.insert(0, field("Judge", f"{old.judge_score:.2f} → {new.judge_score:.2f}"))
    if pair.change in (Change.REGRESSED, Change.FIXED) and new.repeats == 1:
        lines.append(field("", ("One sample each: a single flip may be noise. r reruns it.", "dim")))
    return lines

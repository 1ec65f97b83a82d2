"""Screen 5: each scorer's figures and trend, its worst scores with their reasons, and how the judges did."""

import json
import re
import shlex
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from textual.app import ComposeResult
from textual.containers import Container

from smithers_tui.engine.errors import InvalidInput, SmithersError
from smithers_tui.engine.scoring import aggregates
from smithers_tui.engine.scoring.aggregates import Aggregate
from smithers_tui.engine.store import marks, scores_reading
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.marks import Agreement
from smithers_tui.engine.store.scores_reading import Entry
from smithers_tui.engine.workflow.records import now_ms
from smithers_tui.text import scores as text
from smithers_tui.text.lines import BLANK, Line, Span, block, field, line
from smithers_tui.text.units import plural
from smithers_tui.text.values import outline
from smithers_tui.tui.keys import Key
from smithers_tui.tui.page import WIDE, Page
from smithers_tui.tui.screens.scores_charts import ago, chart_lines
from smithers_tui.tui.screens.scores_table import (
    Column,
    entry_header,
    entry_row,
    judge_lines,
    table_columns,
    table_header,
    table_row,
)
from smithers_tui.tui.widgets.bar import Item, Items
from smithers_tui.tui.widgets.canvas import fit
from smithers_tui.tui.widgets.document import Document
from smithers_tui.tui.widgets.rows import RowList

WORST = 100
TALL = 32
CHECK_SECONDS = 0.5
RANGES = {None: "all time", "30d": "last 30 days", "7d": "last 7 days", "24h": "last 24 hours", "1h": "last hour"}
ORDERS: dict[str, Callable[[Aggregate], Any]] = {
    "by name": lambda of: 0,
    "worst mean first": lambda of: -1 if of.mean is None else 1 - of.mean if of.lower_is_better else of.mean,
    "most errors first": lambda of: -of.errors,
    "most scores first": lambda of: -of.count,
}


class Scoreline(NamedTuple):
    """`entries` are its worst scores, then its latest errors. `cases` names those of evals, by run id."""

    aggregate: Aggregate
    entries: list[Entry]
    cases: dict[str, tuple[str, str] | None]

    @property
    def key(self) -> tuple[str, str, str]:
        return self.aggregate.scorer_id, self.aggregate.node or "", self.aggregate.workflow or ""


class ScoresPage(Page):
    CSS_PATH = "scores.tcss"
    TABS = ("Reason", "Output", "Input", "Trend")
    FILTER_HINT = "scorer, task or workflow"
    KEYS = (
        Key("enter", "open", "Open the run of the selected score", "open run"),
        Key("tab", "app.focus_next", "Go between the scorers, their worst scores and the detail", "next pane"),
        Key("s", "sort", "Sort by name, worst mean, errors or count", "sort"),
        Key("t", "time_range", "Change the time range", "time range"),
        Key("e", "edit", "Open the workflow in $EDITOR"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.worst = RowList(self._draw_entry, entry_header, id="worst")
        self.charts = Document(id="charts", classes="pane")
        self.charts.can_focus = False
        self.found: list[Scoreline] | None = None
        self.listed: list[Scoreline] = []
        self.entries: list[Entry] = []
        self.since: str | None = None
        self.order = next(iter(ORDERS))
        self.reading = False
        self._judges: list[Agreement] = []
        self._problem = ""
        self._asked: object = None
        self._shown_since: str | None = None
        self._rest_until = 0.0
        self._columns: dict[int, list[Column]] = {}

    def compose_panes(self) -> ComposeResult:
        yield self.rows
        yield self.charts
        yield Container(self.worst, self.detail, id="below")

    def on_mount(self) -> None:
        self.refilter()
        self.set_interval(CHECK_SECONDS, self._check)

    def _check(self) -> None:
        if self.is_active and time.monotonic() > self._rest_until:
            with self.smithers.explaining():
                self.reload()

    def reload(self) -> None:
        """Reads in a thread, one read at a time, and only if there is something new."""
        asked = (self.since, self.since and now_ms() // 60_000, scores_reading.last_change(self.smithers.store))
        if not self.reading and asked != self._asked:
            self.reading, self._asked = True, asked
            Thread(
                target=self._read, args=(self.smithers.project.root, self.since, self.smithers.post), daemon=True
            ).start()

    def _read(self, root: Path, since: str | None, post: Callable[[Callable[[], object]], None]) -> None:
        began, found, judges, problem = time.thread_time(), [], [], ""
        try:
            with Store(root, create=False) as store:
                for of in aggregates.overview(store, since):
                    entries = aggregates.worst(store, of, since, WORST)
                    cases = {entry.run_id: scores_reading.case_of_run(store, entry.run_id) for entry in entries}
                    found.append(Scoreline(of, entries, cases))
                judges = marks.agreements(store)
        except SmithersError as error:
            found, problem = [], str(error)
        post(partial(self._take, found, since, judges, problem, time.thread_time() - began))

    def _take(
        self, found: list[Scoreline], since: str | None, judges: list[Agreement], problem: str, took: float
    ) -> None:
        # A large store that keeps growing must not keep a core busy.
        self._rest_until = time.monotonic() + 4 * took
        self.found, self._shown_since, self.reading = found, since, False
        self._judges, self._problem = judges, problem
        self.refilter()
        if since != self.since:
            self.reload()

    @property
    def selected(self) -> Scoreline:
        if not self.listed:
            raise InvalidInput("There are no scores here.")
        return self.listed[self.rows.cursor]

    @property
    def entry(self) -> Entry | None:
        return self.entries[self.worst.cursor] if self.entries else None

    def refilter(self) -> None:
        before = self.selected.key if self.listed else None
        self.listed = sorted(filter(self._fits, self.found or ()), key=lambda one: ORDERS[self.order](one.aggregate))
        keys, self._columns = [one.key for one in self.listed], {}
        self.rows.show(len(keys), keys.index(before) if before in keys else None, self._empty())
        self.set_class(not keys, "-empty")
        self.set_class(self.size.width >= WIDE and self.size.height >= TALL, "-roomy")
        self.rows.styles.height = min(len(keys) + 3, max(6, self.size.height // 3)) if keys else "1fr"
        self.title_pane(self.rows, ("Scorers", "bold"), (f"  {self.order}", "dim"))
        self.show_banner(judge_lines(self._judges, self.size.width - 2))
        self._show_scorer(keep_place=True)
        self.show_detail(keep_place=True)
        self.redraw_bars()

    def _fits(self, one: Scoreline) -> bool:
        names = " ".join((*one.key, one.aggregate.scorer_name)).lower()
        return self.wanted.lower() in names and (not self.attention or one.aggregate.errors > 0)

    def _empty(self) -> list[Line]:
        if self.found is None:
            return [line(("Reading the scores…", "dim"))]
        if self._problem:
            return block(self._problem, "fail")
        if self.found:
            return [line(("No scorer fits." if self.wanted else "No scorer has errors.", "dim"))]
        if self._shown_since:
            return [
                line(
                    (f"No scores in the {RANGES[self._shown_since]}. ", "dim"), ("t", "run"), (" changes that.", "dim")
                )
            ]
        return _WELCOME

    def on_resize(self) -> None:
        self.refilter()

    def on_row_list_moved(self, event: RowList.Moved) -> None:  # type: ignore[override]
        if event.rows is self.rows:
            self._show_scorer()

    def _show_scorer(self, *, keep_place: bool = False) -> None:
        before = self.entry[1:8] if self.entry and keep_place else None
        self.entries = self.selected.entries if self.listed else []
        if self.attention:
            self.entries = [entry for entry in self.entries if entry.score is None]
        places = [entry[1:8] for entry in self.entries]
        nothing = [line(("Every output was skipped.", "dim"))]
        self.worst.show(len(places), places.index(before) if before in places else 0, nothing)
        if self.listed:
            of = self.selected.aggregate
            name: Span = (fit(of.scorer_id, 24).rstrip(), "bold")
            order = "errors" if self.attention else "highest first" if of.lower_is_better else "lowest first"
            self.title_pane(self.worst, name, (f"  {order}", "dim"))
            self.title_pane(self.charts, name, (f"  {text.standing_of(of)}", "dim"))
            self.charts.show(lambda width: chart_lines(of, width, now_ms()))

    def footer_keys(self) -> Sequence[Key]:
        return [key for key in self.KEYS if self.listed or (key.action == "time_range" and self.since)]

    def needs_attention(self, index: int) -> bool:
        return self.listed[index].aggregate.errors > 0

    def _columns_at(self, width: int) -> list[Column]:
        if width not in self._columns:
            self._columns[width] = table_columns([one.aggregate for one in self.listed], width)
        return self._columns[width]

    def draw_header(self, width: int) -> str:
        return table_header(self._columns_at(width))

    def draw_row(self, index: int, width: int) -> Sequence[Span]:
        return table_row(self.listed[index].aggregate, self._columns_at(width))

    def _draw_entry(self, index: int, width: int) -> Sequence[Span]:
        entry = self.entries[index]
        return entry_row(entry, self.selected.cases.get(entry.run_id), width, now_ms())

    def draw_status(self, width: int) -> Items:
        found = [one.aggregate for one in self.found or ()]
        workflows, errors = {of.workflow or "" for of in found}, sum(of.errors for of in found)
        where = fit(min(workflows), 32).rstrip() if len(workflows) == 1 else plural(len(workflows), "workflow")
        said = [Item([(f"{where}  ", "bold")])] * bool(found) + [Item([(f"{RANGES[self.since]}  ", "")], "time_range")]
        if self.found is None or self.since != self._shown_since:
            return [*said, Item([("reading…", "run")])], []
        said.append(Item([(f"{plural(sum(of.count for of in found), 'score')}  ", "dim")]))
        said += [Item([(plural(errors, "error"), "incon")], "attention")] * bool(errors)
        return said, [Item([(f"{text.LOWER} lower is better", "dim")])] * any(of.lower_is_better for of in found)

    def action_pick_tab(self, index: int) -> None:
        self.set_class(self.TABS[index] == "Trend", "-plotting")
        if self.has_class("-plotting", "-stacked") and self.worst.has_focus:
            self.rows.focus()
        super().action_pick_tab(index)

    def detail_title(self) -> str:
        if self.listed and self.TABS[self.tab] == "Trend":
            return self.selected.aggregate.scorer_id
        return text.place(self.entry.node, self.entry.iteration) if self.entry else ""

    def detail_lines(self, width: int, *, fold: bool = True) -> Sequence[Line]:
        tab, entry = self.TABS[self.tab], self.entry
        if self.listed and (tab == "Trend" or entry is None):
            of = self.selected.aggregate
            return [*chart_lines(of, width, now_ms()), *[BLANK, line((text.standing_of(of), "dim"))] * bool(of.count)]
        if entry is None:
            return ()
        if tab == "Reason":
            return _reason_lines(entry, fold)
        shown = scores_reading.shown_json(self.smithers.store, entry)
        lines: list[Line] = []
        for name in (name for name in shown if (name == "output") == (tab == "Output")):
            heading = [BLANK, line((name, "bold"))] * bool(lines)
            lines += [*heading, *outline(json.loads(shown[name]), fold=fold)]
        return lines or [line(("Not stored.", "dim"))]

    def location(self) -> tuple[Path, int]:
        return self.smithers.project.root / re.sub(r":\w+$", "", self.selected.key[2]), 1

    def command(self) -> str:
        if self.entry and not self.rows.has_focus:
            return shlex.join(["smithers", "scores", self.entry.run_id])
        return "smithers scores --by node,workflow" + f" --since {self.since}" * bool(self.since)

    async def action_open(self) -> None:  # type: ignore[override]
        if self.entry is None:
            raise InvalidInput("No score is selected.")
        await self.smithers.open_run(aggregates.find_run(self.smithers.store, self.entry.run_id))

    def action_sort(self) -> None:
        self.order = _after(list(ORDERS), self.order)
        self.refilter()

    def action_time_range(self) -> None:
        self.since = _after(list(RANGES), self.since)
        self.reload()
        self.redraw_bars()


def _after(choices: list[Any], current: Any) -> Any:
    return choices[(choices.index(current) + 1) % len(choices)]


def _reason_lines(entry: Entry, fold: bool) -> list[Line]:
    notes = [*["not in the mean"] * (entry.score is None), *text.facts(entry)]
    meta = outline(json.loads(entry.meta_json), indent=2, fold=fold) if entry.meta_json else []
    return [
        line(text.score_badge(entry), (f"  {' · '.join(notes)}", "dim")),
        *(block(entry.reason, fold=fold) if entry.reason else [line(("The scorer gave no reason.", "dim"))]),
        BLANK,
        field("Run", entry.run_id, width=8),
        field("Scorer", entry.scorer_name, (f"  {ago(now_ms() - entry.scored_at_ms)}", "dim"), width=8),
        *([field("Meta"), *meta] if meta else ()),
    ]


_WELCOME = [
    line("No scores yet. A scorer grades a task's output on every run, in the background, and gates nothing."),
    BLANK,
    line(("from smithers_tui.scorers import relevancy_scorer", "key"), indent=2),
    line(('draft = Task("draft", ..., scorers={"on topic": relevancy_scorer()})', "key"), indent=2),
    BLANK,
    line("Then ", ("1", "run"), " and ", ("r", "run"), " run a suite, or `smithers score WORKFLOW` scores past runs."),
]

"""Screen 1: the project's suites, what running each would use, and its history."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from textual.app import ComposeResult
from textual.containers import Vertical

from smithers_tui.engine.errors import InvalidInput, SmithersError
from smithers_tui.engine.store import suite_runs
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.discovery import Suite, find_suites
from smithers_tui.engine.suite.options import check_options
from smithers_tui.engine.suite.results import Verdict
from smithers_tui.engine.workflow.records import now_ms
from smithers_tui.text.lines import BLANK, Line, Span, block, line
from smithers_tui.text.lines import field as labelled
from smithers_tui.text.plans import eval_command, model_lines
from smithers_tui.text.units import age, duration, pass_rate, plural, spent
from smithers_tui.tui.dialogs import Form
from smithers_tui.tui.keys import Key
from smithers_tui.tui.outside import place_named
from smithers_tui.tui.page import Page
from smithers_tui.tui.screens.suite_history import cause_lines, history_header, history_row, outcome_span, plot_lines
from smithers_tui.tui.screens.suite_inspection import Inspections
from smithers_tui.tui.widgets.bar import Item, Items
from smithers_tui.tui.widgets.canvas import fit
from smithers_tui.tui.widgets.footer import advice
from smithers_tui.tui.widgets.rows import RowList
from smithers_tui.tui.workbench import Flags

OPTIONS = {
    "Concurrency": ("concurrency", "cases at once"),
    "Agent model": ("agent_model", "provider/name, for every Agent"),
    "Judge model": ("judge_model", "provider/name"),
    "Only tag": ("tag", "every case"),
    "Sample": ("sample", "this many cases, at random"),
    "Repeat": ("repeat", "times each case"),
    "Label": ("run_label", "a name for the run"),
}


class SuitesPage(Page):
    CSS_PATH = "suites.tcss"
    KEYS = (
        Key("enter", "open", "Open the last run, or the one selected in the history", "open"),
        Key("r", "run", "Run the suite", "run"),
        Key("p", "plan", "Show the plan, set options, and run", "plan"),
        Key("w", "watch", "Watch the suite, starting from its last run", "watch"),
        Key("c", "compare", "Compare the run with the baseline, or with the one before", "compare"),
        Key("b", "baseline", "Pin the run as the baseline, or unpin it", "baseline"),
        Key("O", "optimize", "Optimize the suite's prompts", "optimize"),
        Key("C", "continue", "Continue the run, if it was stopped or has inconclusive cases"),
        Key("e", "edit", "Open $EDITOR at the error, if there is one, else at the case file", "edit"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.suites: list[Suite] = []
        self.listed: list[Suite] = []
        self.latest: dict[str, SuiteRun] = {}
        self.runs: list[SuiteRun] = []
        self.inspections = Inspections(self.smithers, self.refilter)
        self.history = RowList(self._draw_run, history_header, id="history")
        self._unreadable: list[Line] = []
        self._baseline: int | None = None
        self._bench_state: object = None
        self._causes_of: tuple[SuiteRun | None, list[Line]] = (None, [])

    def compose_panes(self) -> ComposeResult:
        yield Vertical(self.rows, self.history, id="lists")
        yield self.detail

    def on_mount(self) -> None:
        self.set_interval(3, self._tick)

    def _tick(self) -> None:
        if self.is_active:
            with self.smithers.explaining():
                self.reload()

    @property
    def suite(self) -> Suite:
        if not self.listed:
            raise InvalidInput("There is no suite. `smithers init` makes one.")
        return self.listed[self.rows.cursor]

    @property
    def flags(self) -> Flags:
        return self.smithers.suites.flags(*self.suite)

    def reload(self) -> None:
        app = self.smithers
        try:
            self.suites = find_suites(app.project, app.project.settings(), app.store)
            self.latest = {run.suite: run for run in suite_runs.latest_runs(app.store)}
            self._unreadable = []
        except SmithersError as error:
            self._unreadable = block(str(error), "fail")
        self.show_banner(self._unreadable)
        for suite in self.suites:
            self.inspections.count(suite)
        self.refilter()

    def on_screen_resume(self) -> None:
        for found in self.inspections.values():
            found.loaded = None

    def bench_changed(self) -> None:
        view = self.smithers.bench.view
        if (state := view and (view.run.id, view.run.state)) != self._bench_state:
            self._bench_state = state
            self.reload()

    def refilter(self) -> None:
        before = self.listed[self.rows.cursor].name if self.listed else None
        self.listed = [
            suite
            for suite in self.suites
            if self.wanted.lower() in suite.name and (not self.attention or self._is_red(suite))
        ]
        if self.suites and self.has_class("-empty"):
            self.call_after_refresh(self.rows.focus)
        self.set_class(not self.suites, "-empty")
        self.set_class(len(self.suites) > 2 and self.size.height < 30, "-many")
        names = [suite.name for suite in self.listed]
        self.rows.show(len(names), names.index(before) if before in names else None, [advice("No suite fits.")])
        self.rows.styles.height = max(4, len(names) + 3)
        self.title_pane(self.rows, ("Suites", "bold"))
        self._show_suite(keep_place=True)
        self.redraw_bars()

    def on_row_list_moved(self, event: RowList.Moved) -> None:  # type: ignore[override]
        if event.rows is self.rows:
            self._show_suite()

    def _show_suite(self, *, keep_place: bool = False) -> None:
        store = self.smithers.store if self.listed else None
        self.runs = suite_runs.history(store, self.suite.name) if store else []
        pinned = suite_runs.baseline(store, self.suite.name) if store else None
        self._baseline = pinned.id if pinned else None
        self.history.show(len(self.runs), None if keep_place else 0, [advice("No runs yet. `r` runs it.")])
        self.history.display = bool(self.listed)
        self.title_pane(self.history, ("History", "bold"))
        self.show_detail(keep_place=keep_place)
        if self.listed:
            self.inspections.load(self.suite, self.flags)

    def _is_red(self, suite: Suite) -> bool:
        last = self.latest.get(suite.name)
        return bool(self.inspections[suite.name].invalid or (last and last.tally.verdict != Verdict.PASS))

    def needs_attention(self, index: int) -> bool:
        return self._is_red(self.listed[index])

    def draw_header(self, width: int) -> str:
        return f"{'SUITE':<{width - 29}}{'CASES':>7}  {'LAST RUN':<16}{'AGE':>4}"

    def draw_row(self, index: int, width: int) -> Sequence[Span]:
        suite = self.listed[index]
        found, last = self.inspections[suite.name], self.latest.get(suite.name)
        state: Span = outcome_span(last) if last else ("never run", "dim")
        if found.invalid:
            state = (f"INVALID line {found.line}" if found.line else "INVALID", "fail")
        cases = f"{found.cases:,}" if found.cases is not None else "–"
        when = age(now_ms() - last.started_at_ms) if last else ""
        return [
            (fit(suite.name, width - 29), ""),
            (f"{cases:>7}  ", "dim"),
            (fit(state[0], 16), state[1]),
            (f"{when:>4}", "dim"),
        ]

    def _draw_run(self, index: int, width: int) -> Sequence[Span]:
        return history_row(self.runs[index], width, baseline=self.runs[index].id == self._baseline)

    def draw_status(self, width: int) -> Items:
        if not self.suites:
            return [], []
        cases = sum(self.inspections[suite.name].cases or 0 for suite in self.suites)
        red = sum(map(self._is_red, self.suites))
        said = [Item([(plural(len(self.suites), "suite"), "bold"), (f"  {plural(cases, 'case')}  ", "dim")])]
        return [*said, Item([(f"{red} red", "fail")])] if red else said, []

    def detail_title(self) -> str:
        return self.suite.name if self.listed else "Welcome" * (not self.suites and not self._unreadable)

    def detail_lines(self, width: int, *, fold: bool = True) -> Sequence[Line]:
        if not self.listed:
            return () if self.suites or self._unreadable else _WELCOME
        found, last = self.inspections[self.suite.name], self.latest.get(self.suite.name)
        lines = list(found.plan) if found.plan and not found.error else self._known_lines(last)
        if found.error:
            if not found.invalid:
                return [*block(str(found.error), "incon"), advice("`r` asks, and remembers."), BLANK, *lines]
            place = place_named(self.smithers.project.root, str(found.error))
            return [*block(str(found.error), "minus"), *[advice("`e` opens it there.")] * bool(place), BLANK, *lines]
        if last:
            lines.append(labelled("Last run", f"{duration(last.duration_ms)}, {spent(last.spend)}"))
            lines.append(labelled("", pass_rate(last.tally)))
        lines.append(labelled("Command", (self.command(), "key")))
        lines += self._causes(last) if last else []
        return [*lines, *[BLANK] * bool(found.notes), *found.notes, *plot_lines(self.runs, width)]

    def _causes(self, run: SuiteRun) -> list[Line]:
        if self._causes_of[0] != run:
            self._causes_of = (run, cause_lines(self.smithers.store, run))
        return self._causes_of[1]

    def _known_lines(self, last: SuiteRun | None) -> list[Line]:
        lines = [labelled("Cases", self.smithers.project.show(self.suite.cases))]
        return [*lines, labelled("Workflow", last.workflow_path), *model_lines(last.workflow)] if last else lines

    def location(self) -> tuple[Path, int]:
        error = self.inspections[self.suite.name].error
        return place_named(self.smithers.project.root, str(error)) or (self.suite.cases, 1)

    def command(self) -> str:
        return eval_command(self.smithers.project, self.flags)

    @property
    def run(self) -> SuiteRun:
        if not self.runs:
            raise InvalidInput(f"{self.suite.name} has never run. r runs it.")
        return self.runs[self.history.cursor if self.history.has_focus else 0]

    async def action_open(self) -> None:  # type: ignore[override]
        self.smithers.suites.open(self.run)
        (await self.smithers.show("run")).follow()

    def action_run(self) -> None:
        self.smithers.suites.start(self.flags)

    def action_continue(self) -> None:
        self.smithers.suites.resume(self.run)

    def action_watch(self) -> None:
        if self.runs:
            self.smithers.suites.open(self.runs[0])
        self.smithers.suites.start(self.smithers.bench.flags if self.runs else self.flags, watch=True, ask=False)

    def action_plan(self) -> None:
        flags, found = self.flags, self.inspections[self.suite.name]
        values = {label: (_typed(flags.get(name)), hint) for label, (name, hint) in OPTIONS.items()}

        def run(typed: dict[str, str]) -> None:
            chosen = {name: typed[label] for label, (name, _) in OPTIONS.items()}
            merged = {name: value for name, value in (flags | chosen).items() if value != ""}
            check_options(merged)
            self.smithers.suites.start(merged)

        lines = [*(found.plan or self._known_lines(self.latest.get(self.suite.name))), *found.notes]
        self.smithers.ask(Form(f"Run {self.suite.name}", lines, "run", values), run)

    async def action_compare(self) -> None:
        self.smithers.suites.open(self.run)
        await self.smithers.show("compare")

    def action_baseline(self) -> None:
        self.smithers.suites.pin(self.run)
        self._show_suite(keep_place=True)

    async def action_optimize(self) -> None:
        await self.smithers.suites.optimize(self.flags)


def _typed(value: Any) -> str:
    return "" if value is None else str(value[0] if isinstance(value, tuple) and value else value)


_WELCOME = [
    line(
        "A suite is a file of cases in ", ("evals/", "key"), ", one JSON object to a line. This project has none yet."
    ),
    BLANK,
    line("adds a workflow and a suite that pass with no key", lead=[("smithers init   ", "key")]),
    line("opens a finished example to look around in", lead=[("smithers demo   ", "key")]),
    BLANK,
    advice("New files show up here by themselves."),
]

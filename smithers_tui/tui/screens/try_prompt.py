"""`t` on the Run screen: edit a task's prompt and try it, without touching its file."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.screen import ModalScreen
from textual.widgets import TextArea

from smithers_tui.engine.errors import InvalidInput, Stopped
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.suite import events
from smithers_tui.engine.suite.execution import execute
from smithers_tui.engine.suite.plan import make_plan
from smithers_tui.engine.suite.results import Row, Verdict
from smithers_tui.engine.triage.actions import trial_agenda
from smithers_tui.engine.workflow.info import TaskInfo
from smithers_tui.engine.workflow.prompts import variables
from smithers_tui.text.lines import BLANK, Line, Span, block, literal
from smithers_tui.text.results import WORDS, result_lines
from smithers_tui.text.units import spent
from smithers_tui.text.values import snapshot_outline
from smithers_tui.tui.keys import MOVING, Key, bindings
from smithers_tui.tui.page import WIDE
from smithers_tui.tui.run_view import RunView
from smithers_tui.tui.screens.case_detail import CaseDetail, input_lines
from smithers_tui.tui.widgets.bar import Bar, Item, Items
from smithers_tui.tui.widgets.canvas import app_of, fit, rich_text
from smithers_tui.tui.widgets.document import Document
from smithers_tui.tui.widgets.footer import hints
from smithers_tui.tui.widgets.moving import Moving
from smithers_tui.tui.widgets.rows import RowList
from smithers_tui.tui.workbench import only

KEYS = (
    Key("ctrl+t", "try_case", "Try the prompt on this case", "try this case"),
    Key("ctrl+f", "try_reds", "Try it on every red case", "all reds"),
    Key("ctrl+o", "send", "Send it to the Optimize screen, to verify and apply", "verify & apply"),
    Key("escape", "leave", "Stop the trial, or close; the draft is kept", "close"),
    Key("tab", "app.focus_next", "Go between the prompt, the cases and the result", "next pane"),
)


class TryPrompt(ModalScreen[None], Moving[None]):
    CSS_PATH = "try_prompt.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-stacked"), (WIDE, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar = [*bindings(MOVING), *(Binding(key.keys, key.action, priority=True) for key in KEYS)]

    def __init__(self, task: TaskInfo, view: RunView, row: Row, drafts: dict[tuple[str, str], str]) -> None:
        super().__init__()
        self._about, self._view, self._row, self._drafts = task, view, row, drafts
        self._key = (task.id, task.template or "")
        text = drafts.get(self._key, self._key[1])
        if any(literal(part) != part for part in text.replace("\t", "").replace("\r\n", "\n").split("\n")):
            raise InvalidInput("This prompt holds control characters. On the Tasks tab, e opens it in your editor.")
        self.editor = TextArea(text, id="editor", classes="pane", highlight_cursor_line=False)
        self.rows = RowList(self._draw_row, id="trials")
        self.detail = Document(id="outcome", classes="pane")
        self.trial: RunView | None = None
        self.running = False
        self._problem = ""
        self._before = {row.case_id: row for row in view.rows}

    def compose(self) -> ComposeResult:
        yield Bar(self._draw_status, id="tabs")
        yield Container(self.editor, Vertical(self.rows, self.detail, id="tried"), id="panes")
        yield Bar(lambda width: (hints(KEYS), []), id="footer")

    def on_mount(self) -> None:
        app = app_of(self)
        place: Span = (f"  {app.project.show(self._about.path)}", "dim")
        self.editor.border_title = rich_text([(f"Prompt of {self._about.id}", "bold"), place], app.palette)
        self.rows.border_title = "Before → with this prompt"
        self._redraw()

    @property
    def _listed(self) -> Sequence[Row]:
        return self.trial.rows if self.trial else [self._row]

    def _draw_status(self, width: int) -> Items:
        if self.trial is None:
            return [
                Item([(" Try a prompt", "bold"), ("  earlier tasks are replayed, and no file is changed", "dim")])
            ], []
        fixed, broke = len(self.trial.flips.fixed), len(self.trial.flips.broke)
        tally = self.trial.tally
        spans = [(f" {'Trying' if self.running else 'Tried'} {tally.done}/{tally.total}  ", "bold")]
        spans += [(f"{fixed} fixed  ", "pass" if fixed else "dim"), (f"{broke} broke  " * bool(broke), "fail")]
        return [
            Item([*spans, (f"{tally.failed + tally.inconclusive} red  ", "")]),
            Item([(spent(self.trial.spend), "dim")]),
        ], []

    def _draw_row(self, index: int, width: int) -> Sequence[Span]:
        row = self._listed[index]
        old, (word, role) = (
            WORDS[self._before.get(row.case_id, row).verdict],
            WORDS[row.verdict if self.trial else None],
        )
        if self.trial and row.position in self.trial.running:
            word, role = "RUN", "run"
        return [
            (old[0].ljust(5), old[1]),
            (" → ", "dim"),
            (word.ljust(6), role),
            (row.case_id, ""),
            (f"  {row.why}", "dim"),
        ]

    def _detail_lines(self, width: int) -> list[Line]:
        if self._problem:
            return block(self._problem, "minus")
        view, store = self.trial or self._view, app_of(self).store
        case = CaseDetail(store, view, self._listed[self.rows.cursor])
        given = input_lines(case.case.get("input"))
        if case.result is None:
            return given
        own = {name: rows for name, rows in case.result.output.items() if name == self._about.name}
        return [*result_lines(case.result, passing_last=True), BLANK, *snapshot_outline(own), *given]

    def _redraw(self) -> None:
        self.rows.show(len(self._listed))
        self.on_row_list_moved()
        for bar in self.query(Bar):
            bar.refresh()

    def on_row_list_moved(self) -> None:
        name = fit(self._listed[self.rows.cursor].case_id, 40).rstrip()
        self.detail.border_title = rich_text(
            [(name, "bold"), ("" if self.trial else "  as it is now", "dim")], app_of(self).palette
        )
        self.detail.show(self._detail_lines)

    def action_try_case(self) -> None:
        self._try([self._listed[self.rows.cursor].case_id])

    def action_try_reds(self) -> None:
        self._try([row.case_id for row in self._view.rows if row.verdict == Verdict.FAIL])

    def _patches(self) -> dict[str, str]:
        variables(self.editor.text)
        return {self._about.id: self.editor.text}

    def _try(self, cases: list[str]) -> None:
        if not cases:
            raise InvalidInput("No case is failing.")
        app, patches, rows = app_of(self), self._patches(), list(self._view.rows)
        flags = only(app.bench.flags, cases)

        def work(supervisor: Supervisor) -> None:
            plan = make_plan(app.project, flags, supervisor)
            execute(
                plan, supervisor, lambda batch: app.post(partial(self._hear, batch)), trial_agenda(plan, rows, patches)
            )

        def start() -> None:
            app.bench.occupy(work, self._done)
            self.running, self._problem = True, ""

        app.suites.if_affordable(flags, len(cases), start)

    def _hear(self, batch: list[events.Event]) -> None:
        for event in batch:
            if isinstance(event, events.SuiteStarted):
                self.trial = RunView(event.run, list(event.rows))
                self.trial.follow_on(self._view)
            elif self.trial:
                self.trial.apply(event)
        if self.is_attached and not all(isinstance(e, events.TaskRunning | events.TaskEnded) for e in batch):
            self._redraw()

    def _done(self, error: Exception | None) -> None:
        self.running, self._problem = False, "" if error is None or isinstance(error, Stopped) else str(error)
        if self.is_attached:
            self._redraw()

    async def action_send(self) -> None:
        app, patches = app_of(self), self._patches()
        if self.editor.text == self._about.template:
            raise InvalidInput("The prompt is unchanged, so there is nothing to verify.")
        self._drafts[self._key] = self.editor.text
        app.bench.stop() if self.running else None
        self.dismiss()
        app.call_next(app.suites.review, app.bench.flags, patches)

    def action_leave(self) -> None:
        if self.running:
            app_of(self).bench.stop()
        else:
            self._drafts[self._key] = self.editor.text
            self.dismiss()

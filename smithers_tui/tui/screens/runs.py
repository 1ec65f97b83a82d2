"""Screen 6: real runs, of any process, with the waiting ones first."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from threading import Thread

from smithers_tui.engine.durable.capture import case_from
from smithers_tui.engine.durable.driving import Driver, real_run
from smithers_tui.engine.durable.steering import cancel_run, decide
from smithers_tui.engine.durable.views import RunResult, read_run
from smithers_tui.engine.errors import InvalidInput, SmithersError
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store import real_runs
from smithers_tui.engine.store.real_runs import RunEntry
from smithers_tui.engine.suite.discovery import find_suites
from smithers_tui.engine.workflow.records import AttemptKind, Wait, now_ms
from smithers_tui.text.lines import BLANK, Line, Span, block, field, line
from smithers_tui.text.runs import (
    STATUS_WIDTH,
    next_command,
    standing_lines,
    status_span,
    trouble_lines,
    wait_lines,
    wait_text,
)
from smithers_tui.text.scores import run_score_lines
from smithers_tui.text.tasks import task_lines, trail
from smithers_tui.text.units import age, plural
from smithers_tui.text.values import outline, snapshot_outline
from smithers_tui.tui.backstage import LEAVE_SECONDS
from smithers_tui.tui.dialogs import Confirm, Form, Picker
from smithers_tui.tui.keys import Key
from smithers_tui.tui.page import Page
from smithers_tui.tui.screens.new_case import NewCase
from smithers_tui.tui.widgets.bar import Item, Items
from smithers_tui.tui.widgets.canvas import fit

LIMIT = 2000
POLL_SECONDS = 1.0


class RunsPage(Page):
    TABS = ("Status", "Tasks", "Output", "Input", "Scores")
    ATTENTION = True
    FILTER_HINT = "run id, status, workflow or approval"
    KEYS = (
        Key("a", "decide(True)", "Approve, and resume the run", "approve"),
        Key("d", "decide(False)", "Deny, and resume the run", "deny"),
        Key("r", "resume", "Resume the run", "resume"),
        Key("x", "cancel", "Cancel the run for good", "cancel"),
        Key("plus", "capture", "Turn the run into a case", "make a case"),
        Key("exclamation_mark", "attention", "Show the runs of evals too, or hide them", "evals"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[RunEntry] = []
        self.listed: list[tuple[RunEntry, Wait | None]] = []
        self._driving: dict[int, tuple[Supervisor, Thread]] = {}
        self._asked_for: int | None = None

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        if self.is_active:
            with self.smithers.explaining():
                self.reload()

    @property
    def selected(self) -> tuple[RunEntry, Wait | None]:
        if not self.listed:
            raise InvalidInput("No run is selected.")
        return self.listed[self.rows.cursor]

    def select(self, run_key: int) -> None:
        self._asked_for, self.wanted = run_key, ""
        self.refilter()
        self.rows.go(next(index for index, (entry, _) in enumerate(self.listed) if entry.key == run_key))

    def _read(self) -> list[RunEntry]:
        store = self.smithers.store
        entries = real_runs.listing(store, evals=not self.attention, limit=LIMIT)
        if self._asked_for and all(entry.key != self._asked_for for entry in entries):
            entries.append(real_runs.by_key(store, self._asked_for))
        return entries

    def reload(self) -> None:
        if not self.listed or self._read() != self.entries:
            self.refilter()
        elif self.selected[0].status == "running":
            self.show_detail(keep_place=True)
        self.rows.refresh()

    def refilter(self) -> None:
        """A run with several open waits has a row for each. The cursor stays with its run."""
        before = self.selected if self.listed else None
        self.entries = self._read()
        self.listed = [
            (entry, wait)
            for entry in self.entries
            for wait in entry.waits or (None,)
            if self.wanted.lower()
            in f"{entry.run_id} {entry.status} {entry.workflow_path} {wait and wait.node}".lower()
        ]
        keys = [entry.key for entry, _ in self.listed]
        cursor = self.listed.index(before) if before in self.listed else None
        if cursor is None and before and before[0].key in keys:
            cursor = keys.index(before[0].key)
        self.rows.show(len(keys), cursor, [line(("No run fits.", "dim"))] if self.entries else _EMPTY)
        self.set_class(not self.entries, "-empty")
        self.title_pane(self.rows, ("Runs" if self.attention else "Runs and evals", "bold"), plain=True)
        self.show_detail(keep_place=cursor is not None)
        self.smithers.count_waiting()

    def needs_attention(self, index: int) -> bool:
        return self.listed[index][0].resumable

    def draw_header(self, width: int) -> str:
        return f"{'STATUS':<{STATUS_WIDTH}}{'RUN':<{width - STATUS_WIDTH - 4}}{'AGE':>4}"

    def draw_row(self, index: int, width: int) -> Sequence[Span]:
        entry, wait = self.listed[index]
        room = width - STATUS_WIDTH - 4
        name = fit(entry.run_id, min(room, len(entry.run_id) + 2))
        about = fit(wait_text(wait) if wait else Path(entry.workflow_path).stem, room - len(name))
        when = age(now_ms() - (wait.since_ms if wait else entry.started_at_ms))
        status = f"waiting-{wait.kind}" if wait else entry.status
        return [status_span(status, short=True), (name, ""), (about, "key" if wait else "dim"), (f"{when:>4}", "dim")]

    def draw_status(self, width: int) -> Items:
        waits = [wait for entry in self.entries if entry.suite_run is None for wait in entry.waits[:1]]
        oldest = age(max((now_ms() - wait.since_ms for wait in waits), default=0))
        spans: list[Span] = [(f"{len(waits)} waiting  ", "incon" if waits else "dim")]
        spans += [(f"oldest {oldest}  ", "dim")] if oldest != "now" else []
        return [Item(spans), Item([(plural(len(self.entries), "run"), "dim")])], []

    def detail_title(self) -> str:
        return self.selected[0].run_id if self.listed else ""

    def detail_lines(self, width: int, *, fold: bool = True) -> Sequence[Line]:
        if not self.listed:
            return ()
        (entry, wait), tab, store = self.selected, self.TABS[self.tab], self.smithers.store
        if tab == "Scores":
            return run_score_lines(store, entry.key)
        run = read_run(store, entry.key)
        if tab == "Tasks":
            printed = [BLANK, line(("Printed", "bold")), *block(run.log, indent=2, fold=fold)] if run.log else []
            return [*task_lines(run.attempts, (), now_ms(), width, fold=fold), *printed]
        if tab == "Output":
            return snapshot_outline(run.output, fold=fold) or [line(("No output.", "dim"))]
        return outline(run.input, fold=fold) if tab == "Input" else _status_lines(run, wait, fold)

    def location(self) -> tuple[Path, int]:
        return self.smithers.project.resolve_workflow(
            str(self.smithers.project.root / self.selected[0].workflow_path)
        ).path, 1

    def command(self) -> str:
        return next_command(*self.selected) or shlex.join(["smithers", "inspect", self.selected[0].run_id])

    @property
    def live_work(self) -> str | None:
        return "A real run is under way" if self._driving else None

    def stop_work(self) -> None:
        for supervisor, _ in self._driving.values():
            supervisor.stop.set()

    def on_unmount(self) -> None:
        self.stop_work()
        for _, thread in list(self._driving.values()):
            thread.join(LEAVE_SECONDS)

    def _drive(self, entry: RunEntry, action: Callable[[Driver], RunResult]) -> None:
        """Each run gets a supervisor of its own, so that none waits for another or for a suite."""
        app, supervisor = self.smithers, Supervisor()

        def work() -> None:
            with supervisor:
                try:
                    result = action(Driver(app.project, supervisor, {}))
                    said, warning = f"{result.run_id} is {result.status}.", False
                except SmithersError as error:
                    said, warning = str(error), True
                app.post(partial(done, said, warning))

        def done(said: str, warning: bool) -> None:
            del self._driving[id(supervisor)]
            app.say(said, warning=warning)
            self.reload()

        self._driving[id(supervisor)] = (supervisor, thread := Thread(target=work, daemon=True))
        thread.start()

    def _steerable(self) -> tuple[RunEntry, Wait | None]:
        entry, wait = self.selected
        return real_run(self.smithers.store, entry.run_id), wait

    def action_decide(self, approved: bool) -> None:
        entry, wait = self._steerable()
        if wait is None or wait.kind != AttemptKind.APPROVAL:
            raise InvalidInput(f"{entry.run_id} is not waiting for an approval.")
        verb = "approve" if approved else "deny"

        def record(typed: dict[str, str]) -> None:
            note = typed["Note"] or None
            self._drive(
                entry, lambda driver: decide(driver, entry.run_id, approved=approved, note=note, call=wait.call)
            )

        lines = [*wait_lines(wait), BLANK, line(("The run then goes on for real, side effects included.", "dim"))]
        self.smithers.ask(
            Form(f"{verb.title()} {wait.node} of {entry.run_id}?", lines, verb, {"Note": ("", "optional")}), record
        )

    def action_resume(self) -> None:
        entry, _ = self._steerable()
        if not entry.resumable:
            raise InvalidInput(f"{entry.run_id} is {entry.status}, so there is nothing to resume.")
        lines = [line("It goes on for real, side effects included. Finished tasks are not repeated.")]
        resume = partial(self._drive, entry, lambda driver: driver.resume(entry.run_id))
        self.smithers.ask(Confirm(f"Resume {entry.run_id}?", lines, "resume"), lambda _: resume())

    def action_cancel(self) -> None:
        entry, _ = self._steerable()
        if not (entry.resumable or entry.status == "running"):
            raise InvalidInput(f"{entry.run_id} is already {entry.status}.")
        lines = [line("A cancelled run cannot be resumed. What it has done stays done.")]
        cancel = partial(self._drive, entry, lambda driver: cancel_run(driver, entry.run_id))
        self.smithers.ask(Confirm(f"Cancel {entry.run_id}?", lines, "cancel the run"), lambda _: cancel())

    def action_capture(self) -> None:
        app, project = self.smithers, self.smithers.project
        case = case_from(read_run(app.store, self.selected[0].key))
        paths = [suite.cases for suite in find_suites(project, project.settings(), app.store)]
        paths = paths or [project.root / "evals" / "captured.jsonl"]

        def preview(index: int) -> None:
            app.push_screen(NewCase(case, paths[index]))

        if len(paths) == 1:
            preview(0)
        else:
            app.ask(Picker("Add the case to which suite?", [[(project.show(path), "")] for path in paths]), preview)


def _status_lines(run: RunResult, wait: Wait | None, fold: bool) -> list[Line]:
    first = wait_lines(wait) if wait else trouble_lines(run)
    lines = [*first, *[BLANK] * bool(first), *standing_lines(run)]
    done = [attempt for attempt in run.attempts if attempt.name]
    lines += [field("Tasks", *trail(done))] if done else []
    if command := next_command(run.entry, wait):
        lines.append(field("Command", (command, "key")))
    last = {done[-1].name: run.output[done[-1].name][-1:]} if done and done[-1].name in run.output else {}
    return [*lines, BLANK, *snapshot_outline(last, fold=fold)]


_EMPTY = [
    line(("Real runs are listed here, with those that wait for an approval first.", "dim")),
    BLANK,
    line(
        ("smithers up WORKFLOW --input JSON", "key"),
        (" starts one. ", "dim"),
        ("!", "run"),
        (" shows the runs of evals.", "dim"),
    ),
]

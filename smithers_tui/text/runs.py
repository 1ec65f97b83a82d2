"""A real run: where it stands, and what can be done next."""

import shlex

from smithers_tui.engine.durable.views import RunResult
from smithers_tui.engine.store.real_runs import RunEntry
from smithers_tui.engine.workflow.records import AttemptKind, Wait, now_ms
from smithers_tui.text.lines import Line, Role, Span, field, line
from smithers_tui.text.results import error_lines, fault_lines
from smithers_tui.text.units import age, duration
from smithers_tui.text.values import outline

_WORDS: dict[str, tuple[str, Role]] = {
    "finished": ("FINISHED", "pass"),
    "continued": ("CONTINUED", "plus"),
    "failed": ("FAILED", "fail"),
    "cancelled": ("CANCELLED", "dim"),
    "running": ("RUNNING", "run"),
    "interrupted": ("INTERRUPTED", "incon"),
    "waiting-approval": ("APPROVAL", "incon"),
    "waiting-event": ("EVENT", "run"),
    "waiting-timer": ("TIMER", "run"),
}
STATUS_WIDTH = 12


def status_span(status: str, *, short: bool = False) -> Span:
    word, role = _WORDS[status]
    return (word.ljust(STATUS_WIDTH) if short else status), role


def wait_text(wait: Wait) -> str:
    if wait.due_at_ms is None:
        return wait.node
    return "due now" if wait.due_at_ms <= now_ms() else f"due in {duration(wait.due_at_ms - now_ms())}"


def entry_line(entry: RunEntry, width: int) -> Line:
    waits = ", ".join(map(wait_text, entry.waits))
    when: Span = (f"{age(now_ms() - entry.started_at_ms):>4}  {entry.workflow_path}  ", "dim")
    return line(f"{entry.run_id:<{width}}  ", when, waits, lead=[(entry.status.ljust(18), _WORDS[entry.status][1])])


def next_command(entry: RunEntry, wait: Wait | None) -> str | None:
    if entry.suite_run is not None or not entry.resumable:
        return None
    if wait and wait.kind == AttemptKind.APPROVAL:
        return shlex.join(["smithers", "approve", entry.run_id, "--node", wait.node])
    if wait and wait.kind == AttemptKind.EVENT:
        return shlex.join(["smithers", "signal", entry.run_id, wait.node])
    return shlex.join(["smithers", "up", "--resume", "--run-id", entry.run_id])


def wait_lines(wait: Wait) -> list[Line]:
    if wait.kind == AttemptKind.APPROVAL:
        return [line((wait.title, "bold")), *(outline(wait.summary) if wait.summary is not None else ())]
    return [
        line(
            (
                f"Waiting for the event {wait.node}"
                if wait.kind == AttemptKind.EVENT
                else f"A timer, {wait_text(wait)}",
                "bold",
            )
        )
    ]


def trouble_lines(run: RunResult) -> list[Line]:
    return fault_lines(run.fault) if run.fault else error_lines(run.error, 0) if run.error else []


def standing_lines(run: RunResult) -> list[Line]:
    lines = [
        field("Run", (run.run_id, "bold"), "  ", status_span(run.status)),
        field("Workflow", run.entry.workflow_path),
    ]
    links = (("Continues", run.continues), ("Next run", run.continued_as))
    return lines + [field(name, run_id) for name, run_id in links if run_id]

"""What `smithers up` and the commands that steer a run print."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from smithers_tui.cli import output
from smithers_tui.cli.session import supervising
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.text.exit_codes import Exit, for_status
from smithers_tui.text.lines import BLANK, field, line

if TYPE_CHECKING:
    from smithers_tui.engine.durable.driving import Driver
    from smithers_tui.engine.durable.views import RunResult
    from smithers_tui.engine.workflow.records import Attempt


@contextmanager
def driving(flags: dict[str, Any] | None = None) -> Iterator[Driver]:
    with supervising() as supervisor:
        from smithers_tui.engine.durable.driving import Driver
        from smithers_tui.engine.project import Project

        yield Driver(Project.find(), supervisor, flags or {}, _progress)


def steer(style: str, action: Callable[[Driver], RunResult]) -> Exit:
    with driving() as driver:
        return print_result(action(driver), style)


def _progress(attempt: Attempt) -> None:
    from smithers_tui.text.units import duration

    took = "" if attempt.state == "waiting" else f", {duration(attempt.duration_ms)}"
    output.show([line((f"{attempt.node}: {attempt.state}{took}", "dim"))], err=True)


def json_value(text: str, flag: str) -> Any:
    from smithers_tui.engine.jsontext import STRICT

    try:
        return STRICT.decode(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{flag} is not valid JSON: {error}.") from None


def print_result(run: RunResult, style: str, *, whole: bool = False) -> Exit:
    if style != "text":
        output.document({"run": run.to_json(attempts=whole)})
        return for_status(run.status)
    from smithers_tui.engine.workflow.records import now_ms
    from smithers_tui.text.runs import next_command, standing_lines, trouble_lines, wait_lines
    from smithers_tui.text.tasks import task_lines
    from smithers_tui.text.values import outline, snapshot_outline

    if whole:
        output.show([line(("Input", "bold")), *outline(run.input, indent=2, fold=False), BLANK])
        output.show([*task_lines(run.attempts, (), now_ms(), 100, fold=False), BLANK])
    output.show([*snapshot_outline(run.output, fold=False), *standing_lines(run), *trouble_lines(run)])
    for wait in run.waits or (None,):
        command = next_command(run.entry, wait)
        output.show(
            [*([BLANK, *wait_lines(wait)] if wait else ()), *([field("Next", (command, "key"))] if command else ())]
        )
    return for_status(run.status)

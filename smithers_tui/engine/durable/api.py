"""`smithers up` and its companions, from Python. Flags are keywords, and each returns the run as it then stands."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from smithers_tui.engine.durable.driving import Driver
    from smithers_tui.engine.durable.views import RunResult

T = TypeVar("T")


async def _driving(flags: Mapping[str, Any], work: "Callable[[Driver], T]") -> T:
    from smithers_tui.engine.durable.driving import Driver
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.suite.api import supervised

    project, given = Project.find(), {name: value for name, value in flags.items() if value is not None}
    return await supervised(lambda supervisor: work(Driver(project, supervisor, given)))


def _plain(value: Any) -> Any:
    from smithers_tui.engine.errors import InvalidInput, RunError
    from smithers_tui.engine.workflow.values import to_json

    try:
        return json.loads(to_json(value))
    except RunError:
        raise InvalidInput("A run's input and a signal's data must be JSON values.") from None


async def run(
    workflow: str | Path, input: Mapping[str, Any] | None = None, *, run_id: str | None = None, **flags: Any
) -> "RunResult":
    """Start a real run of a workflow, given by path or id, and drive it until it ends or has to wait."""
    given = _plain(dict(input or {}))
    return await _driving(flags, lambda driver: driver.start(str(workflow), given, run_id))


async def resume(run_id: str, **flags: Any) -> "RunResult":
    """Carry on with a run that is waiting, was interrupted, or failed from a harness fault."""
    return await _driving(flags, lambda driver: driver.resume(run_id))


async def approve(run_id: str, *, node: str | None = None, note: str | None = None) -> "RunResult":
    """Approve the run's open approval, and resume it."""
    from smithers_tui.engine.durable.steering import decide

    return await _driving({}, lambda driver: decide(driver, run_id, approved=True, node=node, note=note))


async def deny(run_id: str, *, node: str | None = None, note: str | None = None) -> "RunResult":
    """Deny the run's open approval, and resume it."""
    from smithers_tui.engine.durable.steering import decide

    return await _driving({}, lambda driver: decide(driver, run_id, approved=False, node=node, note=note))


async def signal(run_id: str, name: str, data: Any = None) -> "RunResult":
    """Send an event, and resume the run if it was waiting for it."""
    from smithers_tui.engine.durable.steering import send_signal

    plain = _plain(data)
    return await _driving({}, lambda driver: send_signal(driver, run_id, name, plain))


async def cancel(run_id: str) -> "RunResult":
    """Cancel a run for good, even one that another process is driving."""
    from smithers_tui.engine.durable.steering import cancel_run

    return await _driving({}, lambda driver: cancel_run(driver, run_id))

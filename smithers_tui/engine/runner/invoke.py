"""Has a runner carry out one engine function, for work that needs user code or a model but is no case."""

import select
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from smithers_tui.engine.errors import HarnessFault, Stopped
from smithers_tui.engine.runner.protocol import Answers, Begin, Charged, Invoke, Invoked, Permit
from smithers_tui.engine.runner.supervisor import POLL_SECONDS, Supervisor
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.workflow.spec import RunSettings

if TYPE_CHECKING:
    from smithers_tui.engine.runner.worker import Worker

P = ParamSpec("P")
T = TypeVar("T")


def invoke(
    supervisor: Supervisor,
    budget: Budget,
    function: "Callable[Concatenate[Worker, P], Awaitable[T]]",
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Awaits `function(worker, ...)` in the loaded runner. It travels by name, and its arguments by pickle.

    Anything that it raises, and the runner's death, arrive as `HarnessFault`.
    """
    if supervisor.runner is None:
        supervisor.runner, _ = supervisor.spawn()
    runner = supervisor.runner
    runner.send(Begin(RunSettings(metered=budget.limited)))
    runner.send(Invoke(function, args, kwargs))
    while not runner.closed:
        if supervisor.stop.is_set():
            supervisor.discard()
            raise Stopped("Stopped.")
        runner.flush()
        select.select([runner], [runner] if runner.has_unsent else [], [], POLL_SECONDS)
        for message in runner.receive():
            if isinstance(message, Permit):
                runner.send(Answers([budget.permit(message.purpose)]))
            elif isinstance(message, Charged):
                budget.charge(message.purpose, message.spend)
            elif isinstance(message, Invoked):
                if fault := message.fault:
                    raise HarnessFault(fault.message, code=fault.code, remedy=fault.remedy)
                result: Any = message.result
                return result  # type: ignore[no-any-return]
    supervisor.runner = None
    raise HarnessFault(f"the runner {runner.cause_of_death()}", code="RUNNER_DIED")

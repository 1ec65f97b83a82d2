"""`@workflow`: an async function whose keyword arguments are a case's input."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, overload

from pydantic import ConfigDict, ValidationError, validate_call

from smithers_tui.engine.agents.agent import AnyAgent
from smithers_tui.engine.errors import RunError
from smithers_tui.engine.workflow.values import problems

Body = Callable[..., Awaitable[Any]]


class Workflow:
    def __init__(self, function: Body, judge: AnyAgent | None = None) -> None:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"@workflow needs an async function: write `async def {function.__name__}`")
        self.function: Body = function
        self.name = function.__name__
        self.judge = judge

    def __call__(self, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Inside another workflow, this one's tasks join the run that is under way."""
        return self.function(*args, **kwargs)

    @functools.cached_property
    def validator(self) -> Callable[..., dict[str, Any]]:
        @functools.wraps(self.function)
        def arguments(**validated: Any) -> Any:
            return validated

        return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(arguments)

    def start(self, given: dict[str, Any]) -> Awaitable[Any]:
        try:
            arguments = self.validator(**given)
        except ValidationError as error:
            problem = problems(error)
        else:
            return self.function(**arguments)
        raise RunError("INPUT_INVALID", f"the input does not fit {self.name}(): {problem}")


@overload
def workflow(function: Body, /) -> Workflow: ...
@overload
def workflow(*, judge: AnyAgent | None = None) -> Callable[[Body], Workflow]: ...
def workflow(function: Body | None = None, /, *, judge: AnyAgent | None = None) -> Any:
    """Mark an async function as a workflow. `judge` grades its judged cases unless a flag names another."""
    return Workflow(function) if function else functools.partial(Workflow, judge=judge)

"""Tasks: the durable steps of a workflow. This says what a task is; `run.py` decides when it runs."""

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, overload

from pydantic import TypeAdapter

from smithers_tui.engine.agents.agent import AnyAgent, FunctionAgent
from smithers_tui.engine.agents.conversation import Output, converse
from smithers_tui.engine.workflow.attempt import Scope, Step, TaskOptions
from smithers_tui.engine.workflow.prompts import load_prompt, render
from smithers_tui.engine.workflow.run import current_run
from smithers_tui.engine.workflow.threads import call_user_function
from smithers_tui.engine.workflow.values import return_adapter

P = ParamSpec("P")
T = TypeVar("T")


class Task(Step, Generic[T]):
    """An agent task. Call it with its template's variables; it returns an `output` instance, or text.

    `prompt` is a Jinja template, or a `Path` relative to the defining file. See `TaskOptions` for the rest.
    """

    def __init__(
        self,
        id: str,
        *,
        agent: AnyAgent,
        prompt: str | Path,
        output: type[T] | None = None,
        **options: Unpack[TaskOptions],
    ) -> None:
        if not isinstance(agent, AnyAgent):
            raise TypeError(f"task {id}: agent must be an Agent, a FunctionAgent or a CliAgent")
        caller = sys._getframe(1)
        self.agent = agent
        self.runs_user_code = isinstance(agent, FunctionAgent)
        self.prompt = load_prompt(prompt, caller.f_code.co_filename, caller.f_lineno)
        self.output = None if output in (None, str) else Output(output)
        super().__init__(id, (caller.f_code.co_filename, caller.f_lineno), **options)

    @property
    def adapter(self) -> TypeAdapter[Any] | None:
        return self.output.adapter if self.output else None

    async def __call__(self, /, **variables: Any) -> T:
        async def work(scope: Scope) -> Any:
            template = scope.run.settings.patches.get(self.id, self.prompt.template)
            scope.prompt = render(template, variables)
            return await converse(self.agent, scope.prompt, self.output, scope)

        result: T = await current_run(self.id).perform(self, variables, work)
        return result


class ComputeTask(Step, Generic[P, T]):
    def __init__(
        self,
        function: Callable[P, Any],
        id: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> None:
        if not callable(function):
            raise TypeError("@task takes its options by keyword, as in @task(retries=2)")
        self.function = function
        self.signature = inspect.signature(function)
        code = getattr(inspect.unwrap(function), "__code__", None)
        place = (code.co_filename, code.co_firstlineno) if code else ("", 0)
        super().__init__(id or function.__name__, place, **options)

    @functools.cached_property
    def adapter(self) -> TypeAdapter[Any] | None:
        return return_adapter(self.function)

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        async def work(scope: Scope) -> Any:
            # A function made inside a workflow can see values that its arguments do not show.
            if self.declared and (earlier := scope.recall_result()) is not None:
                return earlier.value
            return await call_user_function(functools.partial(self.function, *args, **kwargs), scope.threads)

        result: T = await current_run(self.id).perform(self, self.signature.bind(*args, **kwargs).arguments, work)
        return result


@overload
def task(function: Callable[P, Awaitable[T]], /) -> ComputeTask[P, T]: ...
@overload
def task(function: Callable[P, T], /) -> ComputeTask[P, T]: ...
@overload
def task(
    *,
    id: str | None = None,
    **options: Unpack[TaskOptions],
) -> Callable[[Callable[P, Any]], ComputeTask[P, Any]]: ...
def task(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a compute task of any function, sync or async. Its id is the function's name."""
    return ComputeTask(function, **options) if function else functools.partial(ComputeTask, **options)

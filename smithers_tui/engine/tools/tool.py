"""A tool: a typed function that an agent may call, or that a task may await."""

from __future__ import annotations

import asyncio
import functools
import inspect
import re
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from smithers_tui.engine.agents.calls import Call, ToolUse
from smithers_tui.engine.errors import HarnessFault, RunError
from smithers_tui.engine.secrets import masked
from smithers_tui.engine.tools.output import clip
from smithers_tui.engine.workflow.attempt import SCOPE, Scope, Step
from smithers_tui.engine.workflow.faults import failure_of, fault_of
from smithers_tui.engine.workflow.threads import call_user_function
from smithers_tui.engine.workflow.values import describe_arguments, from_json, problems, return_adapter, to_json

if TYPE_CHECKING:
    from smithers_tui.engine.agents.agent import AnyAgent

P = ParamSpec("P")
T = TypeVar("T")
MAX_JOURNALLED_BYTES = 10_000
DEFINED: set[str] = set()


class _Effect(Step):
    """A tool's side effect is journalled like a nested task, with no output row, so that it is not repeated."""

    def __init__(self, id: str) -> None:
        super().__init__(id, ("", 0), side_effect=True)
        self.name = ""

    @property
    def adapter(self) -> None:
        return None


class Tool(Generic[P, T]):
    """`hidden` parameters are for tasks, not models. The built-in tools keep to the time and size limits themselves."""

    def __init__(
        self,
        function: Callable[P, Any],
        *,
        name: str | None = None,
        side_effect: bool = False,
        hidden: tuple[str, ...] = (),
    ) -> None:
        self.function = function
        self._is_task = isinstance(function, Step)
        self._source: Any = getattr(function, "function", None) if self._is_task else function
        if not callable(self._source):
            raise TypeError(f"a tool is a function or a @task, not {type(function).__name__}")
        named = getattr(self._source, "func", self._source)
        self.name: str = name or (function.id if isinstance(function, Step) else getattr(named, "__name__", ""))
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", self.name):
            raise ValueError(f"providers refuse a tool called {self.name!r}; name it, as in tool(name='find')(...)")
        self.side_effect = side_effect or (isinstance(function, Step) and function.side_effect)
        self.__doc__ = inspect.getdoc(named)
        self._built_in = getattr(named, "__module__", "").startswith(f"{__package__}.")
        self._hidden = hidden
        DEFINED.add(self.name)

    @functools.cached_property
    def _arguments(self) -> TypeAdapter[dict[str, Any]]:
        def arguments(**validated: Any) -> Any:
            return validated

        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in inspect.signature(self._source, eval_str=True).parameters.values()
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            # What a partial has bound, such as a connection or a customer's id, is not the model's to change.
            and parameter.name not in (*self._hidden, *getattr(self._source, "keywords", ()))
        ]
        arguments.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        arguments.__annotations__ = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
        return TypeAdapter(arguments)  # type: ignore[arg-type]

    def definition(self) -> dict[str, Any]:
        """What a model is told about this tool, in the OpenAI format."""
        try:
            schema = self._arguments.json_schema()
        except PydanticUserError:
            raise TypeError(f"tool {self.name}: a model can pass only values that JSON can hold") from None
        described = {"name": self.name, "description": self.__doc__ or self.name, "parameters": schema}
        return {"type": "function", "function": described}

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        scope, began = SCOPE.get(), time.monotonic()
        if scope is None:
            raise RuntimeError(f"{self.name}() works only inside a task, since a resumed run would repeat it")
        # Handing back this task's result in a later run would skip what the tool does.
        scope.has_children = True
        given = inspect.signature(self._source).bind(*args, **kwargs).arguments
        shown = {name: value for name, value in given.items() if name not in self._hidden}
        use = ToolUse(self.name, describe_arguments(shown)[0], "stopped", failed=True)
        try:
            result: T = await self._run(scope, functools.partial(self.function, *args, **kwargs), shown)
            if self.side_effect and not self._is_task:
                result = from_json(to_json(result), return_adapter(self._source))
            use = use._replace(result=result if isinstance(result, str) else repr(result), failed=False)
            return result
        except Exception as error:
            use = use._replace(result=failure_of(error).text)
            raise
        finally:
            use = use._replace(result=clip(use.result, MAX_JOURNALLED_BYTES), duration_ms=_ms_since(began))
            scope.calls.append(Call("", "", tools=(use,)))

    async def answer(self, arguments: str, scope: Scope) -> ToolUse:
        """Serve a model's call. What goes wrong is the model's to hear, unless it is a harness fault."""
        began, failed = time.monotonic(), True
        try:
            given = self._arguments.validate_json(arguments)
        except ValidationError as error:
            return ToolUse(self.name, arguments, f"Error: bad arguments: {problems(error)}", failed)
        try:
            result = await self._run(scope, functools.partial(self.function, **given), given)
            text, failed = result if isinstance(result, str) else to_json(result), False
        except Exception as error:
            if fault_of(error):
                raise
            text = f"Error: {error if isinstance(error, RunError) else failure_of(error).text}"
        if not self._built_in:
            text = clip(text, scope.run.settings.tools.max_output_bytes)
        return ToolUse(self.name, arguments, masked(text), failed, _ms_since(began))

    async def _run(self, scope: Scope, call: Callable[[], Any], given: dict[str, Any]) -> Any:
        run = scope.run
        if self._is_task:
            return await call()
        if self.name in run.stubs:
            return from_json(to_json(run.stubs[self.name]), None if self._built_in else return_adapter(self._source))
        if self.side_effect and not run.settings.allow_side_effects:
            remedy = f'Give the case "stubs": {{"{self.name}": ...}}, or pass --allow-side-effects.'
            raise noted(
                HarnessFault(f"the tool {self.name} has a side effect", code="SIDE_EFFECT_BLOCKED", remedy=remedy)
            )
        if self.side_effect:
            return await run.perform(_Effect(self.name), given, lambda _: self._in_time(scope, call))
        return await self._in_time(scope, call)

    async def _in_time(self, scope: Scope, call: Callable[[], Any]) -> Any:
        run = scope.run
        limit, began = run.settings.tools.timeout_ms, time.monotonic()
        try:
            async with asyncio.timeout(None if self._built_in else limit / 1000) as deadline:
                return await call_user_function(call, scope.threads)
        except TimeoutError:
            if not deadline.expired():
                raise
        message = f"{self.name} took more than {limit} ms"
        if run.journal.stalled_since(began):
            remedy = "Lower --concurrency, or raise --tool-timeout-ms."
            raise noted(HarnessFault(f"{message}, while other work held it up", code="MACHINE_BUSY", remedy=remedy))
        raise RunError("TOOL_TIMEOUT", message)


def _ms_since(moment: float) -> float:
    return round((time.monotonic() - moment) * 1000, 1)


def noted(fault: HarnessFault) -> HarnessFault:
    """Tells the run of the fault first, so that it counts even if the task catches it."""
    if scope := SCOPE.get():
        scope.run.note(fault_of(fault, scope.id))
    return fault


@overload
def tool(function: Callable[P, Awaitable[T]], /) -> Tool[P, T]: ...
@overload
def tool(function: Callable[P, T], /) -> Tool[P, T]: ...
@overload
def tool(*, name: str | None = None, side_effect: bool = False) -> Callable[[Callable[P, Any]], Tool[P, Any]]: ...
def tool(function: Callable[..., Any] | None = None, /, *, name: str | None = None, side_effect: bool = False) -> Any:
    """Make a tool of a typed function, sync or async. Its docstring tells the model what it is for.

    One with a `side_effect` runs only in real runs, or with `--allow-side-effects`; evals need a stub for it.
    """
    make = functools.partial(Tool, name=name, side_effect=side_effect)
    return make(function) if function else make


def tool_names(agent: AnyAgent) -> list[str]:
    """The tools that this agent, or a fallback of it, may call."""
    return list(dict.fromkeys([*getattr(agent, "tools", ()), *(tool_names(agent.fallback) if agent.fallback else ())]))

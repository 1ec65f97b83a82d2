"""Who answers a task's prompt. These are descriptions; `models.py` makes the calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from smithers_tui.engine.agents.endpoints import ModelChoice
from smithers_tui.engine.tools.tool import Tool

_RESERVED = {
    "api_key": "name the variable that holds it with api_key_env=",
    "api_base": "use base_url=",
    "stream": "replies are always read whole",
    "messages": "the task's prompt supplies them",
    "fallbacks": "use fallback=Agent(...)",
    **dict.fromkeys(("max_retries", "num_retries"), "provider faults are retried already; a task takes retries="),
}


class Agent:
    """A model, spelled as litellm spells it. Other keywords, such as `temperature`, go into each request.

    With no model: `SMITHERS_MODEL`, then `smithers.toml`. With `base_url`, `openai/NAME` means any server in the
    OpenAI format, and only the key named by `api_key_env` is sent to it. `timeout` is seconds for one request.

    `tools` are typed functions; the model may ask for them in up to `max_steps` replies. If this agent fails, its
    `fallback` starts the task's conversation again.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        instructions: str | None = None,
        tools: Sequence[Callable[..., Any]] = (),
        base_url: str | None = None,
        api_key_env: str | None = None,
        fallback: AnyAgent | None = None,
        max_steps: int = 20,
        timeout: float = 600.0,
        **settings: Any,
    ) -> None:
        for name in settings.keys() & _RESERVED.keys():
            raise TypeError(f"Agent does not take {name}: {_RESERVED[name]}")
        if max_steps < 1 or timeout <= 0:
            raise ValueError("an Agent's max_steps and timeout must be positive")
        given = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        self.tools: dict[str, Tool[..., Any]] = {tool.name: tool for tool in given}
        if len(self.tools) < len(given):
            raise ValueError(f"an Agent's tools need different names: {', '.join(tool.name for tool in given)}")
        self.tool_definitions = [tool.definition() for tool in given]
        self.fallback = _checked(fallback)
        self.max_steps = max_steps
        self.choice = ModelChoice(model, base_url, api_key_env)
        self.instructions = instructions
        self.timeout = timeout
        self.settings = settings


class FunctionAgent:
    """`function(prompt)`, sync or async, answers in place of a model, with text or any JSON value.

    A `stand_in` only imitates a model: it is labelled so wherever results appear, and `--agent-model`
    replaces it.
    """

    fallback = None

    def __init__(self, function: Callable[[str], Any], *, stand_in: bool = False) -> None:
        self.function = function
        self.stand_in = stand_in

    @property
    def label(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"{'stand-in' if self.stand_in else 'function'}/{name}"


class CliAgent:
    """The logged-in `claude` or `codex` program, run in the tools' root under its own permission rules.

    `args` are added to its command line, for instance to let it edit files. `timeout` is seconds for one answer.
    """

    def __init__(
        self,
        program: str,
        *,
        model: str | None = None,
        instructions: str | None = None,
        args: Sequence[str] = (),
        fallback: AnyAgent | None = None,
        timeout: float = 1500.0,
    ) -> None:
        if program not in ("claude", "codex"):
            raise ValueError(f'CliAgent runs "claude" or "codex", not {program!r}')
        if isinstance(args, str):
            raise TypeError('args is a list of words, as in args=["--effort", "low"]')
        self.program = program
        self.model = model
        self.instructions = instructions
        self.args = tuple(args)
        self.fallback = _checked(fallback)
        self.timeout = timeout

    @property
    def label(self) -> str:
        return f"{self.program}-cli/{self.model or 'default'}"


AnyAgent = Agent | FunctionAgent | CliAgent


def _checked(fallback: AnyAgent | None) -> AnyAgent | None:
    if not isinstance(fallback, AnyAgent | None):
        raise TypeError(f"fallback takes an agent, as in fallback=Agent(...), not {type(fallback).__name__}")
    return fallback


def with_fallbacks(agent: AnyAgent) -> list[AnyAgent]:
    return [agent, *(with_fallbacks(agent.fallback) if agent.fallback else ())]

"""Who answers a task's prompt. These are descriptions; `models.py` makes the calls."""

from collections.abc import Callable, Sequence
from typing import Any

from smithers_tui.engine.agents.endpoints import ModelChoice

_RESERVED = {
    "api_key": "name the variable that holds it with api_key_env=",
    "api_base": "use base_url=",
    "stream": "replies are always read whole",
    "messages": "the task's prompt supplies them",
}


class Agent:
    """A model, spelled as litellm spells it. Other keywords, such as `temperature`, go into each request.

    With no model: `SMITHERS_MODEL`, then `smithers.toml`. With `base_url`, `openai/NAME` means any server in the
    OpenAI format, and only the key named by `api_key_env` is sent to it. `timeout` is seconds for one request.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        instructions: str | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        timeout: float = 600.0,
        **settings: Any,
    ) -> None:
        for name in settings.keys() & _RESERVED.keys():
            raise TypeError(f"Agent does not take {name}: {_RESERVED[name]}")
        self.choice = ModelChoice(model, base_url, api_key_env)
        self.instructions = instructions
        self.timeout = timeout
        self.settings = settings


class FunctionAgent:
    """`function(prompt)`, sync or async, answers in place of a model, with text or any JSON value.

    A `stand_in` only imitates a model: it is labelled so wherever results appear, and `--agent-model`
    replaces it.
    """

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
        fallback: "AnyAgent | None" = None,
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
        self.fallback = fallback
        self.timeout = timeout

    @property
    def label(self) -> str:
        return f"{self.program}-cli/{self.model or 'default'}"


AnyAgent = Agent | FunctionAgent | CliAgent

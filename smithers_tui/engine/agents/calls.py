"""One request to a model and its reply, as the journal keeps it."""

from __future__ import annotations

from typing import Any, NamedTuple

from smithers_tui.engine.workflow.records import NO_SPEND, Spend

Message = dict[str, Any]


class ToolUse(NamedTuple):
    """One call of a tool. `arguments` is JSON text, or whatever a model wrote in its place."""

    name: str
    arguments: str
    result: str = ""
    failed: bool = False
    duration_ms: float = 0.0


class Call(NamedTuple):
    """`sent` holds the messages that this call added to the conversation, less the task's own prompt.

    `from_code` marks an answer that holds only while the project's code is unchanged: a function's, or a
    tool-using agent's. `tool_request` is the model's message if it asks for tools, and `tools` is what came of it.
    Tools that a task awaits itself are kept as a call with no `model`. `wrote` marks a call that may have changed
    files under the root. `error` says why this agent gave way to its fallback.
    """

    model: str
    reply: str
    cut_off: bool = False
    usage: Spend = NO_SPEND
    duration_ms: float = 0.0
    sent: tuple[Message, ...] = ()
    reuse_key: str | None = None
    from_code: bool = False
    reused: bool = False
    tool_request: Message | None = None
    tools: tuple[ToolUse, ...] = ()
    wrote: bool = False
    error: str | None = None

    def to_json(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Call:
        tools = tuple(ToolUse(*use) for use in data.get("tools", ()))
        return cls(**{**data, "usage": Spend(*data["usage"]), "sent": tuple(data["sent"]), "tools": tools})

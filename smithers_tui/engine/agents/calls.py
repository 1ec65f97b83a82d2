"""One request to a model and its reply, as the journal keeps it."""

from __future__ import annotations

from typing import Any, NamedTuple

from smithers_tui.engine.workflow.records import NO_SPEND, Spend

Message = dict[str, Any]


class Call(NamedTuple):
    """`sent` holds the messages that this call added to the conversation, less the task's own prompt.

    `from_code` marks the answer of a function, which holds only while the project's code is unchanged.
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

    def to_json(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Call:
        return cls(**{**data, "usage": Spend(*data["usage"]), "sent": tuple(data["sent"])})

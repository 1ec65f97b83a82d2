"""What a run leaves behind. These cross process boundaries and enter the store as they are.

Fields that end in `_json` hold JSON text with keys already masked.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from smithers_tui.engine.secrets import masked, stored, unmask_json

Snapshot = dict[str, list[dict[str, Any]]]
RETURN_VALUE = "output"
# Joins the key of a call to that of the task that made it.
NESTED = "\x1f"


def callers(call: str) -> Iterator[str]:
    """The keys of the tasks that this call lies inside, the nearest first."""
    while call := call.rpartition(NESTED)[0]:
        yield call


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Status(StrEnum):
    FINISHED = "finished"
    CONTINUED = "continued"
    FAILED = "failed"
    CANCELLED = "cancelled"
    WAITING_APPROVAL = "waiting-approval"
    WAITING_EVENT = "waiting-event"
    WAITING_TIMER = "waiting-timer"


class AttemptState(StrEnum):
    FINISHED = "finished"
    FAILED = "failed"
    FAULT = "fault"
    INTERRUPTED = "interrupted"
    WAITING = "waiting"


class AttemptKind(StrEnum):
    TASK = "task"
    SIDE_EFFECT = "side-effect"
    STUB = "stub"
    APPROVAL = "approval"
    EVENT = "event"
    TIMER = "timer"


class Wait(NamedTuple):
    """Where a run is suspended. `node` is an approval's id or an event's name; `call` names this one occurrence."""

    kind: str
    node: str
    call: str
    since_ms: int
    title: str = ""
    summary: Any = None
    due_at_ms: int | None = None

    def to_json(self) -> dict[str, Any]:
        extra = {"title": self.title or None, "summary": self.summary, "dueAtMs": self.due_at_ms}
        known = {key: value for key, value in extra.items() if value is not None}
        return {"kind": self.kind, "nodeId": self.node, "sinceMs": self.since_ms, **known}


class Spend(NamedTuple):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    priced_usd: float = 0.0
    unpriced_calls: int = 0

    def plus(self, other: Spend) -> Spend:
        return Spend(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.priced_usd + other.priced_usd,
            self.unpriced_calls + other.unpriced_calls,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost_usd(self) -> float | None:
        """None when any call's price is unknown."""
        return None if self.unpriced_calls else self.priced_usd

    def to_json(self) -> dict[str, Any]:
        tokens = {"input": self.input_tokens, "output": self.output_tokens, "total": self.tokens}
        return {"calls": self.calls, "tokens": tokens, "costUsd": self.cost_usd}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Spend:
        tokens, cost = data["tokens"], data["costUsd"]
        return cls(data["calls"], tokens["input"], tokens["output"], cost or 0.0, data["calls"] if cost is None else 0)


NO_SPEND = Spend()


class Failure(NamedTuple):
    """An error and its causes, as data. `code` is one of ours or the exception's class name."""

    code: str
    message: str
    cause: Failure | None = None
    node: str | None = None
    trace: str = ""

    def chain(self) -> list[Failure]:
        return [self, *(self.cause.chain() if self.cause else ())]

    @property
    def text(self) -> str:
        return f"{self.code}: {self.message}" if self.message else self.code

    def to_json(self) -> dict[str, Any]:
        extra = {"nodeId": self.node, "trace": self.trace, "cause": self.cause and self.cause.to_json()}
        return {"code": self.code, "message": self.message, **{key: value for key, value in extra.items() if value}}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Failure:
        cause = cls.from_json(data["cause"]) if data.get("cause") else None
        return cls(data.get("code", "Error"), data.get("message", ""), cause, data.get("nodeId"), data.get("trace", ""))


class Fault(NamedTuple):
    """A harness fault: something outside the workflow that hid its behaviour."""

    code: str
    message: str
    remedy: str = ""
    node: str | None = None
    type: str = ""

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "remedy": self.remedy, "nodeId": self.node}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Fault:
        return cls(data["code"], data.get("message", ""), data.get("remedy", ""), data.get("nodeId"))


class Attempt(NamedTuple):
    """One try at one call of a task. `call` names the call by task, arguments and occurrence.

    A wait is journalled the same way, with no output `name`.
    """

    call: str
    node: str
    name: str
    iteration: int
    attempt: int
    state: str
    started_at_ms: int
    duration_ms: float
    args_json: str = "{}"
    prompt_json: str | None = None
    calls_json: str = "[]"
    result_json: str | None = None
    error_json: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    reused: bool = False
    reuse_key: str | None = None
    scorers_json: str | None = None
    kind: str = AttemptKind.TASK.value

    @property
    def usage(self) -> Spend:
        spend = NO_SPEND
        for call in json.loads(self.calls_json):
            spend = spend.plus(Spend(*call["usage"]))
        return spend


class Outcome(NamedTuple):
    """How a run ended. `usage` counts reused replies too, so that runs compare fairly.

    `attempts` counts by task, leaving out those that a harness fault or an interruption took.
    """

    status: str
    snapshot: Snapshot
    error: Failure | None = None
    faults: tuple[Fault, ...] = ()
    timed_out: bool = False
    duration_ms: float = 0.0
    usage: Spend = NO_SPEND
    attempts: Mapping[str, int] = {}
    waits: tuple[Wait, ...] = ()
    next_input: dict[str, Any] | None = None
    # It timed out in the workflow's own code, which may still be running.
    stuck: bool = False


class RunRecord(NamedTuple):
    """An outcome as the store keeps it, with the run's input and what it printed."""

    status: str
    input_json: str
    output_json: str
    error_json: str | None
    faults_json: str
    usage_json: str
    timed_out: bool
    log: str
    duration_ms: float
    attempts_json: str
    waits_json: str
    next_input_json: str | None

    @classmethod
    def of(cls, outcome: Outcome, input_json: str, log: str = "") -> RunRecord:
        return cls(
            str(outcome.status),
            input_json,
            stored(outcome.snapshot),
            outcome.error and stored(outcome.error.to_json()),
            stored(outcome.faults) if outcome.faults else "[]",
            stored(outcome.usage),
            outcome.timed_out,
            masked(log),
            outcome.duration_ms,
            stored(outcome.attempts),
            stored(outcome.waits) if outcome.waits else "[]",
            None if outcome.next_input is None else stored(outcome.next_input),
        )

    def outcome(self, *, unmask: bool = False) -> Outcome:
        """With `unmask`, as the run really was: for grading, and never for showing."""
        output, error, faults = (
            json.loads(unmask_json(text) if unmask else text)
            for text in (self.output_json, self.error_json or "null", self.faults_json)
        )
        failure, usage = error and Failure.from_json(error), Spend(*json.loads(self.usage_json))
        faults = tuple(Fault(*fault) for fault in faults)
        ending = (self.status, output, failure, faults, bool(self.timed_out), self.duration_ms, usage)
        return Outcome(*ending, json.loads(self.attempts_json), waits_of(self.waits_json))


def waits_of(waits_json: str) -> tuple[Wait, ...]:
    return () if waits_json == "[]" else tuple(Wait(*wait) for wait in json.loads(waits_json))


def row_of(value: Any, node: str, iteration: int) -> dict[str, Any]:
    """A task's own fields win over the bookkeeping ones, so that no output is ever altered."""
    fields = value if isinstance(value, dict) else {"text": value} if isinstance(value, str) else {"value": value}
    return {"nodeId": node, "iteration": iteration, **fields}


def snapshot_of(attempts: Iterable[Attempt]) -> Snapshot:
    """Rows by output name, names in the order first finished and rows by node and iteration."""
    finished = [(attempt, attempt.result_json) for attempt in attempts if attempt.result_json and attempt.name]
    snapshot: Snapshot = {attempt.name: [] for attempt, _ in finished}
    for attempt, result in sorted(finished, key=lambda pair: (pair[0].node, pair[0].iteration)):
        snapshot[attempt.name].append(row_of(json.loads(result), attempt.node, attempt.iteration))
    return snapshot

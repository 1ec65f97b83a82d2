"""A stored run, whole."""

import json
from dataclasses import dataclass
from typing import Any

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.jsontext import encodable
from smithers_tui.engine.store import real_runs, runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.real_runs import RunEntry
from smithers_tui.engine.workflow.records import (
    RETURN_VALUE,
    Attempt,
    AttemptState,
    Failure,
    Fault,
    Snapshot,
    Status,
    Wait,
    snapshot_of,
)


@dataclass(frozen=True)
class RunResult:
    """`status` is a `Status`, or "running" or "interrupted". `continued_as` and `continues` are run ids."""

    entry: RunEntry
    input: dict[str, Any]
    output: Snapshot
    attempts: list[Attempt]
    error: Failure | None = None
    fault: Fault | None = None
    log: str = ""
    continues: str | None = None
    continued_as: str | None = None

    @property
    def run_id(self) -> str:
        return self.entry.run_id

    @property
    def status(self) -> str:
        return self.entry.status

    @property
    def waits(self) -> tuple[Wait, ...]:
        return self.entry.waits

    def to_json(self, *, attempts: bool = False) -> dict[str, Any]:
        optional = {
            "error": self.error and self.error.to_json(),
            "fault": self.fault and self.fault.to_json(),
            "continues": self.continues,
            "continuedAs": self.continued_as,
            "log": self.log,
            "attempts": attempts and [_attempt_json(attempt) for attempt in self.attempts],
        }
        known = {key: value for key, value in optional.items() if value}
        return {**self.entry.to_json(), "input": self.input, "output": self.output, **known}


def _attempt_json(attempt: Attempt) -> dict[str, Any]:
    texts = {"arguments": attempt.args_json, "prompt": attempt.prompt_json, "result": attempt.result_json}
    texts["error"] = attempt.error_json
    return {
        "nodeId": attempt.node,
        "kind": attempt.kind,
        "iteration": attempt.iteration,
        "attempt": attempt.attempt,
        "state": attempt.state,
        "startedAtMs": attempt.started_at_ms,
        "durationMs": attempt.duration_ms,
        "usage": attempt.usage.to_json(),
        "replies": [call["reply"] for call in json.loads(attempt.calls_json)],
        **{key: json.loads(text) for key, text in texts.items() if text is not None},
    }


def find_run(store: Store, run_id: str) -> RunEntry:
    entry = real_runs.by_id(store, encodable(run_id))
    if entry is None:
        raise InvalidInput(f'There is no run "{run_id}". `smithers ps` lists them.')
    return entry


def read_run(store: Store, key: int) -> RunResult:
    entry, record, attempts = real_runs.by_key(store, key), runs.run_record(store, key), runs.attempts(store, key)
    outcome = record.outcome() if entry.status in (Status.FINISHED, Status.FAILED) else None
    returned = {RETURN_VALUE: outcome.snapshot[RETURN_VALUE]} if outcome and RETURN_VALUE in outcome.snapshot else {}
    following = real_runs.successor(store, key) if entry.status == Status.CONTINUED and not entry.suite_run else None
    return RunResult(
        entry,
        json.loads(record.input_json or "{}"),
        snapshot_of(attempts) | returned,
        ended(attempts),
        outcome and outcome.error,
        outcome.faults[0] if outcome and outcome.faults else None,
        record.log,
        real_runs.by_key(store, entry.continues).run_id if entry.continues else None,
        following and following.run_id,
    )


def ended(attempts: list[Attempt]) -> list[Attempt]:
    """Without the entries that only mark where a wait began."""
    return [attempt for attempt in attempts if attempt.state != AttemptState.WAITING]

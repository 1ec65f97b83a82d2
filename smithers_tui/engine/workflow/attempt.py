"""One attempt at one task: what it may use while it runs, and the record that it leaves."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from smithers_tui.engine.agents.calls import Call
from smithers_tui.engine.jsontext import digest
from smithers_tui.engine.scoring.definition import Scorer, bind
from smithers_tui.engine.secrets import mask_json, stored, unmask_json
from smithers_tui.engine.workflow.records import NO_SPEND, Attempt, AttemptKind, AttemptState, Failure, now_ms

if TYPE_CHECKING:
    from pydantic import TypeAdapter

    from smithers_tui.engine.workflow.run import Run

SCOPE: ContextVar[Scope | None] = ContextVar("smithers_scope", default=None)
DECLARING: ContextVar[list[Step] | None] = ContextVar("smithers_declaring", default=None)


class TaskOptions(TypedDict, total=False):
    """`name` is the output name, by default the id. Times are seconds; the backoff doubles with each retry.

    A task with a `side_effect` runs only in real runs, or with `--allow-side-effects`; evals need a stub for it.
    """

    name: str | None
    retries: int
    backoff: float
    timeout: float | None
    scorers: Mapping[str, Scorer] | None
    side_effect: bool


class Step:
    """What agent tasks and compute tasks share. `declared` is true of those made while the workflow loads."""

    runs_user_code = True

    def __init__(
        self,
        id: str,
        place: tuple[str, int],
        *,
        name: str | None = None,
        retries: int = 0,
        backoff: float = 1.0,
        timeout: float | None = None,
        scorers: Mapping[str, Scorer] | None = None,
        side_effect: bool = False,
    ) -> None:
        if not isinstance(id, str) or not id:
            raise ValueError("a task needs an id, such as Task('classify', ...)")
        if retries < 0 or backoff < 0 or (timeout is not None and timeout <= 0):
            raise ValueError(f"task {id}: retries and backoff cannot be negative, and a timeout must be positive")
        self.id = id
        self.name = name or id
        self.retries = retries
        self.backoff = backoff
        self.timeout = timeout
        self.side_effect = side_effect
        self.path, self.line = place
        declared = DECLARING.get()
        self.declared = declared is not None
        self.scorers_json = bind(id, scorers, declared=self.declared)
        self.scorers = dict(scorers or {})
        if declared is not None:
            declared.append(self)

    @property
    def adapter(self) -> TypeAdapter[Any] | None:
        """Rebuilds a result from its JSON; None leaves it as plain JSON values."""
        raise NotImplementedError


class TaskCall(NamedTuple):
    """One call of a task. `key` is the same in every replay of the run."""

    step: Step
    key: str
    iteration: int
    args_json: str
    args_complete: bool


class Recalled(NamedTuple):
    value: Any


class Scope:
    """The running attempt, as `current_task()` returns it. `attempt` counts from 1, `iteration` from 0."""

    def __init__(self, run: Run, call: TaskCall, attempt: int) -> None:
        self.run = run
        self.call = call
        self.id = call.step.id
        self.iteration = call.iteration
        self.attempt = attempt
        self.parent = SCOPE.get()
        self.prompt: str | None = None
        self.calls: list[Call] = []
        self.threads: list[Future[Any]] = []
        self.waiting_on: str | None = None
        self.has_children = False
        self.began = time.monotonic()
        self._started_at_ms = now_ms()
        self._reuse_key: str | None = None
        self._reused = False
        self.kind = AttemptKind.SIDE_EFFECT if call.step.side_effect else AttemptKind.TASK

    @property
    def run_id(self) -> str:
        return self.run.spec.run_id

    @property
    def idempotency_key(self) -> str:
        """The same across retries and resumes of this call, and different for every other call."""
        return digest(f"{self.run.spec.uid} {self.call.key}")

    def recall_result(self) -> Recalled | None:
        """What this very call of a compute task returned in an earlier run of the same code."""
        if not self.call.args_complete:
            return None
        self._reuse_key = digest(f"{self.call.key} {self.attempt}")
        earlier = self.run.spec.reusable.get(self._reuse_key)
        if earlier is None:
            return None
        self._reused = True
        return Recalled(json.loads(unmask_json(earlier)))

    def recall_call(self, request: str) -> tuple[str, Call | None]:
        """The key for a request made at this point, and the reply that an earlier run got to it."""
        key = digest(f"{self.id} {self.attempt} {request}")
        key = f"{key}:{self.run.occurrence(key)}"
        earlier = self.run.spec.reusable.get(key)
        return key, None if earlier is None else Call.from_json(json.loads(unmask_json(earlier)))._replace(reused=True)

    def record(self, state: AttemptState, result_json: str | None = None, failure: Failure | None = None) -> Attempt:
        usage = NO_SPEND
        for call in self.calls:
            usage = usage.plus(call.usage)
        self.run.usage = self.run.usage.plus(usage)
        return Attempt(
            call=self.call.key,
            node=self.id,
            name=self.call.step.name,
            iteration=self.iteration,
            attempt=self.attempt,
            state=state.value,
            started_at_ms=self._started_at_ms,
            duration_ms=round((time.monotonic() - self.began) * 1000, 1),
            args_json=mask_json(self.call.args_json),
            prompt_json=None if self.prompt is None else stored(self.prompt),
            calls_json=stored([call.to_json() for call in self.calls]),
            result_json=result_json and mask_json(result_json),
            error_json=failure and stored(failure.to_json()),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=usage.cost_usd,
            reused=self._reused or (bool(self.calls) and all(call.reused for call in self.calls)),
            # Reusing a task that calls others would skip them, and lose their rows.
            reuse_key=None if self.has_children else self._reuse_key,
            scorers_json=None if self.kind == AttemptKind.STUB else self.call.step.scorers_json,
            kind=self.kind.value,
        )


def current_task() -> Scope:
    """The task attempt that is running: its `id`, `attempt`, `iteration`, `run_id` and `idempotency_key`."""
    scope = SCOPE.get()
    if scope is None:
        raise RuntimeError("current_task() works only inside a task")
    return scope

"""One run of a workflow: how it starts and ends, and which of its calls the journal already answers."""

from __future__ import annotations

import asyncio
import json
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from smithers_tui.engine import limits
from smithers_tui.engine.errors import HarnessFault, TaskFailed
from smithers_tui.engine.jsontext import digest, size
from smithers_tui.engine.workflow.attempt import SCOPE, Scope, Step, TaskCall
from smithers_tui.engine.workflow.effects import Effects
from smithers_tui.engine.workflow.faults import REMEDIES, failure_of, fault_of
from smithers_tui.engine.workflow.records import (
    NESTED,
    NO_SPEND,
    RETURN_VALUE,
    Attempt,
    AttemptKind,
    AttemptState,
    Failure,
    Fault,
    Outcome,
    Status,
    Wait,
    row_of,
    snapshot_of,
)
from smithers_tui.engine.workflow.replay import Replay
from smithers_tui.engine.workflow.retrying import Work, attempt_until_done
from smithers_tui.engine.workflow.spec import RunSettings, RunSpec, Script
from smithers_tui.engine.workflow.values import describe_arguments, from_json, result_to_json, too_large

if TYPE_CHECKING:
    from smithers_tui.engine.agents.models import Models
    from smithers_tui.engine.workflow.definition import Workflow

RUN: ContextVar[Run | None] = ContextVar("smithers_run", default=None)
UNWIND_SECONDS = 0.5
SETTLE_TURNS = 30
_WAITING = {
    AttemptKind.APPROVAL: Status.WAITING_APPROVAL,
    AttemptKind.EVENT: Status.WAITING_EVENT,
    AttemptKind.TIMER: Status.WAITING_TIMER,
}


class Journal(Protocol):
    """Where a run's attempts go, and what it must know about the process that it shares."""

    def started(self, scope: Scope) -> None: ...

    def commit(self, attempt: Attempt) -> Awaitable[object]:
        """Sends the attempt at once; the result completes when it is stored."""

    def stalled_since(self, moment: float) -> bool:
        """Whether another run or a busy store may have held this one up since this `time.monotonic()`."""


class Disturbed(Exception):
    """Time ran out while something else may have held this run up, so it proves nothing."""


def current_run(caller: str) -> Run:
    run = RUN.get()
    if run is None:
        raise RuntimeError(
            f"{caller} was called outside a run. Run its workflow with `smithers up` or `smithers eval`."
        )
    return run


class Run:
    """`resources` are made on first use and live as long as the run; `cleanup` disposes of them.

    The run, not the workflow, decides when it is over. So no `except` can swallow a suspension or a cancellation.
    """

    def __init__(self, spec: RunSpec, settings: RunSettings, journal: Journal, models: Models, script: Script) -> None:
        self.spec = spec
        self.settings = settings
        self.journal = journal
        self.models = models
        self.script = script
        self.stubs = {**settings.stubs, **script.stubs}
        self.usage = NO_SPEND
        self.resources: dict[str, Any] = {}
        self.cleanup = AsyncExitStack()
        self.replay = Replay(spec.recorded)
        self.slots = asyncio.Semaphore(settings.max_concurrency)
        self.finished: dict[str, Attempt] = {}
        self.attempts: Counter[str] = Counter()
        self.answered: Counter[str] = Counter()
        self.scopes: set[Scope] = set()
        self.retrying: dict[str, Fault] = {}
        self.disturbed = False
        self._occurrences: Counter[str] = Counter()
        self._next_iteration: Counter[str] = Counter()
        self._effects = Effects()
        self._faults: list[Fault] = []
        self._working: list[asyncio.Task[Any]] = []
        self._waits: dict[str, Wait] = {}
        self._suspending: asyncio.Task[None] | None = None
        self._changes = 0
        self._result_bytes = 0
        self._ending: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()

    async def execute(self, workflow: Workflow, given: dict[str, Any]) -> Outcome:
        """Run until it ends, waits, or runs out of time. Raises `Disturbed` if a timeout cannot be trusted."""
        began, limit = time.monotonic(), self.settings.timeout
        body = asyncio.create_task(self._body(workflow, given))
        await asyncio.wait((self._ending,), timeout=limit)
        elapsed = time.monotonic() - began
        timed_out = limit is not None and (elapsed > limit or not self._ending.done())
        ending = self._out_of_time() if timed_out else self._ending.result()
        self._end(ending)
        await self._unwind(body)
        await self.cleanup.aclose()
        if self.disturbed or (timed_out and self.journal.stalled_since(began)):
            raise Disturbed
        return ending._replace(
            snapshot=snapshot_of(self.finished.values()) | ending.snapshot,
            faults=tuple(self._faults),
            duration_ms=round(elapsed * 1000, 1),
            usage=self.usage,
            attempts=dict(self.attempts),
        )

    async def _body(self, workflow: Workflow, given: dict[str, Any]) -> None:
        RUN.set(self)
        try:
            returned = json.loads(result_to_json(await workflow.start(given), "the workflow"))
            await self.check_replay("it finished")
            self._end(
                Outcome(
                    Status.FINISHED, {} if returned is None else {RETURN_VALUE: [row_of(returned, RETURN_VALUE, 0)]}
                )
            )
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException, node: str | None = None) -> None:
        if not self._ending.done():
            self.note(fault_of(error, node))
            self._end(Outcome(Status.FAILED, {}, failure_of(error, node)))

    def _end(self, ending: Outcome) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)

    def halt(self, status: Status, next_input: dict[str, Any] | None = None) -> NoReturn:
        """End the run from inside its workflow."""
        self._end(Outcome(status, {}, next_input=next_input))
        raise asyncio.CancelledError

    async def _unwind(self, body: asyncio.Task[Any]) -> None:
        """Cancel whatever is left, without waiting long for code that ignores cancellation."""
        if left := {task for task in (body, *self._working) if not task.done()}:
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=UNWIND_SECONDS)

    def _out_of_time(self) -> Outcome:
        message = f"the run took more than {self.settings.timeout:g} s"
        for fault in self.retrying.values():
            self.note(fault)
        for scope in self.scopes:
            if scope.waiting_on:
                waiting = f"{message}, waiting on {scope.waiting_on}"
                self.note(Fault("PROVIDER_TIMEOUT", waiting, REMEDIES["PROVIDER_TIMEOUT"], scope.id))
        failure = Failure("TIMEOUT", message, node=min((scope.id for scope in self.scopes), default=None))
        stuck = not self.scopes or not all(scope.waiting_on for scope in self.scopes)
        return Outcome(Status.CANCELLED, {}, failure, timed_out=True, stuck=stuck)

    def note(self, fault: Fault | None) -> None:
        """From now on the run cannot get a verdict, whatever the workflow makes of the fault."""
        if fault and fault not in self._faults:
            self._faults.append(fault)

    async def check_replay(self, doing: str) -> None:
        try:
            await self.replay.check(doing)
        except HarnessFault as mismatch:
            self.note(fault_of(mismatch))
            raise

    def occurrence(self, key: str) -> int:
        """How many times this run has seen `key` before."""
        self._occurrences[key] += 1
        return self._occurrences[key] - 1

    def identify(self, node: str, prefix: str, args_json: str) -> tuple[str, int, list[Attempt]]:
        """A call's key and iteration, and the attempts that the journal holds for it."""
        if self._ending.done() or node == self.script.cancel_at:
            self.halt(Status.CANCELLED)
        self._changes += 1
        key = f"{prefix}{node}:{digest(args_json)}"
        key = f"{key}:{self.occurrence(key)}"
        if earlier := self.replay.claim(key):
            return key, earlier[0].iteration, earlier
        while (node, self._next_iteration[node]) in self.replay.iterations:
            self._next_iteration[node] += 1
        self._next_iteration[node] += 1
        return key, self._next_iteration[node] - 1, earlier

    async def perform(self, step: Step, arguments: dict[str, Any], work: Work) -> Any:
        """The result of one call of a task: from the record if it is there, else by attempting it."""
        parent = SCOPE.get()
        if parent is None or not step.side_effect:
            return await self._perform(step, arguments, work)
        call, parent.has_children = f"{step.id} {digest(describe_arguments(arguments)[0])}", True
        if earlier := self._effects.claim(call, parent):
            return earlier.result
        result = await self._perform(step, arguments, work)
        self._effects.add(call, parent, result)
        return result

    async def _perform(self, step: Step, arguments: dict[str, Any], work: Work) -> Any:
        parent = SCOPE.get()
        args_json, complete = describe_arguments(arguments)
        key, iteration, earlier = self.identify(step.id, parent.call.key + NESTED if parent else "", args_json)
        if parent:
            parent.has_children = True
        result = earlier[-1].result_json if earlier else None
        for attempt in (*(self.replay.nested_in(key) if result else ()), *earlier):
            self._recall(attempt)
        if result is not None:
            return from_json(result, step.adapter)
        failed = [attempt for attempt in earlier if attempt.state == AttemptState.FAILED]
        if len(failed) > step.retries:
            raise TaskFailed(Failure.from_json(json.loads(failed[-1].error_json or "{}")))
        with self.working():
            await self.check_replay(f"calling {step.id}")
            call = TaskCall(step, key, iteration, args_json, complete)
            value = await attempt_until_done(self, call, work, len(failed) + 1)
        self._weigh(self.finished[key])
        return value

    def _weigh(self, finished: Attempt) -> None:
        """Ends the run once its results are more than its record can hold."""
        self._result_bytes += size(finished.result_json or "")
        if self._result_bytes > limits.RUN_BYTES:
            problem = f"with {finished.node}, the run's results are {limits.megabytes(self._result_bytes)}"
            self._fail(too_large(problem, limits.megabytes(limits.RUN_BYTES)), finished.node)
            raise asyncio.CancelledError

    def _recall(self, attempt: Attempt) -> None:
        self.usage = self.usage.plus(attempt.usage)
        if attempt.state in (AttemptState.FINISHED, AttemptState.FAILED):
            self.attempts[attempt.node] += 1
        if attempt.result_json is not None:
            self.finished[attempt.call] = attempt
            self._weigh(attempt)

    @contextmanager
    def working(self) -> Iterator[None]:
        """The run is not suspended while any branch is in here."""
        task = asyncio.current_task()
        assert task is not None
        self._working.append(task)
        try:
            yield
        finally:
            self._working.remove(task)
            self._changed()

    async def suspend(self, wait: Wait) -> NoReturn:
        """Blocks this branch for good. The run is suspended once no other branch can go on."""
        self._waits[wait.call] = wait
        self._changed()
        try:
            await asyncio.shield(self._ending)
        finally:
            del self._waits[wait.call]
        raise asyncio.CancelledError

    def _changed(self) -> None:
        self._changes += 1
        if self._waits and not self._working and (self._suspending is None or self._suspending.done()):
            self._suspending = asyncio.create_task(self._suspend_when_still())

    async def settle(self) -> None:
        """Until every branch that can go on without outside help has had its turn."""
        seen = None
        while seen != self._changes:
            seen = self._changes
            for _ in range(SETTLE_TURNS):
                await asyncio.sleep(0)

    async def _suspend_when_still(self) -> None:
        await self.settle()
        if self._waits and not self._working:
            kinds = {wait.kind for wait in self._waits.values()}
            status = next(status for kind, status in _WAITING.items() if kind in kinds)
            self._end(Outcome(status, {}, waits=tuple(self._waits.values())))

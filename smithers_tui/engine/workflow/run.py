"""One run of a workflow: retries, timeouts, and committing each result before the workflow sees it."""

from __future__ import annotations

import asyncio
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from smithers_tui.engine.errors import HarnessFault, ProviderFault, RunError, TaskFailed
from smithers_tui.engine.jsontext import digest
from smithers_tui.engine.workflow.attempt import SCOPE, Scope, Step, TaskCall
from smithers_tui.engine.workflow.faults import REMEDIES, failure_of, fault_of
from smithers_tui.engine.workflow.records import (
    NO_SPEND,
    RETURN_VALUE,
    Attempt,
    AttemptState,
    Failure,
    Fault,
    Outcome,
    Status,
    row_of,
    snapshot_of,
)
from smithers_tui.engine.workflow.replay import NESTED, Replay
from smithers_tui.engine.workflow.spec import RunSettings, RunSpec
from smithers_tui.engine.workflow.values import describe_arguments, from_json, to_json

if TYPE_CHECKING:
    from smithers_tui.engine.agents.models import Models
    from smithers_tui.engine.workflow.definition import Workflow

Work = Callable[[Scope], Awaitable[Any]]
RUN: ContextVar[Run | None] = ContextVar("smithers_run", default=None)
MAX_BACKOFF_SECONDS = 300.0
UNWIND_SECONDS = 0.5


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
        raise RuntimeError(f"{caller} was called outside a run. Run its workflow with `smithers eval` or run_suite().")
    return run


class Run:
    """`resources` are made on first use and live as long as the run; `cleanup` disposes of them."""

    def __init__(self, spec: RunSpec, settings: RunSettings, journal: Journal, models: Models) -> None:
        self.spec = spec
        self.settings = settings
        self.journal = journal
        self.models = models
        self.usage = NO_SPEND
        self.stubs: Mapping[str, Any] = {}
        self.resources: dict[str, Any] = {}
        self.cleanup = AsyncExitStack()
        self._replay = Replay(spec.recorded)
        self._slots = asyncio.Semaphore(settings.max_concurrency)
        self._occurrences: Counter[str] = Counter()
        self._next_iteration: Counter[str] = Counter()
        self._finished: dict[str, Attempt] = {}
        self._faults: list[Fault] = []
        self._retrying: dict[str, Fault] = {}
        self._scopes: set[Scope] = set()
        self._performing: list[asyncio.Task[Any]] = []
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._disturbed = False

    async def execute(self, workflow: Workflow, given: dict[str, Any]) -> Outcome:
        """Run to the end, or until time is up. Raises `Disturbed` if a timeout cannot be trusted."""
        began, limit = time.monotonic(), self.settings.timeout
        body = asyncio.create_task(self._body(workflow, given))
        await asyncio.wait((body, self._ended), timeout=limit, return_when=asyncio.FIRST_COMPLETED)
        elapsed = time.monotonic() - began
        timed_out = limit is not None and not self._ended.done() and (elapsed > limit or not body.done())
        late = self._timeout_failure() if timed_out else None
        await self._unwind(body)
        await self.cleanup.aclose()
        if self._disturbed or (timed_out and self.journal.stalled_since(began)):
            raise Disturbed
        snapshot = snapshot_of(self._finished.values())
        status, error = Status.CANCELLED, late
        if late is None:
            returned, error = body.result()
            status = Status.FAILED if error else Status.FINISHED
            if returned is not None:
                snapshot[RETURN_VALUE] = [row_of(returned, RETURN_VALUE, 0)]
        return Outcome(status, snapshot, error, tuple(self._faults), timed_out, round(elapsed * 1000, 1), self.usage)

    async def _body(self, workflow: Workflow, given: dict[str, Any]) -> tuple[Any, Failure | None]:
        RUN.set(self)
        try:
            returned = await workflow.start(given)
            await self._check_replay("it finished")
            return json.loads(to_json(returned)), None
        except BaseException as error:
            self.note(fault_of(error))
            return None, failure_of(error)

    async def _unwind(self, body: asyncio.Task[Any]) -> None:
        """Cancel whatever is left, without waiting long for code that ignores cancellation."""
        if not self._ended.done():
            self._ended.set_result(None)
        if left := {task for task in (body, *self._performing) if not task.done()}:
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=UNWIND_SECONDS)

    def _timeout_failure(self) -> Failure:
        message = f"the run took more than {self.settings.timeout:g} s"
        for fault in self._retrying.values():
            self.note(fault)
        for scope in self._scopes:
            if scope.waiting_on:
                waiting = f"{message}, waiting on {scope.waiting_on}"
                self.note(Fault("PROVIDER_TIMEOUT", waiting, REMEDIES["PROVIDER_TIMEOUT"], scope.id))
        return Failure("TIMEOUT", message, node=min((scope.id for scope in self._scopes), default=None))

    def note(self, fault: Fault | None) -> None:
        """From now on the run cannot get a verdict, whatever the workflow makes of the fault."""
        if fault and fault not in self._faults:
            self._faults.append(fault)

    async def _check_replay(self, doing: str) -> None:
        try:
            await self._replay.check(doing)
        except HarnessFault as mismatch:
            self.note(fault_of(mismatch))
            raise

    def occurrence(self, key: str) -> int:
        """How many times this run has seen `key` before."""
        self._occurrences[key] += 1
        return self._occurrences[key] - 1

    async def perform(self, step: Step, arguments: dict[str, Any], work: Work) -> Any:
        """The result of one call of a task: from the record if it is there, else by attempting it."""
        if self._ended.done():
            raise asyncio.CancelledError
        parent = SCOPE.get()
        args_json, complete = describe_arguments(arguments)
        key = f"{parent.call.key + NESTED if parent else ''}{step.id}:{digest(args_json)}"
        key = f"{key}:{self.occurrence(key)}"
        earlier = self._replay.claim(key)
        iteration = earlier[0].iteration if earlier else self._new_iteration(step.id)
        if parent:
            parent.has_children = True
        if earlier and earlier[-1].result_json is not None:
            self._finished.update((a.call, a) for a in (*self._replay.nested_in(key), earlier[-1]))
            return from_json(earlier[-1].result_json, step.adapter)
        failed = [attempt for attempt in earlier if attempt.state == AttemptState.FAILED]
        if len(failed) > step.retries:
            raise TaskFailed(Failure.from_json(json.loads(failed[-1].error_json or "{}")))
        await self._check_replay(f"calling {step.id}")
        task = asyncio.current_task()
        assert task is not None
        self._performing.append(task)
        try:
            return await self._retry(TaskCall(step, key, iteration, args_json, complete), work, len(failed) + 1)
        finally:
            self._performing.remove(task)

    def _new_iteration(self, node: str) -> int:
        while (node, self._next_iteration[node]) in self._replay.iterations:
            self._next_iteration[node] += 1
        self._next_iteration[node] += 1
        return self._next_iteration[node] - 1

    async def _retry(self, call: TaskCall, work: Work, number: int) -> Any:
        step = call.step
        while True:
            # A task inside a task works in its parent's slot; waiting for another could deadlock.
            async with nullcontext() if SCOPE.get() else self._slots:
                scope = Scope(self, call, number)
                record, value, error = await self._attempt(scope, work)
            await self.journal.commit(record)
            if error is None:
                self._retrying.pop(call.key, None)
                return value
            # A fault that used up one attempt leaves it unknown whether that attempt would have worked.
            if fault := fault_of(error, step.id):
                self._retrying[call.key] = fault
            if number > step.retries or isinstance(error, ProviderFault):
                hidden = self._retrying.pop(call.key, None)
                self.note(hidden)
                raise TaskFailed(failure_of(error, step.id), hidden)
            if alive := [asyncio.wrap_future(thread) for thread in scope.threads if not thread.done()]:
                await asyncio.gather(*alive, return_exceptions=True)
            await asyncio.sleep(min(step.backoff * 2 ** min(number - 1, 32), max(step.backoff, MAX_BACKOFF_SECONDS)))
            number += 1

    async def _attempt(self, scope: Scope, work: Work) -> tuple[Attempt, Any, BaseException | None]:
        token = SCOPE.set(scope)
        self._scopes.add(scope)
        self.journal.started(scope)
        try:
            result_json = to_json(await self._within_timeout(scope, work))
            value = from_json(result_json, scope.call.step.adapter)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            state = AttemptState.FAULT if fault_of(error) else AttemptState.FAILED
            return scope.record(state, failure=failure_of(error, scope.id)), None, error
        except BaseException:
            self.journal.commit(scope.record(AttemptState.INTERRUPTED))
            raise
        finally:
            self._scopes.discard(scope)
            SCOPE.reset(token)
        record = scope.record(AttemptState.FINISHED, result_json)
        self._finished[record.call] = record._replace(result_json=result_json)
        return record, value, None

    async def _within_timeout(self, scope: Scope, work: Work) -> Any:
        limit = scope.call.step.timeout
        if limit is None:
            return await work(scope)
        try:
            async with asyncio.timeout(limit) as deadline:
                value = await work(scope)
            if time.monotonic() - scope.began <= limit:
                return value
        except TimeoutError:
            if not deadline.expired():
                raise
        if self.journal.stalled_since(scope.began) and not self._ended.done():
            self._disturbed = True
            self._ended.set_result(None)
            raise asyncio.CancelledError
        if scope.waiting_on:
            message = f"{scope.waiting_on} did not answer within the task's timeout of {limit:g} s"
            raise HarnessFault(message, code="PROVIDER_TIMEOUT", remedy=REMEDIES["PROVIDER_TIMEOUT"])
        raise RunError("TIMEOUT", f"the task timed out after {limit:g} s")

"""Attempts at one call of a task: stubs, injected faults, timeouts, backoff, and the commit before the result."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from smithers_tui.engine.errors import HarnessFault, ProviderFault, RunError, TaskFailed
from smithers_tui.engine.workflow.attempt import SCOPE, Scope, TaskCall
from smithers_tui.engine.workflow.faults import REMEDIES, failure_of, fault_of
from smithers_tui.engine.workflow.records import Attempt, AttemptKind, AttemptState, Status
from smithers_tui.engine.workflow.values import from_json, result_to_json, to_json

if TYPE_CHECKING:
    from smithers_tui.engine.workflow.run import Run

Work = Callable[[Scope], Awaitable[Any]]
MAX_BACKOFF_SECONDS = 300.0
INJECTED = "INJECTED_FAULT"
_BEYOND_RETRY = ("SIDE_EFFECT_BLOCKED", "STUB_INVALID", "TOOL_NETWORK_DISABLED", "REPLAY_MISMATCH", "OUTPUT_TOO_LARGE")


async def attempt_until_done(run: Run, call: TaskCall, work: Work, number: int) -> Any:
    step = call.step
    while True:
        # A task inside a task works in its parent's slot; waiting for another could deadlock.
        async with nullcontext() if SCOPE.get() else run.slots:
            scope = Scope(run, call, number)
            record, value, error = await _attempt(scope, work)
        await run.journal.commit(record)
        if error is None:
            run.retrying.pop(call.key, None)
            return value
        # A fault that used up one attempt leaves it unknown whether that attempt would have worked.
        if fault := fault_of(error, step.id):
            run.retrying[call.key] = fault
        if number > step.retries or isinstance(error, ProviderFault) or (fault and fault.code in _BEYOND_RETRY):
            hidden = run.retrying.pop(call.key, None)
            run.note(hidden)
            raise TaskFailed(failure_of(error, step.id), hidden)
        if alive := [asyncio.wrap_future(thread) for thread in scope.threads if not thread.done()]:
            await asyncio.gather(*alive, return_exceptions=True)
        if not (isinstance(error, RunError) and error.code == INJECTED):
            await asyncio.sleep(min(step.backoff * 2 ** min(number - 1, 32), max(step.backoff, MAX_BACKOFF_SECONDS)))
        number += 1


async def _attempt(scope: Scope, work: Work) -> tuple[Attempt, Any, BaseException | None]:
    run, token = scope.run, SCOPE.set(scope)
    run.scopes.add(scope)
    run.journal.started(scope)
    try:
        result_json = _scripted(scope) or result_to_json(await _within_timeout(scope, work), f"task {scope.id}")
        value = from_json(result_json, scope.call.step.adapter)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        state = AttemptState.FAULT if fault_of(error) else AttemptState.FAILED
        run.attempts[scope.id] += state == AttemptState.FAILED
        return scope.record(state, failure=failure_of(error, scope.id)), None, error
    except BaseException:
        run.journal.commit(scope.record(AttemptState.INTERRUPTED))
        raise
    finally:
        run.scopes.discard(scope)
        SCOPE.reset(token)
    run.attempts[scope.id] += 1
    record = scope.record(AttemptState.FINISHED, result_json)
    run.finished[record.call] = record._replace(result_json=result_json)
    return record, value, None


def _scripted(scope: Scope) -> str | None:
    """The JSON of the stub that answers for this attempt, if there is one."""
    run, step = scope.run, scope.call.step
    if run.attempts[step.id] < run.script.faults.get(step.id, 0):
        raise RunError(INJECTED, f"the case makes this attempt of {step.id} fail")
    if step.id in run.stubs:
        scope.kind, stub = AttemptKind.STUB, to_json(run.stubs[step.id])
        try:
            from_json(stub, step.adapter)
        except RunError as error:
            raise HarnessFault(f"the stub of {step.id}: {error}", code="STUB_INVALID", remedy="Fix the stub.") from None
        return stub
    if step.side_effect and not run.settings.allow_side_effects:
        remedy = f'Give the case "stubs": {{"{step.id}": ...}}, or pass --allow-side-effects to really run it.'
        raise HarnessFault(f"{step.id} has a side effect, and no stub", code="SIDE_EFFECT_BLOCKED", remedy=remedy)
    return None


async def _within_timeout(scope: Scope, work: Work) -> Any:
    run, limit = scope.run, scope.call.step.timeout
    if limit is None:
        return await work(scope)
    try:
        async with asyncio.timeout(limit) as deadline:
            value = await work(scope)
        # A result that is late is still kept if its side effect has happened: a retry would repeat that.
        if time.monotonic() - scope.began <= limit or scope.call.step.side_effect:
            return value
    except TimeoutError:
        if not deadline.expired():
            raise
    # A real run has the process to itself, and no deadline.
    if run.settings.timeout and run.journal.stalled_since(scope.began):
        run.disturbed = True
        run.halt(Status.CANCELLED)
    if scope.waiting_on:
        message = f"{scope.waiting_on} did not answer within the task's timeout of {limit:g} s"
        raise HarnessFault(message, code="PROVIDER_TIMEOUT", remedy=REMEDIES["PROVIDER_TIMEOUT"])
    raise RunError("TIMEOUT", f"the task timed out after {limit:g} s")

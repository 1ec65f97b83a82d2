"""One case's way through one upstream process: its events become attempts, and its result an outcome."""

import asyncio
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from smithers_tui.engine.jsontext import encodable
from smithers_tui.engine.runner.capture import Log
from smithers_tui.engine.runner.link import Link
from smithers_tui.engine.runner.protocol import Commit, TaskStarted
from smithers_tui.engine.secrets import stored
from smithers_tui.engine.upstream.errors import failure_from, fault_from, named_fault
from smithers_tui.engine.upstream.rows import snapshot_from
from smithers_tui.engine.upstream.shapes import Event, Result
from smithers_tui.engine.workflow.records import (
    NO_SPEND,
    Attempt,
    AttemptState,
    Failure,
    Fault,
    Outcome,
    Spend,
    Status,
    now_ms,
)

_ENDS = ("RunFinished", "RunFailed", "RunCancelled")
_STATES = {"NodeFinished": AttemptState.FINISHED, "NodeFailed": AttemptState.FAILED}
_HEARD = (*_ENDS, *_STATES, "NodeStarted", "RunStatusChanged", "TokenUsageReported")


def unreadable(what: str) -> Fault:
    remedy = "Use a release of Smithers that is known to work, such as 0.32.0."
    return Fault("UPSTREAM_FAILED", f"Smithers wrote {what} in a form that we cannot read", remedy)


@dataclass
class Waiting:
    """A case that has no outcome yet. It must run `alone` once it is suspected of hanging or killing a process."""

    key: int
    input: dict[str, Any]
    log: Log
    outcome: asyncio.Future[Outcome]
    alone: bool = False


class Trace:
    """Times are `time.monotonic()`. `began` is None until upstream has started the case."""

    def __init__(self, case: Waiting, link: Link, label: str) -> None:
        self.case = case
        self.began: float | None = None
        self.ended = False
        self.continued_after: float | None = None
        self.error: Failure | None = None
        self._link = link
        self._label = label
        self._usage = NO_SPEND
        self._open: dict[str, tuple[TaskStarted, Spend]] = {}
        self._agents: set[str] = set()
        self._faults: dict[str, Fault] = {}
        self._failed_node: str | None = None

    @property
    def running(self) -> bool:
        return self.began is not None and not self.ended

    def hear(self, data: dict[str, Any], *, own: bool) -> None:
        """An event that is not the case's `own` is of a run that continues it: that one is paid for, not graded."""
        if str(data.get("type")).startswith("Agent") and own:
            self._agents.add(encodable(str(data.get("nodeId"))))
        if data.get("type") not in _HEARD:
            return
        try:
            event = Event.model_validate(data)
        except ValidationError:
            self._faults["unreadable"] = unreadable(f"its {data['type']} event")
            return
        kind, node = event.type, event.node_id or ""
        call = f"{node}:{event.iteration}:{self._label}"
        if kind in _ENDS or (kind == "RunStatusChanged" and event.status.startswith("waiting")):
            self.ended = True
        if kind == "TokenUsageReported":
            self._charge(call, Spend(1, event.input_tokens or 0, event.output_tokens or 0, 0.0, 1))
        elif not own:
            return
        elif kind == "NodeStarted":
            self._start(call, event)
        elif kind in _STATES:
            self._end(call, event)
        elif kind == "RunFailed":
            self.error = _real_cause_first(failure_from(event.error, self._failed_node))
            if not self._faults and (fault := fault_from(event.error)):
                self._faults[""] = fault

    def _charge(self, call: str, spend: Spend) -> None:
        self._usage = self._usage.plus(spend)
        self._link.charge("workflow", spend)
        if call in self._open:
            started, earlier = self._open[call]
            self._open[call] = started, earlier.plus(spend)

    def _start(self, call: str, event: Event) -> None:
        node, attempt = event.node_id or "", event.attempt
        started = TaskStarted(self.case.key, call, node, node, event.iteration, attempt, attempt, event.timestamp_ms)
        self._open[call] = started, NO_SPEND
        self._link.send(started)

    def _end(self, call: str, event: Event) -> None:
        """A fault stands until that very call has succeeded, even if the workflow goes on without it."""
        node, state, error = event.node_id, _STATES[event.type], event.error
        if state == AttemptState.FINISHED:
            self._faults.pop(call, None)
        else:
            self._failed_node = node
            if fault := fault_from(error, node, of_agent=node in self._agents):
                self._faults[call], state = fault, AttemptState.FAULT
        if call in self._open:
            self._commit(call, state, event.timestamp_ms, failure_from(error, node))

    def _commit(self, call: str, state: AttemptState, at_ms: int, failure: Failure | None = None) -> None:
        started, spend = self._open[call]
        del self._open[call]
        attempt = Attempt(
            *(call, started.node, started.name, started.iteration, started.attempt, state.value),
            started.started_at_ms,
            max(0, at_ms - started.started_at_ms),
            error_json=failure and stored(failure.to_json()),
            input_tokens=spend.input_tokens,
            output_tokens=spend.output_tokens,
            cost_usd=spend.cost_usd,
        )
        self._link.ask(Commit(self.case.key, attempt))

    def close(self) -> None:
        for call in list(self._open):
            self._commit(call, AttemptState.INTERRUPTED, now_ms())

    def outcome(self, result: Result) -> Outcome:
        status, error, faults = result.status, self.error or failure_from(result.error), self._known_faults()
        said = error.chain()[-1].text if error else f"the run ended as {status}"
        if self.continued_after is not None:
            status, error = Status.CONTINUED, None
        elif status == "waiting-quota":
            status, faults = Status.FAILED, faults or (named_fault("RATE_LIMITED", "the agent's quota is used up"),)
        elif status not in list(Status):
            status, faults = Status.FAILED, faults or (Fault("UPSTREAM_FAILED", said),)
        elif result.inconclusive:
            faults = faults or (Fault("UPSTREAM_INCONCLUSIVE", said, "Smithers took this for a harness fault."),)
        snapshot = snapshot_from(result.output, result.run_id)
        return Outcome(status, snapshot, error, faults, False, result.duration_ms, self._usage)

    def timed_out(self, result: Result | None, limit: float) -> Outcome:
        message, nodes = f"the run took more than {limit:g} s", [started.node for started, _ in self._open.values()]
        waits = [
            named_fault("PROVIDER_TIMEOUT", f"{message}, waiting on its agent", node)
            for node in nodes
            if node in self._agents
        ]
        error = Failure("TIMEOUT", message, node=min(nodes, default=None))
        faults = (*self._known_faults(), *waits)
        snapshot = snapshot_from(result.output, result.run_id) if result else {}
        return Outcome(Status.CANCELLED, snapshot, error, faults, True, limit * 1000, self._usage)

    def lost(self, fault: Fault) -> Outcome:
        node = min((started.node for started, _ in self._open.values()), default=None)
        error = Failure(fault.code, fault.message, node=node)
        return Outcome(Status.FAILED, {}, error, (fault._replace(node=node),), usage=self._usage)

    def _known_faults(self) -> tuple[Fault, ...]:
        return tuple(self._faults.values())


def _real_cause_first(error: Failure | None) -> Failure | None:
    """Upstream wraps every task's error alike, which would group all failures as one. Its words stay findable."""
    if error and error.cause and error.code == "SESSION_ERROR":
        return error.cause._replace(message=f"{error.cause.message} ({error.message})", node=error.node)
    return error

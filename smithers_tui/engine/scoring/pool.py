"""Runs scorers, 32 at a time, in runners that hold no run; and survives whatever they do.

All scorers share one runner until it dies or its event loop is blocked. Each scorer that was in it then gets a
runner of its own. If that one goes too, its outputs are scored one at a time, so that only the culprit is blamed.
"""

import select
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from threading import Event
from typing import Any, NamedTuple, Self

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.runner.handle import Runner
from smithers_tui.engine.runner.protocol import Answers, Begin, Charged, Invoke, Load, Permit
from smithers_tui.engine.runner.source import RunnerSource
from smithers_tui.engine.runner.supervisor import POLL_SECONDS, Supervisor
from smithers_tui.engine.scoring import in_runner
from smithers_tui.engine.scoring.records import Done, Material, Result, Source, Tally, Work
from smithers_tui.engine.store import scores
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.workflow.spec import RunSettings

WIDTH = 32
KEPT_FREE = 8
BLOCKED_SECONDS = 5.0
# Each write takes the lock that a running workflow needs for its commits, so writes are few and short.
WRITE_SECONDS = 0.25
WRITE_ROWS = 200
_SHARED = ""
_NOT_LOADABLE = Result(
    code="SCORER_UNREACHABLE",
    reason="This task is made while the workflow runs, so its scorers cannot be loaded apart from the run. "
    "Define the task at the top level of a module that the workflow imports.",
)
_DIED = Result(
    code="SCORER_DIED",
    reason="The scorer's process died. Look for os._exit, a crash in native code, or too much memory.",
)


@dataclass
class _Lane:
    """One scorer's queue. The first `suspects` of it must run alone."""

    waiting: deque[Work] = field(default_factory=deque)
    running: int = 0
    suspects: int = 0
    home: str = _SHARED

    @property
    def ready(self) -> bool:
        return bool(self.waiting) and not (self.suspects and self.running)


class _Job(NamedTuple):
    work: Work
    material: Material


@dataclass(eq=False)
class _Host:
    runner: Runner
    heard_at: float
    jobs: dict[int, _Job] = field(default_factory=dict)

    @property
    def scorers(self) -> set[str]:
        return {job.work.scorer.id for job in self.jobs.values()}

    @property
    def blocked(self) -> bool:
        """A scorer that holds up no other may block for as long as its timeout."""
        silence = time.monotonic() - self.heard_at - BLOCKED_SECONDS
        if silence < 0 or not self.jobs:
            return False
        return len(self.scorers) > 1 or silence > max(job.work.scorer.timeout for job in self.jobs.values())


class Pool:
    """For one thread, which calls `turn` while it is `busy`. `turn` may raise `Stopped` once `stop` is set."""

    def __init__(
        self, store: Store, nursery: RunnerSource, request: Load, budget: Budget, source: Source, stop: Event
    ) -> None:
        self.tally = Tally()
        self._store = store
        self._budget = budget
        self._source = source
        self._spawner = Supervisor(nursery)
        self._spawner.request, self._spawner.stop = request._replace(judged=False, inspect_only=True), stop
        self._lanes: dict[str, _Lane] = {}
        self._hosts: list[_Host] = []
        self._homes: dict[str, _Host] = {}
        self._tickets = count()
        self._done: list[Done] = []
        self._written_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for host in list(self._hosts):
            self._drop(host)
        self._write()

    @property
    def busy(self) -> int:
        return sum(len(lane.waiting) + lane.running for lane in self._lanes.values())

    def add(self, work: Work) -> None:
        if work.scorer.loadable:
            self._lanes.setdefault(work.scorer.id, _Lane()).waiting.append(work)
        else:
            self._finish(Done(work, _NOT_LOADABLE))

    def fail_all(self, error: Result) -> None:
        for host in list(self._hosts):
            self._requeue(self._drop(host))
        for lane in self._lanes.values():
            self._fail_waiting(lane, error)

    def turn(self) -> None:
        self._dispatch()
        runners = [host.runner for host in self._hosts]
        for runner in runners:
            runner.flush()
        ready = select.select(runners, [runner for runner in runners if runner.has_unsent], [], POLL_SECONDS)[0]
        for host in list(self._hosts):
            if host.runner in ready:
                host.heard_at = time.monotonic()
                for message in host.runner.receive():
                    self._take(host, message)
            if host.runner.closed or host.blocked:
                self._recover(host)
            elif not host.jobs and host not in self._homes.values():
                self._drop(host)
        if time.monotonic() - self._written_at > WRITE_SECONDS:
            self._write()

    def _dispatch(self) -> None:
        for lane in self._turns():
            try:
                host = self._homes.get(lane.home) or self._spawn(lane.home)
            except InvalidInput as error:
                self._fail_waiting(lane, Result(code="WORKFLOW_BROKEN", reason=str(error)))
                continue
            work, ticket = lane.waiting.popleft(), next(self._tickets)
            if material := scores.material(self._store, work.subject):
                lane.running += 1
                host.jobs[ticket] = _Job(work, material)
                host.runner.send(Invoke(in_runner.score, (ticket, work.subject.node, work.scorer, material), {}))

    def _turns(self) -> Iterator[_Lane]:
        """The least busy lane, again and again. Places are kept for idle scorers, so one that hangs starves none."""
        lanes = self._lanes.values()
        running, idle = sum(lane.running for lane in lanes), sum(not lane.running for lane in lanes)
        queue = sorted((lane.running, order, lane) for order, lane in enumerate(lanes) if lane.ready)
        while queue and running + min(idle, KEPT_FREE) * bool(queue[0][0]) < WIDTH:
            before, order, lane = heappop(queue)
            yield lane
            running += lane.running - before
            idle -= lane.running > before == 0
            if lane.ready:
                heappush(queue, (lane.running, order, lane))

    def _spawn(self, home: str) -> _Host:
        runner, _ = self._spawner.spawn()
        runner.send(Begin(RunSettings(metered=self._budget.limited)))
        runner.send(Invoke(in_runner.keep_pulse, (), {}))
        host = self._homes[home] = _Host(runner, time.monotonic())
        self._hosts.append(host)
        return host

    def _take(self, host: _Host, message: Any) -> None:
        match message:
            case Permit():
                host.runner.send(Answers([self._budget.permit(message.purpose)]))
            case Charged():
                self._budget.charge(message.purpose, message.spend)
                self.tally = self.tally._replace(spend=self.tally.spend.plus(message.spend))
            case (int(ticket), Result() as result):
                self._settle(host.jobs.pop(ticket), result)
                if result.code == in_runner.TIMEOUT:
                    # Its thread lives on, and only the end of the process can stop it.
                    self._retire(host)

    def _settle(self, job: _Job, result: Result) -> None:
        lane = self._lanes[job.work.scorer.id]
        lane.running -= 1
        lane.suspects = max(0, lane.suspects - 1)
        self._finish(Done(job.work, result, job.material))

    def _recover(self, host: _Host) -> None:
        scorers, died = host.scorers, host.runner.closed
        jobs = self._drop(host)
        for scorer in scorers:
            self._lanes[scorer].home = scorer
        if len(jobs) == 1:
            self._settle(jobs[0], _DIED if died else in_runner.timed_out(jobs[0].work.scorer))
            return
        if len(scorers) == 1:
            self._lanes[scorers.pop()].suspects += len(jobs)
        self._requeue(jobs)

    def _requeue(self, jobs: list[_Job]) -> None:
        for job in reversed(jobs):
            lane = self._lanes[job.work.scorer.id]
            lane.running -= 1
            lane.waiting.appendleft(job.work)

    def _retire(self, host: _Host) -> None:
        self._homes = {home: other for home, other in self._homes.items() if other is not host}

    def _drop(self, host: _Host) -> list[_Job]:
        self._retire(host)
        self._hosts.remove(host)
        host.runner.kill()
        return list(host.jobs.values())

    def _fail_waiting(self, lane: _Lane, error: Result) -> None:
        lane.suspects = 0
        while lane.waiting:
            self._finish(Done(lane.waiting.popleft(), error))

    def _finish(self, done: Done) -> None:
        self._done.append(done)
        self.tally = self.tally.plus(done.result)
        if len(self._done) >= WRITE_ROWS:
            self._write()

    def _write(self) -> None:
        done, self._done = self._done, []
        if done:
            scores.add(self._store, done, self._source)
        self._written_at = time.monotonic()

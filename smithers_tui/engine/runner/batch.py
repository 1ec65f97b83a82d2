"""Streams jobs to runners, and survives them.

A runner that dies or hangs takes every job that it holds. Those then run one at a time, so that only the
culprit is blamed.
"""

import select
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, Protocol

from smithers_tui.engine.errors import Stopped
from smithers_tui.engine.runner.crew import Crew
from smithers_tui.engine.runner.handle import Runner
from smithers_tui.engine.runner.pace import STAGGER_SECONDS, AutoPace, Pace
from smithers_tui.engine.runner.protocol import (
    Answers,
    Charged,
    Commit,
    Finished,
    Job,
    Judging,
    Loaded,
    LoadFailed,
    Permit,
    Saturated,
    Throttled,
    Unsure,
)
from smithers_tui.engine.runner.supervisor import POLL_SECONDS, Supervisor
from smithers_tui.engine.upstream.limits import JOBS_PER_SLOT
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.records import Fault
from smithers_tui.engine.workflow.spec import RunSettings

GRACE_SECONDS = 3.0
JUDGE_SECONDS = 1800.0
QUIET_SECONDS = 0.002
MAX_SOLO_TRIES = 2
_OWN = frozenset((Unsure, Throttled, Saturated, Loaded, LoadFailed))


class Ledger(Protocol):
    """Makes the jobs, and keeps what comes of them."""

    def transaction(self) -> AbstractContextManager[object]: ...

    def jobs(self) -> Iterator[Job]: ...

    def note(self, message: Any) -> bool:
        """Take in a runner's message. The result answers it, if it is a question."""

    def again(self, job: Job, *, resume: bool) -> Job:
        """The same work as a new job: continued from its journal, or started over."""

    def abandon(self, job: Job, fault: Fault | None) -> None:
        """The job will not finish: because of this fault, or with none because it ran out of time."""

    def interrupt(self, job: Job) -> None: ...

    def reloaded(self, info: WorkflowInfo) -> None: ...


class Batch:
    """`size` is how many jobs there will be. With no number of `workers`, there are as many as help."""

    def __init__(
        self, supervisor: Supervisor, ledger: Ledger, settings: RunSettings, size: int = 1, workers: int | None = None
    ) -> None:
        self._supervisor = supervisor
        self._stop = supervisor.stop
        self._ledger = ledger
        self._settings = settings
        # The runner of a .tsx workflow holds jobs until their batch starts, and so keeps their time itself.
        self._batched = bool(supervisor.info and supervisor.info.upstream)
        self._timeout = float("inf") if self._batched else settings.timeout or float("inf")
        if self._batched:
            self._pace = Pace(settings.concurrency * JOBS_PER_SLOT, stagger=0)
        else:
            self._pace = AutoPace() if settings.adaptive else Pace(settings.concurrency)
        self._crew = Crew(supervisor, settings, 1 if self._batched else workers, ledger.reloaded)
        self._pending = ledger.jobs()
        self._size = self._left = size
        self._began = self._turned_at = time.monotonic()
        self._exhausted = False
        self._jobs: dict[int, Job] = {}
        self._deadlines: dict[int, float] = {}
        self._suspects: deque[tuple[Job, int]] = deque()
        self._solo_tries: dict[int, int] = {}
        self._restarted: set[int] = set()
        self._checked_at = 0.0

    def run(self, chore: Callable[[], bool] | None = None) -> bool:
        """Whether every job was done; False if it was stopped.

        `chore` is called in quiet moments. It must be brief, and says whether it found anything to do.
        """
        chores_left = False
        try:
            while self._jobs or self._suspects or not self._exhausted:
                if self._stop.is_set():
                    raise Stopped
                active = self._turn(QUIET_SECONDS if chores_left else POLL_SECONDS)
                chores_left = chore is not None and (active or (chores_left and chore()))
        except Stopped:
            with self._ledger.transaction():
                for job in (*self._jobs.values(), *(job for job, _ in self._suspects)):
                    self._ledger.interrupt(job)
            return False
        finally:
            self._crew.disband()
        return True

    def _turn(self, patience: float) -> bool:
        """Whether anything happened."""
        crew = self._crew
        if self._left and (self._has_room() or crew.least_busy()):
            crew.staff(min(self._left, self._pace.limit))
        unsent = [runner for runner in crew.runners if runner.has_unsent]
        if self._pace.slots < self._pace.limit:
            patience = STAGGER_SECONDS
        ready = select.select(crew.runners, unsent, [], 0 if self._has_room() else patience)[0]
        inbox = [(runner, runner.receive()) for runner in ready]
        self._excuse_lost_time()
        late = [] if ready and time.monotonic() - self._checked_at < 1 else self._overdue()
        if active := bool(inbox or late or self._has_room()):
            # Answers are sent only after this commits: a result is stored before its workflow sees it.
            with self._ledger.transaction():
                for runner, messages in inbox:
                    self._take(runner, messages)
                for runner in list(crew.runners):
                    if runner.closed or (runner in late and runner.keys):
                        self._recover(runner)
                    elif runner.retiring and not runner.keys:
                        crew.drop(runner)
                self._dispatch()
        for runner in crew.runners:
            runner.flush()
        return active

    def _has_room(self) -> bool:
        if self._suspects or self._solo_tries:
            return not self._jobs
        return not self._exhausted and len(self._jobs) < self._pace.slots

    def _dispatch(self) -> None:
        while self._has_room() and ((runner := self._crew.least_busy()) or self._crew.broken or not self._left):
            job, tries = self._suspects.popleft() if self._suspects else (next(self._pending, None), 0)
            if job is None:
                self._exhausted = True
            elif runner is None:
                self._abandon(job, self._crew.broken)
            else:
                key = job.spec.key
                if tries:
                    self._solo_tries[key] = tries
                self._jobs[key] = job
                self._deadlines[key] = time.monotonic() + self._timeout + GRACE_SECONDS
                runner.keys.add(key)
                runner.served += 1
                runner.send(job)

    def _take(self, runner: Runner, messages: list[Any]) -> None:
        answers = []
        for message in messages:
            kind = type(message)
            if kind in _OWN:
                self._steer(runner, message)
                continue
            answer = self._ledger.note(message)
            if kind is Commit or kind is Permit:
                answers.append(answer)
            elif kind is Charged:
                self._pace.called()
            elif kind is Judging:
                self._deadlines[message.key] = time.monotonic() + JUDGE_SECONDS
            elif kind is Finished:
                self._release(runner, message.key)
                self._left -= 1
                # A runner that only waited on a model stays, with what it has learned of that endpoint.
                if message.stuck:
                    self._crew.retire(runner)
        if answers:
            runner.send(Answers(answers))

    def _steer(self, runner: Runner, message: object) -> None:
        """Messages about the runner itself, which the ledger has no use for."""
        if isinstance(message, Unsure):
            self._crew.retire(runner)
            self._suspect(*self._release(runner, message.key), resume=False)
        elif isinstance(message, Throttled):
            self._pace.throttled()
        elif isinstance(message, Saturated):
            self._crew.saturated((time.monotonic() - self._began) * self._left / max(1, self._size - self._left))
        elif isinstance(message, Loaded):
            self._crew.loaded(runner, message.info)

    def _abandon(self, job: Job, fault: Fault | None) -> None:
        self._left -= 1
        self._ledger.abandon(job, fault)

    def _release(self, runner: Runner, key: int) -> tuple[Job, int]:
        runner.keys.remove(key)
        del self._deadlines[key]
        return self._jobs.pop(key), self._solo_tries.pop(key, 0)

    def _drop(self, runner: Runner) -> list[tuple[Job, int]]:
        """Ends a runner, and gives the jobs that it held."""
        held = [self._release(runner, key) for key in sorted(runner.keys)]
        self._crew.drop(runner)
        return held

    def _suspect(self, job: Job, tries: int, *, resume: bool) -> None:
        # Starting over would repeat a real side effect.
        if tries < MAX_SOLO_TRIES and (resume or not self._settings.allow_side_effects):
            self._suspects.append((self._ledger.again(job, resume=resume), tries + 1))
        else:
            message = "time ran out while another case or a busy store held this one up"
            self._abandon(job, Fault("MACHINE_BUSY", message, "Run the case again, or raise --timeout."))

    def _excuse_lost_time(self) -> None:
        """Time that the supervisor lost, to a locked store, a loading runner or Ctrl-Z, counts against no run."""
        before, self._turned_at = self._turned_at, time.monotonic()
        if (seconds := self._turned_at - before) > 10 * POLL_SECONDS:
            self._deadlines = {key: deadline + seconds for key, deadline in self._deadlines.items()}

    def _overdue(self) -> list[Runner]:
        now = self._checked_at = time.monotonic()
        return [runner for runner in self._crew.runners if any(self._deadlines[key] < now for key in runner.keys)]

    def _recover(self, runner: Runner) -> None:
        """After a runner has died, or has missed a deadline and must."""
        if self._supervisor.lost(runner):
            self._start_over(runner)
            return
        fault = None
        if runner.closed and runner.keys:
            remedy = "Look for os._exit, a crash in native code, or too much memory, in the task that was running."
            fault = Fault("RUNNER_DIED", f"the process that ran this case {runner.cause_of_death()}", remedy)
        held = self._drop(runner)
        for job, tries in held:
            # What an earlier case left behind can also hang or kill a runner, so only a lone first case is sure.
            if len(held) == 1 and (tries or runner.served == 1):
                self._abandon(job, fault)
            else:
                # On a cluster the next runner may be on another machine, without the run's scratch files.
                self._suspect(job, tries, resume=not self._supervisor.cluster)

    def _start_over(self, runner: Runner) -> None:
        """After the loss of a cluster's worker. Only a job that loses a second one is suspected of causing it."""
        fresh = []
        for job, tries in self._drop(runner):
            if tries >= MAX_SOLO_TRIES:
                remedy = "Look in the workers' logs for why they ended, such as too much memory."
                self._abandon(job, Fault("WORKER_LOST", "every worker that ran this case was lost", remedy))
            elif tries or job.spec.key in self._restarted:
                self._suspect(job, tries, resume=False)
            else:
                fresh.append(self._ledger.again(job, resume=False))
        self._restarted.update(job.spec.key for job in fresh)
        self._pending, self._exhausted = chain(fresh, self._pending), False

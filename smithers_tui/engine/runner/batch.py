"""Streams jobs to runners, and survives them.

A runner that dies or hangs takes every job that it holds. Those then run one at a time, so that only the
culprit is blamed.
"""

import select
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol

from smithers_tui.engine.errors import InvalidInput, Stopped
from smithers_tui.engine.runner.handle import Runner
from smithers_tui.engine.runner.protocol import Answers, Begin, Commit, Finished, Job, Judging, Permit, Unsure
from smithers_tui.engine.runner.supervisor import POLL_SECONDS, Supervisor
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.records import Fault
from smithers_tui.engine.workflow.spec import RunSettings

GRACE_SECONDS = 3.0
JUDGE_SECONDS = 1800.0
MAX_SOLO_TRIES = 2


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
    def __init__(self, supervisor: Supervisor, ledger: Ledger, settings: RunSettings, concurrency: int) -> None:
        self._supervisor = supervisor
        self._ledger = ledger
        self._settings = settings
        self._concurrency = concurrency
        self._pending = ledger.jobs()
        self._exhausted = False
        self._runners: list[Runner] = []
        self._jobs: dict[int, Job] = {}
        self._deadlines: dict[int, float] = {}
        self._suspects: deque[tuple[Job, int]] = deque()
        self._solo_tries: dict[int, int] = {}
        self._broken: Fault | None = None
        self._checked_at = 0.0

    def run(self) -> bool:
        """Whether every job was done; False if it was stopped."""
        if self._supervisor.runner:
            self._adopt(self._supervisor.runner)
        try:
            while self._jobs or self._suspects or not self._exhausted:
                if self._supervisor.stop.is_set():
                    raise Stopped
                self._turn()
        except Stopped:
            with self._ledger.transaction():
                for job in (*self._jobs.values(), *(job for job, _ in self._suspects)):
                    self._ledger.interrupt(job)
            return False
        finally:
            for runner in list(self._runners):
                if runner.keys or runner.retiring:
                    self._drop(runner)
        return True

    def _turn(self) -> None:
        if self._has_room() and self._supervisor.runner is None and not self._broken:
            self._replace_runner()
        unsent = [runner for runner in self._runners if runner.has_unsent]
        ready = select.select(self._runners, unsent, [], 0 if self._has_room() else POLL_SECONDS)[0]
        inbox = [(runner, runner.receive()) for runner in ready]
        late = [] if ready and time.monotonic() - self._checked_at < 1 else self._overdue()
        if inbox or late or self._has_room():
            waited = time.monotonic()
            # Answers are sent only after this commits: a result is stored before its workflow sees it.
            with self._ledger.transaction():
                self._extend_deadlines(time.monotonic() - waited)
                for runner, messages in inbox:
                    self._take(runner, messages)
                for runner in list(self._runners):
                    if runner.closed or (runner in late and runner.keys):
                        self._recover(runner)
                    elif runner.retiring and not runner.keys:
                        self._drop(runner)
                self._dispatch()
        for runner in self._runners:
            runner.flush()

    def _has_room(self) -> bool:
        if self._suspects or self._solo_tries:
            return not self._jobs
        return not self._exhausted and len(self._jobs) < self._concurrency

    def _adopt(self, runner: Runner) -> None:
        self._supervisor.runner = runner
        self._runners.append(runner)
        runner.send(Begin(self._settings))

    def _replace_runner(self) -> None:
        began = time.monotonic()
        try:
            if self._supervisor.info and self._supervisor.info.needs_litellm:
                self._supervisor.nursery.preload_litellm()
            runner, info = self._supervisor.spawn()
        except InvalidInput as error:
            self._broken = Fault("WORKFLOW_BROKEN", str(error), "The workflow stopped loading during the run. Fix it.")
        else:
            self._ledger.reloaded(info)
            self._adopt(runner)
        self._extend_deadlines(time.monotonic() - began)

    def _retire(self, runner: Runner) -> None:
        runner.retiring = True
        if self._supervisor.runner is runner:
            self._supervisor.runner = None

    def _drop(self, runner: Runner) -> None:
        self._retire(runner)
        self._runners.remove(runner)
        runner.kill()

    def _dispatch(self) -> None:
        runner = self._supervisor.runner
        while self._has_room() and (runner or self._broken):
            job, tries = self._suspects.popleft() if self._suspects else (next(self._pending, None), 0)
            if job is None:
                self._exhausted = True
            elif runner is None:
                self._ledger.abandon(job, self._broken)
            else:
                key = job.spec.key
                if tries:
                    self._solo_tries[key] = tries
                self._jobs[key] = job
                self._deadlines[key] = time.monotonic() + (self._settings.timeout or float("inf")) + GRACE_SECONDS
                runner.keys.add(key)
                runner.served += 1
                runner.send(job)

    def _take(self, runner: Runner, messages: list[Any]) -> None:
        answers = []
        for message in messages:
            if isinstance(message, Unsure):
                self._retire(runner)
                self._suspect(*self._release(runner, message.key), resume=False)
                continue
            answer = self._ledger.note(message)
            if isinstance(message, Commit | Permit):
                answers.append(answer)
            elif isinstance(message, Judging):
                self._deadlines[message.key] = time.monotonic() + JUDGE_SECONDS
            elif isinstance(message, Finished):
                self._release(runner, message.key)
                if message.record.timed_out:
                    self._retire(runner)
        if answers:
            runner.send(Answers(answers))

    def _release(self, runner: Runner, key: int) -> tuple[Job, int]:
        runner.keys.remove(key)
        del self._deadlines[key]
        return self._jobs.pop(key), self._solo_tries.pop(key, 0)

    def _suspect(self, job: Job, tries: int, *, resume: bool) -> None:
        # Starting over would repeat a real side effect.
        if tries < MAX_SOLO_TRIES and (resume or not self._settings.allow_side_effects):
            self._suspects.append((self._ledger.again(job, resume=resume), tries + 1))
        else:
            message = "time ran out while another case or a busy store held this one up"
            self._ledger.abandon(job, Fault("MACHINE_BUSY", message, "Run the case again, or raise --timeout."))

    def _extend_deadlines(self, seconds: float) -> None:
        """Time that the supervisor itself lost counts against no run."""
        if seconds > 0.1:
            self._deadlines = {key: deadline + seconds for key, deadline in self._deadlines.items()}

    def _overdue(self) -> list[Runner]:
        now = self._checked_at = time.monotonic()
        return [runner for runner in self._runners if any(self._deadlines[key] < now for key in runner.keys)]

    def _recover(self, runner: Runner) -> None:
        """After a runner has died, or has missed a deadline and must."""
        fault = None
        if runner.closed:
            remedy = "Look for os._exit, a crash in native code, or too much memory, in the task that was running."
            fault = Fault("RUNNER_DIED", f"the process that ran this case {runner.cause_of_death()}", remedy)
        held = [self._release(runner, key) for key in sorted(runner.keys)]
        self._drop(runner)
        for job, tries in held:
            # What an earlier case left behind can also hang or kill a runner, so only a lone first case is sure.
            if len(held) == 1 and (tries or runner.served == 1):
                self._ledger.abandon(job, fault)
            else:
                self._suspect(job, tries, resume=True)

"""Keeps the journal of one real run."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from smithers_tui.engine.runner import protocol
from smithers_tui.engine.runner.protocol import Job, TaskStarted
from smithers_tui.engine.scoring.live import OnCommit
from smithers_tui.engine.store import real_runs, runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.real_runs import CANCEL, RunEntry
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.records import Attempt, AttemptKind, AttemptState, Fault
from smithers_tui.engine.workflow.spec import signal_target

OnAttempt = Callable[[Attempt], None]
_SIGNAL = signal_target("")


class RunLedger:
    """`lost` is set if the runner died, which leaves the run interrupted."""

    def __init__(self, store: Store, entry: RunEntry, scoring: OnCommit, listener: OnAttempt | None) -> None:
        self.lost: Fault | None = None
        self._store = store
        self._entry = entry
        self._scoring = scoring
        self._listener = listener
        self._running: dict[str, TaskStarted] = {}
        self._committed: list[Attempt] = []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._store.writing():
            yield
        committed, self._committed = self._committed, []
        for attempt in committed:
            self._scoring(self._entry.key, attempt)
            if self._listener:
                self._listener(attempt)

    def jobs(self) -> Iterator[Job]:
        yield self._job()

    def _job(self) -> Job:
        key = self._entry.key
        return Job(runs.resume_run(self._store, key), f'{{"input": {real_runs.start_of(self._store, key)[0]}}}')

    def note(self, message: Any) -> bool:
        if isinstance(message, TaskStarted):
            self._running[message.call] = message
        elif isinstance(message, protocol.Commit):
            self._running.pop(message.attempt.call, None)
            runs.add_attempt(self._store, message.key, message.attempt)
            self._committed.append(message.attempt)
        elif isinstance(message, protocol.Finished):
            self._finish(message)
        return True

    def _finish(self, done: protocol.Finished) -> None:
        """A run that continues gets its successor in the same transaction, so that no crash can lose the chain."""
        store, entry, record = self._store, self._entry, done.record
        printed = runs.run_record(store, done.key).log
        runs.end_run(store, done.key, record._replace(log=printed + record.log))
        if record.next_input_json is not None:
            following = runs.begin_run(store, new_run_id(), entry.workflow_path, None)
            options = real_runs.start_of(store, done.key)[1]
            real_runs.set_start(store, following.key, record.next_input_json, options, done.key)
            for target, value_json in unused_answers(store, done.key):
                real_runs.add_answer(store, following.key, target, value_json)

    def interrupt(self, job: Job) -> None:
        for task in self._running.values():
            runs.add_attempt(self._store, job.spec.key, task.interrupted())
        self._running.clear()
        runs.interrupt_run(self._store, job.spec.key)

    def again(self, job: Job, *, resume: bool) -> Job:
        self.interrupt(job)
        return self._job()

    def abandon(self, job: Job, fault: Fault | None) -> None:
        self.interrupt(job)
        self.lost = fault

    def reloaded(self, info: WorkflowInfo) -> None:
        """A real run keeps no digests: it may be resumed under any version of its workflow that fits its journal."""


def unused_answers(store: Store, key: int) -> list[tuple[str, str]]:
    """A cancellation, and the signals that no wait has taken yet, each with its target."""
    answers = runs.answers(store, key)
    kept = {target: given for target, given in answers.items() if target == CANCEL or target.startswith(_SIGNAL)}
    attempts = runs.attempts(store, key) if kept else ()
    taken = Counter(
        signal_target(a.node) for a in attempts if a.kind == AttemptKind.EVENT and a.state == AttemptState.FINISHED
    )
    return [(target, value_json) for target, given in kept.items() for value_json in given[taken[target] :]]


def new_run_id() -> str:
    return f"run-{os.urandom(4).hex()}"

"""Scores each task's output once it is committed, in the background.

Nothing that runs a workflow ever waits here. The one wait is when a command has run all that it will. Every eval
imports this module, so the rest of scoring is imported only when there is something to score.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from threading import Event, Thread, Timer
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from smithers_tui.engine.errors import SmithersError, Stopped
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import POLL_SECONDS, Supervisor
from smithers_tui.engine.store.database import BUSY_SECONDS, Store
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.workflow.records import NO_SPEND, Attempt, Spend

if TYPE_CHECKING:
    from smithers_tui.engine.scoring.pool import Pool

OnCommit = Callable[[int, Attempt], None]
"""Hears a run's key and each of its attempts, once stored. It must return at once."""

EXIT_SECONDS = 60.0
STOP_SECONDS = 0.5
# A short run is over before a second runner competes with it for the processor.
HEAD_START_SECONDS = 0.5
QUIET_SECONDS = 2.0
_CUT_OFF = "The run was stopped, or the process ended, before the scorer did. `smithers score` retries."
_log = logging.getLogger("smithers")
_sessions: WeakKeyDictionary[Supervisor, list["_Session"]] = WeakKeyDictionary()


@contextmanager
def live_scoring(project: Project, supervisor: Supervisor, budget: Budget, *, judged: bool) -> Iterator[OnCommit]:
    """Scoring goes on after this exits. Without `judged`, only scorers that call no judge run."""
    session = _Session(project, supervisor, budget, judged)

    def on_commit(key: int, attempt: Attempt) -> None:
        # A reused result has been scored before, and its latency is no measurement.
        if attempt.scorers_json and attempt.result_json is not None and not attempt.reused:
            session.bindings.add(attempt.scorers_json)
            session.inbox.append((key, attempt.node, attempt.iteration, attempt.attempt, attempt.scorers_json))
            if session.ident is None:
                _enrol(supervisor, session)

    try:
        yield on_commit
    finally:
        session.ended.set()
        if judged and supervisor.stop.is_set() and session.is_alive():
            # Whoever stops a run means to stop its spending too.
            timer = Timer(STOP_SECONDS, session.cut_off.set)
            timer.daemon = True
            timer.start()


class _Session(Thread):
    def __init__(self, project: Project, supervisor: Supervisor, budget: Budget, judged: bool) -> None:
        super().__init__(name="smithers-scoring", daemon=True)
        self.inbox: deque[tuple[int, str, int, int, str]] = deque()
        self.ended = Event()
        self.cut_off = Event()
        self.errors = 0
        self.spend = NO_SPEND
        self.bindings: set[str] = set()
        self._root = project.root
        self._nursery = supervisor.nursery
        self._request = supervisor.request
        self._budget = budget
        self._judged = judged
        self._run_key = 0

    @property
    def asks_a_judge(self) -> bool:
        from smithers_tui.engine.scoring.definition import bindings

        return self._judged and any(scorer.judged for each in self.bindings for scorer in bindings(each))

    def start(self) -> None:
        # Opened before the next task can delete it.
        self._store = Store(self._root)
        super().start()

    def run(self) -> None:
        self.ended.wait(HEAD_START_SECONDS)
        from smithers_tui.engine.scoring.billing import bill
        from smithers_tui.engine.scoring.pool import Pool
        from smithers_tui.engine.scoring.records import Result, Source

        assert self._request
        try:
            with self._store as store:
                with Pool(store, self._nursery, self._request, self._budget, Source.LIVE, self.cut_off) as pool:
                    with suppress(Stopped):
                        while not self.cut_off.is_set() and (not self.ended.is_set() or self.inbox or pool.busy):
                            self._admit(store, pool)
                            pool.turn()
                    self._admit(store, pool)
                    pool.fail_all(Result(code="CUT_OFF", reason=_CUT_OFF))
                self.errors, self.spend = pool.tally.errors, pool.tally.spend
                if self.spend.calls:
                    bill(store, self._run_key, self.spend)
        except SmithersError as error:
            _log.warning("Scoring has stopped; `smithers score` can make up for it. %s", error)

    def _admit(self, store: Store, pool: "Pool") -> None:
        from smithers_tui.engine.scoring.definition import bindings
        from smithers_tui.engine.scoring.records import Work
        from smithers_tui.engine.store import scores

        for _ in range(len(self.inbox)):
            self._run_key, node, iteration, attempt, scorers_json = self.inbox.popleft()
            if subject := scores.committed_subject(store, self._run_key, node, iteration, attempt):
                for work in (Work(subject, scorer) for scorer in bindings(scorers_json)):
                    if work.sampled and (self._judged or not work.scorer.judged):
                        pool.add(work)


def _enrol(supervisor: Supervisor, session: _Session) -> None:
    if supervisor not in _sessions:
        _sessions[supervisor] = []
        supervisor.cleanup.callback(_wait_at_exit, _sessions[supervisor], supervisor.stop)
    sessions = _sessions[supervisor]
    sessions[:] = [*(other for other in sessions if other.is_alive() or other.errors or other.spend.calls), session]
    session.start()


def is_scoring(supervisor: Supervisor) -> bool:
    """Whether scorers of this supervisor's runs are still at work."""
    return any(session.is_alive() for session in _sessions.get(supervisor, ()))


def wait_for_judges(supervisor: Supervisor) -> bool:
    """Has the wait at exit now, if scorers may add to a run's cost, and says whether they may have."""
    sessions = _sessions.get(supervisor, [])
    if judged := any(session.asks_a_judge for session in sessions):
        _wait(sessions, supervisor.stop)
    return judged


def after_judges(supervisor: Supervisor, then: Callable[[], object]) -> None:
    """If scorers may yet add to a run's cost, has another thread call `then` once they have."""

    def wait() -> None:
        for session in judged:
            session.join()
        then()

    if judged := [session for session in _sessions.get(supervisor, ()) if session.asks_a_judge]:
        Thread(target=wait, daemon=True).start()


def _wait_at_exit(sessions: list[_Session], stop: Event) -> None:
    _wait(sessions, stop)
    spend = reduce(Spend.plus, (session.spend for session in sessions))
    if spend.calls:
        cost = "cost unknown" if spend.cost_usd is None else f"${spend.cost_usd:.4f}"
        _log.warning("Judged scorers: %d calls, %d tokens, %s.", spend.calls, spend.tokens, cost)
    if errors := sum(session.errors for session in sessions):
        _log.warning("Scorer errors: %d. `smithers scores --errors` lists them.", errors)


def _wait(sessions: list[_Session], stop: Event) -> None:
    began = time.monotonic()
    deadline, told = began + EXIT_SECONDS, False
    try:
        while (alive := [session for session in sessions if session.is_alive()]) and time.monotonic() < deadline:
            if stop.is_set():
                deadline = min(deadline, time.monotonic() + STOP_SECONDS)
            elif not told and time.monotonic() - began > QUIET_SECONDS:
                _log.warning("Waiting up to %g s for scorers. Ctrl-C cuts them off.", EXIT_SECONDS)
                told = True
            alive[0].join(POLL_SECONDS)
    finally:
        for session in sessions:
            session.cut_off.set()
        # They now only have their errors to store, though a stopped process cannot wait out a locked store.
        deadline = time.monotonic() + (2 * STOP_SECONDS if stop.is_set() else BUSY_SECONDS)
        for session in sessions:
            session.join(max(0.0, deadline - time.monotonic()))

"""Turns a suite's cases into jobs, and what runners say about them into stored rows and events."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from smithers_tui.engine.runner import protocol
from smithers_tui.engine.runner.finish import finished
from smithers_tui.engine.runner.protocol import Finished, Job, TaskStarted
from smithers_tui.engine.scoring.live import OnCommit
from smithers_tui.engine.secrets import stored
from smithers_tui.engine.store import results, runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun, total
from smithers_tui.engine.suite import events
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.case_file import Entry
from smithers_tui.engine.suite.grading import check, with_judgement
from smithers_tui.engine.suite.results import JUDGE, Row, Verdict
from smithers_tui.engine.suite.slugs import run_id
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.records import (
    NO_SPEND,
    Attempt,
    Failure,
    Fault,
    Outcome,
    RunRecord,
    Status,
    now_ms,
    snapshot_of,
)
from smithers_tui.engine.workflow.spec import RunSpec

_WORST_FIRST = (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS)


class Source(NamedTuple):
    """An earlier run of the same case. If the code has changed since, only model replies can be taken from it."""

    run_key: int
    same_code: bool


class Work(NamedTuple):
    """A case to grade: by running it, perhaps with help from `sources`, or by grading the run of `regrade` again."""

    row: Row
    entry: Entry
    sources: Sequence[Source] = ()
    regrade: Row | None = None
    earlier_grade: int | None = None
    resumes: int | None = None


@dataclass
class _Active:
    work: Work
    began_ms: int
    reused: bool = False
    tasks: dict[str, TaskStarted] = field(default_factory=dict)
    judging: bool = False


class SuiteLedger:
    def __init__(
        self,
        store: Store,
        run: SuiteRun,
        work: Iterable[Work],
        repeat: int,
        budget: Budget,
        listener: events.Listener,
        scoring: OnCommit,
    ) -> None:
        self.info = run.workflow
        self.spending = dict(run.spending)
        self.verdicts: Counter[str | None] = Counter()
        self._store = store
        self._run = run
        self._work = work
        self._repeat = repeat
        self._budget = budget
        self._listener = listener
        self._scoring = scoring
        self._committed: list[tuple[int, Attempt]] = []
        self._events: list[events.Event] = []
        self._active: dict[int, _Active] = {}
        self._repeats: dict[int, list[Row]] = {}
        self._charged = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._store.writing():
            yield
        committed, self._committed = self._committed, []
        for key, attempt in committed:
            self._scoring(key, attempt)
        if self._charged:
            self._events.append(events.Spent(total(self.spending)))
        heard, self._events, self._charged = self._events, [], False
        if heard:
            self._listener(heard)

    def jobs(self) -> Iterator[Job]:
        for work in self._work:
            for _ in range(self._repeat):
                yield self._start(work)

    def _start(self, work: Work) -> Job:
        store, earlier = self._store, work.regrade
        grade = results.grade_json(store, work.earlier_grade) if work.earlier_grade else None
        if earlier and earlier.run_key:
            spec = RunSpec(*runs.run_name(store, earlier.run_key))
            job = Job(spec, work.entry.source, runs.run_record(store, earlier.run_key), grade)
        else:
            spec = runs.resume_run(store, work.resumes) if work.resumes else self._new_run(work)
            job = Job(spec, work.entry.source, None, grade)
            # An unfinished row points at its run, so that its finished tasks can be seen and picked up later.
            results.put_rows(store, self._run.id, [work.row._replace(run_key=job.spec.key, origin=self._run.id)])
        self._active[job.spec.key] = _Active(work, now_ms(), reused=earlier is not None)
        self._events.append(events.CaseStarted(work.row.position, job.spec.key))
        return job

    def _new_run(self, work: Work) -> RunSpec:
        name = run_id(self._run.suite, self._run.label, work.entry.id)
        reusable: dict[str, str] = {}
        for source in work.sources:
            reusable |= runs.reusable(self._store, source.run_key, same_code=source.same_code)
        return RunSpec(*runs.begin_run(self._store, name, self._run.workflow_path, self._run.id), (), reusable)

    def note(self, message: Any) -> bool:
        match message:
            case protocol.Commit():
                self._commit(message.key, message.attempt)
            case TaskStarted() if active := self._active.get(message.key):
                active.tasks[message.call] = message
                place = (active.work.row.position, message.call, message.node)
                self._events.append(
                    events.TaskRunning(*place, message.attempt, message.attempts, message.started_at_ms)
                )
            case protocol.Charged():
                self.spending[message.purpose] = self.spending.get(message.purpose, NO_SPEND).plus(message.spend)
                self._budget.charge(message.purpose, message.spend)
                self._charged = True
            case Finished():
                self._finish(message)
            case protocol.Permit():
                return self._budget.permit(message.purpose)
            case protocol.Judging():
                active = self._active[message.key]
                active.judging = True
                self._events.append(events.TaskRunning(active.work.row.position, JUDGE, JUDGE, 1, 1, now_ms()))
            case protocol.Imported():
                self.info = self.info.having_seen(message.code, message.prompts)
        return True

    def _commit(self, key: int, attempt: Attempt) -> None:
        runs.add_attempt(self._store, key, attempt)
        self._committed.append((key, attempt))
        if active := self._active.get(key):
            active.tasks.pop(attempt.call, None)
            active.reused |= attempt.reused
            self._events.append(events.TaskEnded(active.work.row.position, attempt.call, attempt.node, attempt.state))

    def _finish(self, done: Finished) -> None:
        active = self._active.pop(done.key)
        work, position = active.work, active.work.row.position
        if work.regrade is None:
            runs.end_run(self._store, done.key, done.record)
        row = work.row._replace(
            verdict=done.verdict,
            why=done.why,
            cause=done.cause,
            judge_score=done.judge_score,
            duration_ms=done.record.duration_ms,
            tokens=done.usage.tokens,
            cost_usd=done.usage.cost_usd,
            status=done.record.status,
            passes=int(done.verdict == Verdict.PASS),
            repeats=1,
            reused=active.reused,
            origin=work.regrade.origin if work.regrade else self._run.id,
            run_key=done.key,
            grade_id=results.add_grade(self._store, self._run.id, position, done.key, done.grade_json),
        )
        if self._repeat > 1:
            repeats = self._repeats.setdefault(position, [])
            repeats.append(row)
            if len(repeats) < self._repeat:
                return
            row = _combined(self._repeats.pop(position))
        self.verdicts[row.verdict] += 1
        results.put_rows(self._store, self._run.id, [row])
        self._events.append(events.CaseFinished(row))

    def _end_running_tasks(self, key: int) -> None:
        for task in list(self._active[key].tasks.values()):
            self._commit(key, task.interrupted())

    def interrupt(self, job: Job) -> None:
        self._end_running_tasks(job.spec.key)
        runs.interrupt_run(self._store, job.spec.key)

    def again(self, job: Job, *, resume: bool) -> Job:
        key = job.spec.key
        if not resume:
            self.interrupt(job)
            return self._start(self._active.pop(key).work._replace(resumes=None))
        self._end_running_tasks(key)
        return job._replace(spec=job.spec._replace(recorded=runs.attempts(self._store, key)))

    def abandon(self, job: Job, fault: Fault | None) -> None:
        key, active = job.spec.key, self._active[job.spec.key]
        node = min((task.node for task in active.tasks.values()), default=None)
        self._end_running_tasks(key)
        if fault is None and (active.judging or job.earlier):
            fault = Fault("JUDGE_FAILED", "grading did not finish", "Run the case again.")
        error = Failure(fault.code, fault.message, node=node) if fault else Failure("TIMEOUT", _BLOCKED, node=node)
        outcome = Outcome(
            Status.FAILED if fault else Status.CANCELLED,
            snapshot_of(runs.attempts(self._store, key)),
            error,
            (fault._replace(node=node),) if fault else (),
            timed_out=fault is None,
            duration_ms=now_ms() - active.began_ms,
        )
        case = active.work.entry.parse()
        grade = with_judgement(case, check(case, outcome), outcome, None)
        self._finish(finished(key, RunRecord.of(outcome, stored(case.input)), outcome, grade))

    def reloaded(self, info: WorkflowInfo) -> None:
        self.info = self.info.having_seen(info.code, info.prompts)


_BLOCKED = "the run blocked its process until after the time limit, and was killed"


def _combined(repeats: list[Row]) -> Row:
    """A case passes only if every repeat does; its worst repeat speaks for it."""
    verdicts = [row.verdict for row in repeats]
    worst = min(repeats, key=lambda row: _WORST_FIRST.index(Verdict(row.verdict or "")))
    flaky = Verdict.PASS in verdicts and Verdict.FAIL in verdicts
    return worst._replace(passes=verdicts.count(Verdict.PASS), repeats=len(repeats), flaky=flaky)

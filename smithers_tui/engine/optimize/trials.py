"""Runs candidates on cases, and keeps every result in the store, so that none is paid for twice."""

import json
import logging
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any

from smithers_tui.engine.errors import HarnessFault, InvalidInput, Stopped
from smithers_tui.engine.jsontext import digest, dumps, strings_in
from smithers_tui.engine.optimize.allowance import Allowance
from smithers_tui.engine.optimize.blame import suspects
from smithers_tui.engine.optimize.marks import Mark, Marks
from smithers_tui.engine.optimize.plan import OptimizePlan
from smithers_tui.engine.optimize.pool import Candidate, Fate, Pool
from smithers_tui.engine.optimize.progress import Phase, Progress, Watcher
from smithers_tui.engine.optimize.race import Profile, words
from smithers_tui.engine.optimize.reflection import Example
from smithers_tui.engine.optimize.resuming import behaviour, take_over
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.secrets import unmask_json
from smithers_tui.engine.store import optimizations, results, runs, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.optimizations import Trial
from smithers_tui.engine.store.suite_runs import Kind, State, SuiteRun
from smithers_tui.engine.suite import events
from smithers_tui.engine.suite.execution import Agenda, blank_row, execute
from smithers_tui.engine.suite.ledger import Source, Work
from smithers_tui.engine.suite.results import Row, Tally, Verdict
from smithers_tui.engine.workflow.info import CHANGED_DURING_RUN
from smithers_tui.engine.workflow.records import Spend

OUTAGE = 12
PROFILED = 2000
SPARE_CALLS = 0.1
SPARE_COST = 0.25
_DECIDED = (Verdict.PASS, Verdict.FAIL)


class Trials:
    """The search's lab. `per_case` is the calls and dollars that a case takes at the baseline."""

    def __init__(
        self, plan: OptimizePlan, supervisor: Supervisor, store: Store, allowance: Allowance, watcher: Watcher | None
    ) -> None:
        self._plan = plan
        self._suite = plan.suite
        self._supervisor = supervisor
        self._store = store
        self._allowance = allowance
        self._watcher = watcher
        self._progress = Progress()
        self._id = plan.record.id
        self._rows: dict[tuple[int, bool], dict[int, Row]] = defaultdict(dict)
        self._given_up: set[tuple[int, int]] = set()
        self._lost_in_a_row = 0
        self.marks: dict[int, Marks] = defaultdict(dict)
        self.per_case = 1.0, 0.0
        self._baseline_calls: set[int] = set()
        self.profile = cache(self._profile)
        stored = (json.loads(unmask_json(text)) for text in optimizations.candidates(store, self._id))
        self.pool = Pool([Candidate(**fields) for fields in stored], plan.templates, self.marks, [])
        if not self.pool.candidates:
            self.pool.candidates.append(Candidate(0, fate=Fate.ACCEPTED))
        for trial in take_over(store, plan.suite, plan.record):
            self._take(trial)
        self.record(self.pool.candidates[0])

    def _take(self, trial: Trial) -> None:
        for row in results.rows(self._store, trial.suite_run):
            self._rows[trial.candidate, trial.afresh][row.position] = row
            if row.verdict in _DECIDED and not trial.afresh:
                self.marks[trial.candidate][row.position] = self._mark(row)

    def example(self, row: Row) -> Example:
        result = results.case_result(self._store, row.origin or 0, row.position)
        assert result and row.run_key
        return Example(result, runs.attempts(self._store, row.run_key))

    def _mark(self, row: Row) -> Mark:
        result, attempts = self.example(row)
        checks, judged = [assertion.passed for assertion in result.grade.assertions], result.grade.judgement
        differences = sum(len(assertion.differences) + assertion.more for assertion in result.grade.assertions)
        return Mark(
            row,
            sum(checks),
            len(checks),
            judged.passed if judged and not judged.fault else None,
            {} if result.passed else suspects(result, attempts, self._suite.cases.entries[row.position].outputs),
            sum(len(json.loads(attempt.calls_json)) for attempt in attempts),
            row.cost_usd or 0.0,
            result.usage.tokens,
            differences + (max(0, judged.threshold - judged.score) if judged else 0),
        )

    def _profile(self, position: int) -> Profile:
        case = self._suite.cases.entries[position].parse()
        expects = [case.expected.model_dump(), case.judge and case.judge.instructions]
        return Profile(
            tuple({*map(sys.intern, words(" ".join(strings_in(case.input))[:PROFILED]))}), digest(dumps(expects))
        )

    def rows(self, candidate: Candidate) -> dict[int, Row]:
        """Of its run on the whole suite."""
        return self._rows[candidate.number, True]

    def whole_suite(self, candidate: Candidate, retry: Sequence[int] = ()) -> Marks:
        """Runs it afresh on every case, less those that it got a verdict on in that way before a stop.

        The cases in `retry` get a second chance if they are inconclusive.
        """
        selected, rows = self._suite.selected, self.rows(candidate)
        self.tell(phase=Phase.VERIFYING if candidate.number else Phase.BASELINE)
        # The cost limit goes by the calls so far, so the first of each kind is made alone.
        judged = [position for position in selected if self._suite.cases.entries[position].judged]
        pilots = [selected[:1], judged[:1]] if self._allowance.max_cost and not rows else []
        for positions in (*pilots, selected, retry):
            if todo := [p for p in positions if p not in rows or rows[p].verdict not in _DECIDED]:
                self._run(candidate, todo, afresh=True)
        return {position: self._mark(row) for position, row in rows.items() if row.verdict in _DECIDED}

    def whole_run(self, candidate: Candidate) -> SuiteRun:
        """Its runs on the whole suite, as the one run that a report is written from."""
        trials = optimizations.trials(self._store, self._id)
        parts = [suite_runs.suite_run(self._store, t.suite_run) for t in trials if t[:2] == (candidate.number, True)]
        spending: dict[str, Spend] = {}
        for purpose, spend in (item for part in parts for item in part.spending.items()):
            spending[purpose] = spending.get(purpose, Spend()).plus(spend)
        return replace(parts[-1], started_at_ms=parts[0].started_at_ms, spending=spending)

    def measure(self, candidate: Candidate, positions: Sequence[int]) -> Marks:
        marks = self.marks[candidate.number]
        todo = [p for p in positions if p not in marks and (candidate.number, p) not in self._given_up]
        if todo := todo[: self.room()] if todo else []:
            self.tell(phase=Phase.TRYING)
            self._run(candidate, todo, afresh=False)
            self.reserve()
        for position in todo:
            self._given_up |= {(candidate.number, position)} if position not in marks else set()
            self._lost_in_a_row = 0 if position in marks else self._lost_in_a_row + 1
            if self._lost_in_a_row >= OUTAGE and not self._allowance.refused:
                fault = self.example(self._rows[candidate.number, False][position]).result.grade.fault
                assert fault
                raise HarnessFault(fault.message, code=fault.code, remedy=fault.remedy)
        return {position: marks[position] for position in positions if position in marks}

    def baseline(self) -> Marks:
        marks = self.marks[0] = self.whole_suite(self.pool.candidates[0])
        self.pool.learn_from(sorted(marks.keys() - self._plan.held_out.keys()))
        self._baseline_calls, count = {mark.calls for mark in marks.values()}, max(len(marks), 1)
        self.per_case = (
            sum(m.calls for m in marks.values()) / count or 1,
            sum(m.cost_usd for m in marks.values()) / count,
        )
        return marks

    def room(self) -> int:
        allowance, (calls, cost) = self._allowance, self.per_case
        if allowance.paused or allowance.refused:
            return 0
        return max(
            0, int(min(allowance.calls_left / calls, allowance.dollars_left / cost if cost else math.inf) + 1e-9)
        )

    def reserve(self) -> None:
        """Sets aside what verifying would take, judging by how the likely winners compare with the baseline."""
        base, cases, (calls, cost) = self.marks[0], len(self._suite.selected), self.per_case
        likely = [self.marks[each.number] for each in (self.pool.ranked()[0], self.pool.winner()) if each.number]

        def growth(field: str) -> float:
            sums = ([sum(getattr(side[p], field) for p in marks) for side in (marks, base)] for marks in likely)
            return max([1.0, *(new / old for new, old in sums if old)])

        needed = self._plan.one_run(calls * growth("calls"))
        varies = len(self._baseline_calls | {mark.calls for marks in likely for mark in marks.values()}) > 1
        spare = max(0, self._allowance.max_calls - self._plan.least_calls(calls)) // 2
        needed += min(math.ceil(SPARE_CALLS * needed), spare) * varies
        self._allowance.reserved = Spend(needed, priced_usd=cost * cases * growth("cost_usd") * (1 + SPARE_COST))

    def _work(self, candidate: Candidate, position: int, afresh: bool) -> Work:
        """A trial takes over the unchanged tasks of its ancestors' runs; any run, those of its own last try."""
        entry, kin = self._suite.cases.entries[position], [(candidate.number, afresh)]
        if not afresh:
            kin += [(each.number, each.number == 0) for each in self.pool.ancestry(candidate)[1:]]
            kin += [(number, False) for number in candidate.parents[1:]]
        earlier = [row for key in kin if (row := self._rows[key].get(position)) and row.run_key]
        sources = [Source(row.run_key or 0, same_code=True) for row in reversed(earlier)]
        grade = next((row.grade_id for row in earlier if row.grade_id), None)
        return Work(blank_row(position, entry), entry, sources, earlier_grade=grade)

    def _run(self, candidate: Candidate, positions: Sequence[int], *, afresh: bool) -> None:
        work = [self._work(candidate, position, afresh) for position in positions]
        rows = (self.rows(candidate) if afresh else {}) | {item.row.position: item.row for item in work}
        verdicts = dict.fromkeys(self._suite.selected if afresh else ()) | {p: row.verdict for p, row in rows.items()}
        tally = Tally.of(verdicts.values())

        def hear(batch: list[events.Event]) -> None:
            nonlocal tally
            for event in batch:
                if isinstance(event, events.SuiteStarted):
                    optimizations.add_trial(self._store, self._id, Trial(candidate.number, afresh, event.run.id))
                elif isinstance(event, events.CaseFinished):
                    tally = tally.plus(Counter([event.row.verdict]))
            self.tell(tally=tally)

        agenda = Agenda([rows[position] for position in sorted(rows)], work, Kind.TRIAL, patches=candidate.patches)
        run = execute(self._suite, self._supervisor, hear, agenda, self._allowance)
        self._allowance.settle()
        if run.state != State.FINISHED:
            raise Stopped("Stopped.")
        if CHANGED_DURING_RUN in (behaviour(self._suite, run.workflow.code) | run.workflow.prompts).values():
            raise InvalidInput("The workflow was edited during the optimization, so its results do not compare.")
        self._take(Trial(candidate.number, afresh, run.id))

    def record(self, candidate: Candidate) -> None:
        candidate.calls = self._allowance.calls if candidate.number else candidate.calls
        optimizations.put_candidate(self._store, self._id, asdict(candidate))
        self.tell(candidates=tuple(map(replace, self.pool.candidates)))

    def tell(self, **news: Any) -> None:
        """Stores the bill and shows the progress. A broken watcher is dropped; it must not end the work."""
        spending = dict(self._allowance.spending)
        if spending != self._progress.spending:
            optimizations.set_spending(self._store, self._id, spending)
        self._progress = self._progress._replace(spending=spending, **news)
        try:
            if self._watcher:
                self._watcher(self._progress)
        except Exception:
            logging.getLogger("smithers").exception("A watcher failed and will hear no more")
            self._watcher = None

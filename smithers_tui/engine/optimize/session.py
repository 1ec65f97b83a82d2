"""One optimization, from the baseline to the artifact."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from smithers_tui.engine.errors import HarnessFault, InvalidInput, Stopped
from smithers_tui.engine.optimize import gate
from smithers_tui.engine.optimize.allowance import Allowance
from smithers_tui.engine.optimize.artifact import (
    Artifact,
    Bill,
    Evidence,
    Figures,
    Optimizer,
    Outcome,
    Patch,
    Step,
    patches_hash,
    write_artifact,
)
from smithers_tui.engine.optimize.guards import proposal_problem
from smithers_tui.engine.optimize.heuristic import suggestions
from smithers_tui.engine.optimize.library import blank_artifact
from smithers_tui.engine.optimize.marks import Score
from smithers_tui.engine.optimize.plan import OptimizePlan
from smithers_tui.engine.optimize.pool import Candidate, Fate
from smithers_tui.engine.optimize.progress import Watcher
from smithers_tui.engine.optimize.proposer import Reflector
from smithers_tui.engine.optimize.quoting import CaseTexts
from smithers_tui.engine.optimize.search import Ending, Search
from smithers_tui.engine.optimize.shortfall import check_budget, too_little
from smithers_tui.engine.optimize.trials import Trials
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store import optimizations
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.privacy import OMITTED
from smithers_tui.engine.suite.report import write_report
from smithers_tui.engine.suite.results import Row, Verdict
from smithers_tui.engine.workflow.records import NO_SPEND


class Optimization:
    """`run` is for one thread; any thread may call `wrap_up`. Setting the supervisor's `stop` ends it at once."""

    def __init__(self, plan: OptimizePlan, supervisor: Supervisor, watcher: Watcher | None = None) -> None:
        self._plan = plan
        self._supervisor = supervisor
        self._watcher = watcher
        self._allowance = Allowance(plan.max_calls, plan.suite.options.max_cost, plan.record.spending)
        self._private = not (plan.suite.options.include_input and plan.suite.options.include_output)
        self._notes = list(plan.suite.info.notes)
        self._fault: HarnessFault | None = None
        self._searching = False

    def wrap_up(self) -> bool:
        """Ends the search, so that its best is verified. False if there is no search to end."""
        if ending := self._searching and not self._allowance.paused:
            self._allowance.paused = True
        return ending

    def run(self) -> Artifact:
        """The result, which has been written to `artifact_path` only if it is kept."""
        plan = self._plan
        with Store(plan.suite.project.root) as store, store.owning(plan.record.id) as owned:
            if not owned:
                raise InvalidInput("--resume: that optimization is still running.")
            self._store = store
            self._trials = Trials(plan, self._supervisor, store, self._allowance, self._watcher)
            try:
                return self._optimize()
            except Stopped:
                then = "Nothing was verified." if plan.draft else "--resume goes on without paying again."
                raise Stopped(f"Stopped after {self._allowance.calls:,} calls. {then}") from None

    def _optimize(self) -> Artifact:
        plan, trials, pool = self._plan, self._trials, self._trials.pool
        root, before = pool.candidates[0], trials.baseline()
        root.score, root.calls = pool.estimate(root), root.calls or self._allowance.calls
        trials.record(root)
        if self._allowance.refused:
            raise too_little(plan, trials, self._allowance)
        if not plan.draft and (result := self._without_search()):
            return result
        if not before:
            return self._result(outcome=Outcome.INCONCLUSIVE, reason=self._first_fault(root))
        if len(pool.candidates) == 1:
            check_budget(plan, trials, self._allowance)
        winner, patches, ending = self._given() if plan.draft else self._search() if plan.searches else self._hinted()
        if not patches:
            outcome = Outcome.INCONCLUSIVE if self._fault else Outcome.NOT_KEPT
            return self._result(outcome=outcome, reason=f"No patch beat the baseline. {ending}")
        self._notes += [ending] * bool(ending)
        return self._verify(winner, patches)

    def _without_search(self) -> Artifact | None:
        before, root = self._trials.marks[0], self._trials.pool.candidates[0]
        if any(not before[position].passed for position in self._trials.pool.cases):
            return None
        if not all(mark.passed for mark in before.values()):
            reason = "Only held-out cases fail, so there is nothing to learn from. Add cases, or pass --holdout 0."
            return self._result(outcome=Outcome.NOT_KEPT, reason=reason)
        if len(before) < len(self._plan.suite.selected):
            return self._result(outcome=Outcome.INCONCLUSIVE, reason=self._first_fault(root))
        return self._result(outcome=Outcome.NOTHING_TO_DO, reason="Every case passes already.")

    def _first_fault(self, candidate: Candidate) -> str:
        row = next(row for row in self._trials.rows(candidate).values() if row.verdict == Verdict.INCONCLUSIVE)
        fault = self._trials.example(row).result.grade.fault
        assert fault
        detail = self._describe(fault.code, fault.message, fault.remedy)
        return f"Every red case is inconclusive, so there is nothing to learn from. {row.case_id}: {detail}"

    def _describe(self, code: str, message: str, remedy: str) -> str:
        return f"{code}: {OMITTED if self._private else message.rstrip('.')}. {remedy}".strip()

    @cached_property
    def _texts(self) -> CaseTexts:
        return CaseTexts(self._plan.suite.cases.entries[position] for position in self._trials.pool.cases)

    def _search(self) -> tuple[Candidate, dict[str, Patch], str]:
        plan, trials, pool, allowance = self._plan, self._trials, self._trials.pool, self._allowance
        trials.reserve()
        reflector = Reflector(plan, self._supervisor, trials, allowance, self._texts)
        self._searching = True
        try:
            ending: str = Search(trials, pool, reflector, plan.suite.options.seed).run()
        except HarnessFault as fault:
            self._fault = None if allowance.refused else fault
            ending = Ending.SPENT if allowance.refused else self._describe(fault.code, str(fault), fault.remedy)
        self._searching = False
        if ending == Ending.UNUSABLE:
            ending = f"{ending}; the last {pool.candidates[-1].note}"
        ending = Ending.STOPPED if allowance.paused else ending
        allowance.reserved, allowance.paused, allowance.refused = NO_SPEND, False, False
        winner = pool.winner()
        patches = {node: self._explained(winner, node) for node in plan.templates if node in winner.patches}
        return winner, patches, f"The search ended: {ending.rstrip('.')}."

    def _explained(self, winner: Candidate, node: str) -> Patch:
        rewrites = self._trials.pool.history(winner, node)
        rows = {p: self._trials.marks[each.parents[0]].get(p) for each in rewrites for p in each.cases}
        said = dict.fromkeys(each.rationale for each in rewrites if each.rationale and not self._private)
        return Patch(
            prompt=winner.patches[node],
            rationale="\n".join(said) or "Rewritten after reflecting on failing cases.",
            source="gepa",
            failures=[self._cite(mark.row) for mark in rows.values() if mark],
        )

    def _hinted(self) -> tuple[Candidate, dict[str, Patch], str]:
        suite, before, patches = self._plan.suite, self._trials.marks[0], {}
        failing = {p: suite.cases.entries[p].parse().metadata for p in self._trials.pool.cases if not before[p].passed}
        problems = []
        for node, (prompt, rationale, cases) in suggestions(self._plan.templates, failing).items():
            original, may_quote = self._plan.templates[node], suite.options.include_input
            if problem := proposal_problem(original, prompt, self._texts, may_quote=may_quote):
                problems.append(f'The patch for "{node}" was rejected: it {problem}.')
            else:
                failures = [self._cite(before[position].row) for position in cases]
                patches[node] = Patch(prompt=prompt, rationale=rationale, source="heuristic-gepa", failures=failures)
        if not patches and not problems:
            problems = ["No failing case that it may see has metadata.optimizationHints or promptPatches for a task."]
        return self._adopt(patches), patches, " ".join(problems)

    def _given(self) -> tuple[Candidate, dict[str, Patch], str]:
        assert self._plan.draft
        return self._adopt(self._plan.draft.prompt_patches), self._plan.draft.prompt_patches, ""

    def _adopt(self, patches: dict[str, Patch]) -> Candidate:
        """Patches that no search made, as a candidate."""
        candidates, texts = self._trials.pool.candidates, {node: patch.prompt for node, patch in patches.items()}
        candidate = next((each for each in candidates if each.patches == texts), None)
        if candidate is None:
            candidate = Candidate(len(candidates), [0], texts, list(texts), fate=Fate.ACCEPTED)
            candidates.append(candidate)
            self._trials.record(candidate)
        return candidate

    def _verify(self, winner: Candidate, patches: dict[str, Patch]) -> Artifact:
        plan, trials, before = self._plan, self._trials, self._trials.marks[0]
        after = trials.whole_suite(winner, retry=sorted(before))
        limit = plan.options.min_improvement
        verdict = gate.decide(before, after, trials.rows(winner), plan.held_out, limit, self._cite, unseen=plan.unseen)
        if self._allowance.refused and verdict["outcome"] == Outcome.INCONCLUSIVE:
            then = "Raise it." if plan.draft else "Raise it and pass --resume to finish."
            verdict["reason"] = f"The budget ran out during the verification. {then}"
        if self._fault and verdict["outcome"] == Outcome.NOT_KEPT:
            verdict["outcome"] = Outcome.INCONCLUSIVE
        texts = CaseTexts(plan.suite.entries)
        quoting = {
            node: patch.model_copy(update={"quotes": texts.quoted(plan.suite.info.templates[node], patch.prompt)})
            for node, patch in patches.items()
        }
        return self._result(winner, prompt_patches=quoting, verified_hash=patches_hash(winner.patches), **verdict)

    def _cite(self, row: Row) -> Evidence:
        return Evidence(case_id=row.case_id, why="" if self._private else row.why)

    def _result(self, winner: Candidate | None = None, **fields: Any) -> Artifact:
        plan, trials, show = self._plan, self._trials, self._plan.suite.project.show
        root, kept = trials.pool.candidates[0], fields["outcome"] == Outcome.KEPT
        reports = {}
        for which, candidate in (("baseline", root), ("optimized", winner)):
            if candidate and (kept or plan.options.report_dir):
                reports[which] = show(path := plan.report_path(which))
                write_report(self._store, replace(trials.whole_run(candidate), report_path=show(path)), path)
        rows = trials.rows(root) | (trials.rows(winner) if winner else {})
        rows |= {position: row for position, row in trials.rows(root).items() if position not in trials.marks[0]}
        known = {
            "baseline": Figures.of(Score.of(trials.marks[0].values())),
            "inconclusive": [self._cite(row) for row in rows.values() if row.verdict == Verdict.INCONCLUSIVE],
            "optimizer": plan.draft.optimizer if plan.draft else _optimizer(plan),
            "min_improvement": plan.options.min_improvement,
            "reports": reports,
            "spend": {name: Bill.model_validate(paid.to_json()) for name, paid in self._allowance.spending.items()},
            "lineage": [Step.model_validate(vars(candidate)) for candidate in trials.pool.candidates],
            "winner": winner and winner.number,
            "notes": self._notes,
            "artifact_path": show(plan.artifact_path) if kept else None,
        }
        artifact = blank_artifact(plan.suite, plan.record.id, plan.carried_flags).model_copy(update=known | fields)
        if kept:
            write_artifact(artifact, plan.artifact_path)
            optimizations.set_artifact_path(self._store, plan.record.id, show(plan.artifact_path))
        return artifact


def _optimizer(plan: OptimizePlan) -> Optimizer:
    provider, _, model = plan.optimizer.partition(" at ")[0].partition("/")
    return Optimizer(provider=plan.options.provider or provider, model=model or "provider-default")

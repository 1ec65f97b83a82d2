"""`eval --baseline`: fail a pull request only for what it really made worse."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from smithers_tui.engine.compare.comparison import Change, Comparison
from smithers_tui.engine.errors import Stopped
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store import results
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, State
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.events import Listener
from smithers_tui.engine.suite.execution import execute, fresh_agenda
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.suite.results import Row, Verdict

if TYPE_CHECKING:
    from smithers_tui.engine.compare.reports import Report


class Gate(NamedTuple):
    """Case ids. `regressed` and `new_failing` failed again when run anew; `known` fail in the baseline too."""

    regressed: list[str]
    new_failing: list[str]
    flaky: list[str]
    inconclusive: list[str]
    known: list[str]

    @property
    def verdict(self) -> Verdict:
        if self.regressed or self.new_failing:
            return Verdict.FAIL
        return Verdict.INCONCLUSIVE if self.inconclusive else Verdict.PASS

    def to_json(self) -> dict[str, Any]:
        names = ("confirmedRegressions", "newFailing", "flaky", "inconclusive", "knownFailing")
        return {"verdict": self.verdict, **dict(zip(names, self, strict=True))}


def open_baseline(path: Path) -> "Report":
    """An eval with no baseline does not pay for the reader's imports."""
    from smithers_tui.engine.compare.reports import Report

    return Report(path)


def confirm(
    comparison: Comparison, plan: Plan, supervisor: Supervisor, budget: Budget, listener: Listener | None = None
) -> Gate:
    """Runs each newly failing case once more. An edited case that fails is a new failing case."""
    gate, suspects = Gate([], [], [], [], []), {}
    for change, case, old, new in comparison.pairs:
        if new is None or not new.red:
            continue
        was = old.verdict if old and change != Change.EDITED else None
        if new.verdict == Verdict.INCONCLUSIVE:
            gate.inconclusive.append(case)
        elif was == Verdict.FAIL:
            gate.known.append(case)
        elif _passes_half(new):
            gate.flaky.append(case)
        else:
            suspects[new.position] = new, gate.regressed if was == Verdict.PASS else gate.new_failing
    if suspects:
        again = replace(plan, selected=sorted(suspects))
        agenda = replace(fresh_agenda(again), kind=Kind.TRIAL, cause="confirming newly failing cases")
        run = execute(again, supervisor, listener, agenda, budget)
        if run.state != State.FINISHED:
            raise Stopped("Stopped while confirming the newly failing cases. The report is written.")
        with Store(plan.project.root) as store:
            for row in results.rows(store, run.id):
                first, confirmed = suspects[row.position]
                red = gate.inconclusive if row.verdict == Verdict.INCONCLUSIVE else confirmed
                (gate.flaky if _passes_half(first, row) else red).append(row.case_id)
    return gate


def _passes_half(*rows: Row) -> bool:
    """If one lucky pass were enough, more repeats would let more regressions through."""
    return 2 * sum(row.passes for row in rows) >= sum(row.repeats for row in rows) > 0

"""What changed between two runs of a suite, case by case, and whether it could be noise."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.stats import paired_p_value
from smithers_tui.engine.store import results, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, SuiteRun
from smithers_tui.engine.suite.differences import Difference, unequal, without_bookkeeping
from smithers_tui.engine.suite.results import CaseResult, Row, Verdict
from smithers_tui.engine.suite.slugs import slug

if TYPE_CHECKING:
    from smithers_tui.engine.compare.reports import Report

SIGNIFICANT = 0.05


class Change(StrEnum):
    """In the order that they are listed."""

    REGRESSED = "regressed"
    FIXED = "fixed"
    STILL_RED = "still red"
    NO_VERDICT = "no verdict"
    ADDED = "added"
    REMOVED = "removed"
    EDITED = "edited"
    REJUDGED = "other judge"
    UNCHANGED = "unchanged"


_BY_VERDICTS: dict[tuple[str | None, str | None], Change] = {
    (Verdict.PASS, Verdict.FAIL): Change.REGRESSED,
    (Verdict.FAIL, Verdict.PASS): Change.FIXED,
    (Verdict.FAIL, Verdict.FAIL): Change.STILL_RED,
    (Verdict.PASS, Verdict.PASS): Change.UNCHANGED,
}
COMPARABLE = frozenset(_BY_VERDICTS.values())


class Side(NamedTuple):
    """`known` are the run's rows, if they have been read already."""

    store: Store
    run: SuiteRun
    known: Sequence[Row] = ()

    @property
    def name(self) -> str:
        return Path(self.run.report_path or "").name if self.run.kind == Kind.REPORT else f"#{self.run.number}"

    @property
    def rows(self) -> list[Row]:
        return list(self.known) or results.rows(self.store, self.run.id)

    def result(self, row: Row | None) -> CaseResult | None:
        return results.case_result(self.store, self.run.id, row.position) if row else None


class Pair(NamedTuple):
    change: Change
    case_id: str
    old: Row | None
    new: Row | None


class Totals(NamedTuple):
    """One run's figures over the comparable cases."""

    passed: int
    duration_ms: float
    tokens: int
    cost_usd: float | None


def is_report(reference: str) -> bool:
    """A pipe will do, as in `<(git show main:report.json)`."""
    return os.path.exists(reference) and not os.path.isdir(reference)  # noqa: PTH110, PTH112


def find_side(store: Store, reference: str, suite: str | None = None) -> Side:
    """A stored run by label, by number, or as "baseline"."""
    if reference == "baseline":
        suites = [suite] if suite else [run.suite for run in suite_runs.latest_runs(store)]
        if pinned := [run for name in suites if (run := suite_runs.baseline(store, name))]:
            return _only(store, pinned, reference)
    if found := suite_runs.labelled(store, slug(reference, 24), suite):
        return _only(store, found, reference)
    raise InvalidInput(f'"{reference}" is neither a report file nor the label or number of a stored run.')


def _only(store: Store, found: list[SuiteRun], reference: str) -> Side:
    if len(found) > 1:
        raise InvalidInput(
            f'Several suites have a run "{reference}": {", ".join(run.suite for run in found)}. Pass --suite.'
        )
    return Side(store, found[0])


@dataclass(frozen=True)
class Comparison:
    old: "Side | Report"
    new: "Side | Report"

    @cached_property
    def pairs(self) -> list[Pair]:
        old, new = ({row.case_id: row for row in side.rows} for side in (self.old, self.new))
        pairs = [
            Pair(self._change(old.get(case), new.get(case)), case, old.get(case), new.get(case)) for case in new | old
        ]
        order = {change: index for index, change in enumerate(Change)}
        return sorted(pairs, key=lambda pair: order[pair.change])

    def _change(self, old: Row | None, new: Row | None) -> Change:
        if old is None:
            return Change.NO_VERDICT if self.old.run.partial else Change.ADDED
        if new is None:
            return Change.NO_VERDICT if self.new.run.partial else Change.REMOVED
        if old.meaning != new.meaning:
            return Change.EDITED
        change = _BY_VERDICTS.get((old.verdict, new.verdict), Change.NO_VERDICT)
        both_judged = old.judge_score is not None and new.judge_score is not None
        return Change.REJUDGED if change in COMPARABLE and both_judged and self._judges_differ else change

    @cached_property
    def _judges_differ(self) -> bool:
        """A model is the same judge at any address."""
        judges = {(side.run.workflow.judge or "").partition(" at ")[0] for side in (self.old, self.new)}
        return len(judges - {""}) > 1

    @cached_property
    def counts(self) -> Counter[Change]:
        return Counter(pair.change for pair in self.pairs)

    @property
    def comparable(self) -> int:
        return sum(self.counts[change] for change in COMPARABLE)

    @cached_property
    def totals(self) -> tuple[Totals, Totals]:
        pairs = [(pair.old, pair.new) for pair in self.pairs if pair.change in COMPARABLE and pair.old and pair.new]
        return _totals([old for old, _ in pairs]), _totals([new for _, new in pairs])

    @cached_property
    def p_value(self) -> float:
        return paired_p_value(self.counts[Change.FIXED], self.counts[Change.REGRESSED])

    @property
    def conclusion(self) -> str:
        fixed, regressed = self.counts[Change.FIXED], self.counts[Change.REGRESSED]
        if not fixed + regressed:
            return "No comparable case changed its verdict." if self.comparable else "No case is comparable."
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"
        if self.p_value >= SIGNIFICANT:
            return f"The difference could be noise (exact paired test, {p})."
        return f"{'Better' if fixed > regressed else 'Worse'}, and unlikely to be noise (exact paired test, {p})."

    @property
    def changed_prompts(self) -> dict[str, tuple[str, str]]:
        old, new = self.old.run.workflow.templates, self.new.run.workflow.templates
        return {node: (old[node], new[node]) for node in new if node in old and old[node] != new[node]}

    @cached_property
    def differences(self) -> list[str]:
        """What was different about the two runs, as far as both recorded it."""
        old, new = self.old.run, self.new.run
        found = [f'prompt "{node}"' for node in self.changed_prompts]
        if old.workflow.models and new.workflow.models and old.workflow.models != new.workflow.models:
            found.append(f"model {', '.join(old.workflow.models)} → {', '.join(new.workflow.models)}")
        if self._judges_differ:
            found.append(f"judge {old.workflow.judge} → {new.workflow.judge}")
        found += [
            Path(path).name for path, seen in new.workflow.code.items() if old.workflow.code.get(path, seen) != seen
        ]
        found += [f"{self.counts[c]} case{'s' * (self.counts[c] > 1)} {c}" for c in _CASE_CHANGES if self.counts[c]]
        if old.git_commit and new.git_commit and old.git_commit != new.git_commit:
            found.append(f"commit {old.git_commit[:7]} → {new.git_commit[:7]}")
        return found

    def to_json(self) -> dict[str, Any]:
        def side(which: "Side | Report", totals: Totals) -> dict[str, Any]:
            figures = {"durationMs": round(totals.duration_ms), "tokens": totals.tokens, "costUsd": totals.cost_usd}
            return {"suiteId": which.run.suite, "runLabel": which.run.label, "passed": totals.passed, **figures}

        return {
            "a": side(self.old, self.totals[0]),
            "b": side(self.new, self.totals[1]),
            "comparable": self.comparable,
            **{_camel(change): [pair.case_id for pair in self.pairs if pair.change == change] for change in Change},
            "changed": self.differences,
            "pValue": self.p_value,
            "conclusion": self.conclusion,
        }


_CASE_CHANGES = (Change.ADDED, Change.REMOVED, Change.EDITED)


def _camel(words: str) -> str:
    first, *rest = words.split()
    return first + "".join(map(str.title, rest))


def _totals(rows: list[Row]) -> Totals:
    costs = [row.cost_usd for row in rows]
    cost = None if None in costs else sum(cost or 0.0 for cost in costs)
    passed = sum(row.verdict == Verdict.PASS for row in rows)
    return Totals(passed, sum(round(row.duration_ms) for row in rows), sum(row.tokens for row in rows), cost)


def output_changes(old: CaseResult, new: CaseResult) -> list[Difference]:
    """In the order that the tasks first finished, so the first names the task where the runs diverged."""
    return list(unequal(without_bookkeeping(old.output), without_bookkeeping(new.output)))

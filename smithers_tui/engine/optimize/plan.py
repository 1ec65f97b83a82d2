"""What an optimization is to do, and the calls that it may take. `planning.py` makes one."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from smithers_tui.engine.optimize.artifact import Artifact
from smithers_tui.engine.optimize.holdout import HeldOutCases
from smithers_tui.engine.optimize.options import HEURISTIC, SearchOptions, carried
from smithers_tui.engine.project import Project
from smithers_tui.engine.store.optimizations import Record
from smithers_tui.engine.suite.plan import Plan

SEARCH_RUNS = (60, 2000)
RUNS_PER_CASE = 4
RUNS_PER_PROPOSAL = 12


class Usual(NamedTuple):
    """What one case takes, by the suite's last run, or else at one call for each agent task."""

    calls: float
    cost_usd: float | None = None


class Calls(NamedTuple):
    """Estimates. The verification takes as many as the `baseline`."""

    baseline: int
    search: int
    judge: int
    optimizer: int


@dataclass(frozen=True)
class OptimizePlan:
    """`templates` are the prompts that may change. With a `draft`, its patches are verified and none is sought."""

    suite: Plan
    options: SearchOptions
    record: Record
    name: str
    templates: dict[str, str]
    held_out: HeldOutCases
    optimizer: str
    usual: Usual
    draft: Artifact | None

    @property
    def searches(self) -> bool:
        return self.draft is None and self.optimizer != HEURISTIC

    @property
    def unseen(self) -> bool:
        """Whether the held-out cases were also kept from whoever wrote the patches."""
        if self.draft is None:
            return True
        before, entries = self.draft.held_out, self.suite.cases.entries
        return bool(
            before and before.unseen and {entries[position].id for position in self.held_out} <= {*before.cases}
        )

    @property
    def max_calls(self) -> int:
        cases = len(self.suite.selected)
        runs = 2 * cases + min(max(RUNS_PER_CASE * cases, SEARCH_RUNS[0]), SEARCH_RUNS[1])
        return self.options.max_calls or math.ceil(runs * max(self.usual.calls, len(self.suite.info.templates)))

    @property
    def calls(self) -> Calls:
        once = self.one_run(self.usual.calls)
        search = max(self.max_calls - 2 * once, 0) * self.searches
        judge = math.ceil(self.suite.judged * (2 + search / once))
        return Calls(once, search, judge, math.ceil(search / self.usual.calls / RUNS_PER_PROPOSAL))

    def one_run(self, per_case: float) -> int:
        """The calls for the whole suite."""
        return math.ceil(round(per_case * len(self.suite.selected), 6))

    def least_calls(self, per_case: float) -> int:
        """For the baseline, one run of one proposal, and the verification."""
        return 2 * self.one_run(per_case) + self.searches * math.ceil(per_case)

    def too_few_calls(self, least: int) -> str:
        steps = f"the baseline{', one proposal' * self.searches} and the verification"
        return f"{self.max_calls:,} calls cannot pay for {steps}. The least that works is --max-calls {least}."

    @property
    def artifact_path(self) -> Path:
        return self.options.artifact or artifact_folder(self.suite.project) / f"{self.name}.json"

    def report_path(self, which: str) -> Path:
        folder = self.options.report_dir or artifact_folder(self.suite.project) / "reports"
        return folder / f"{self.name}-{which}.json"

    @property
    def carried_flags(self) -> dict[str, Any]:
        return carried(
            self.suite.options.model_dump(exclude_defaults=True) | self.options.model_dump(exclude_defaults=True)
        )

    def to_json(self) -> dict[str, Any]:
        suite, calls = self.suite, self.calls
        return suite.to_json() | {
            "reportPath": suite.project.show(self.report_path("optimized")),
            "artifactPath": suite.project.show(self.artifact_path),
            "optimizer": self.optimizer,
            "nodes": list(self.templates),
            "heldOut": [suite.cases.entries[position].id for position in sorted(self.held_out)],
            "maxCalls": self.max_calls,
            "maxCost": suite.options.max_cost,
            "calls": {
                "workflow": {"baseline": calls.baseline, "search": calls.search, "verification": calls.baseline},
                "judge": calls.judge,
                "optimizer": calls.optimizer,
            },
        }


def artifact_folder(project: Project) -> Path:
    return project.home / "optimizations"

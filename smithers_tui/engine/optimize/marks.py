"""What one run of one case is worth, and the score of many."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from smithers_tui.engine.suite.results import Row, Verdict

CASE_WEIGHT = 0.8
ASSERTION_WEIGHT = 0.2
NEARNESS_WEIGHT = 0.3


class Mark(NamedTuple):
    """A case that got a real verdict. `met` of `checks` assertions passed, apart from the judge's.

    `judge` is None if there is none, or it gave no verdict. `suspects` weighs each agent task's part in a failure.
    `calls` and `cost_usd` are what the case takes when nothing is reused. `misses` counts the paths that differ,
    plus the judge's shortfall.
    """

    row: Row
    met: int
    checks: int
    judge: bool | None
    suspects: Mapping[str, float]
    calls: int
    cost_usd: float
    tokens: int
    misses: float

    @property
    def passed(self) -> bool:
        return self.row.verdict == Verdict.PASS

    @property
    def assertions(self) -> tuple[int, int]:
        return self.met + bool(self.judge), self.checks + (self.judge is not None)

    @property
    def score(self) -> float:
        """For the search alone. Coming nearer counts, or a case with two faults could never be fixed one at a time."""
        met, checks = self.assertions
        return CASE_WEIGHT * self.passed + ASSERTION_WEIGHT * met / checks + NEARNESS_WEIGHT / (1 + self.misses)


Marks = dict[int, Mark]
"""By position in the case file. An inconclusive case has no mark."""


class Score(NamedTuple):
    passed: int
    total: int
    met: int
    checks: int

    @classmethod
    def of(cls, marks: Iterable[Mark]) -> "Score":
        counts = [(int(mark.passed), 1, *mark.assertions) for mark in marks]
        return cls(*(sum(column) for column in zip((0, 0, 0, 0), *counts, strict=True)))

    @property
    def pass_rate(self) -> float:
        return self.passed / self.total if self.total else 0.0

    @property
    def assertion_rate(self) -> float:
        return self.met / self.checks if self.checks else 0.0

    @property
    def value(self) -> float:
        return round(CASE_WEIGHT * self.pass_rate + ASSERTION_WEIGHT * self.assertion_rate, 12)


def paired(before: Marks, after: Marks, among: Iterable[int]) -> list[tuple[Mark, Mark]]:
    """The cases with a verdict on both sides. A judge that spoke on one side only counts on neither."""
    pairs = [(before[position], after[position]) for position in among if position in before and position in after]
    return [
        (old._replace(judge=None), new._replace(judge=None)) if None in (old.judge, new.judge) else (old, new)
        for old, new in pairs
    ]

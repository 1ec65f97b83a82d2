"""Verdicts, and the assertions that they rest on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from smithers_tui.engine.suite.differences import Difference
from smithers_tui.engine.workflow.records import NO_SPEND, Failure, Fault, Snapshot, Spend

JUDGE = "judge"
OUTPUT_ASSERTIONS = ("output", "outputContains")


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


class Assertion(NamedTuple):
    """One check of one run. `more` counts differences beyond those that are kept."""

    name: str
    passed: bool
    expected: Any = None
    actual: Any = None
    differences: tuple[Difference, ...] = ()
    more: int = 0

    def to_json(self) -> dict[str, Any]:
        data = {"name": self.name, "passed": self.passed, "expected": self.expected, "actual": self.actual}
        if self.differences:
            data["differences"] = [difference.to_json() for difference in self.differences]
        return data | ({"moreDifferences": self.more} if self.more else {})

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Assertion:
        differences = tuple(map(Difference.from_json, data.get("differences", ())))
        more = data.get("moreDifferences", 0)
        return cls(data["name"], data["passed"], data.get("expected"), data.get("actual"), differences, more)


class Judgement(NamedTuple):
    """The judge's assertion. With a `fault`, the judge gave no verdict, and the score of 0 says nothing.

    `question` is a digest of who was asked what; the same question needs no second call.
    """

    instructions: str
    threshold: float
    score: float
    reason: str
    model: str = ""
    fault: Fault | None = None
    raw: str | None = None
    called: bool = True
    usage: Spend = NO_SPEND
    question: str = ""

    @property
    def scored(self) -> bool:
        return self.called and self.fault is None

    @property
    def passed(self) -> bool:
        return self.scored and self.score >= self.threshold

    def to_json(self) -> dict[str, Any]:
        data = {
            "name": JUDGE,
            "description": f"LLM judge score >= {self.threshold:g}: {self.instructions}",
            "passed": self.passed,
            "score": self.score,
            "reason": self.reason,
            "instructions": self.instructions,
            "threshold": self.threshold,
            "model": self.model,
            "called": self.called,
            "usage": self.usage.to_json(),
            "question": self.question,
        }
        extra = {"fault": self.fault and self.fault.to_json(), "raw": self.raw}
        return data | {key: value for key, value in extra.items() if value is not None}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Judgement:
        fault = Fault.from_json(data["fault"]) if "fault" in data else None
        text = (data.get("reason", ""), data["model"], fault, data.get("raw"))
        usage = Spend.from_json(data["usage"])
        return cls(
            data["instructions"], data["threshold"], data["score"], *text, data["called"], usage, data["question"]
        )


class Grade(NamedTuple):
    """`why` is a few words for a list. Cases with the same `cause` went wrong in the same way."""

    verdict: Verdict
    assertions: tuple[Assertion, ...]
    judgement: Judgement | None = None
    fault: Fault | None = None
    why: str = ""
    cause: str = ""

    def to_json(self) -> dict[str, Any]:
        return {
            "assertions": [assertion.to_json() for assertion in self.assertions],
            "judgement": self.judgement and self.judgement.to_json(),
            "fault": self.fault and self.fault.to_json(),
            "verdict": self.verdict,
            "why": self.why,
            "cause": self.cause,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Grade:
        return cls(
            Verdict(data["verdict"]),
            tuple(map(Assertion.from_json, data["assertions"])),
            data["judgement"] and Judgement.from_json(data["judgement"]),
            data["fault"] and Fault.from_json(data["fault"]),
            data["why"],
            data["cause"],
        )


class Row(NamedTuple):
    """One case in one suite run, light enough to list by the hundred thousand.

    `verdict` is None until the case is graded. `origin` is the suite run whose workflow produced the result.
    A `carried` row was not selected this time: it is shown beside the others, and counts for nothing.
    """

    position: int
    case_id: str
    line: int
    tags: str
    digest: str
    run_digest: str
    meaning: str
    verdict: str | None = None
    why: str = ""
    cause: str = ""
    judge_score: float | None = None
    duration_ms: float = 0.0
    tokens: int = 0
    cost_usd: float | None = 0.0
    status: str | None = None
    passes: int = 0
    repeats: int = 0
    flaky: bool = False
    reused: bool = False
    carried: bool = False
    origin: int | None = None
    run_key: int | None = None
    grade_id: int | None = None

    @property
    def red(self) -> bool:
        return self.verdict is not None and self.verdict != Verdict.PASS


@dataclass(frozen=True)
class CaseResult:
    """Everything about one graded case."""

    case_id: str
    run_id: str
    status: str
    grade: Grade
    input: dict[str, Any]
    output: Snapshot
    error: Failure | None = None
    duration_ms: float = 0.0
    usage: Spend = NO_SPEND
    metadata: dict[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    passes: int = 0
    repeats: int = 1
    flaky: bool = False
    reused: bool = False
    log: str = ""
    meaning: str = ""

    @property
    def passed(self) -> bool:
        return self.grade.verdict == Verdict.PASS

    @property
    def inconclusive(self) -> bool:
        return self.grade.verdict == Verdict.INCONCLUSIVE


class Tally(NamedTuple):
    """`failed` counts real failures only; `total` includes cases with no verdict yet."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    inconclusive: int = 0

    @classmethod
    def of(cls, verdicts: Iterable[str | None]) -> Tally:
        counts = Counter(verdicts)
        return cls(counts.total(), counts[Verdict.PASS], counts[Verdict.FAIL], counts[Verdict.INCONCLUSIVE])

    def by_verdict(self) -> Counter[str | None]:
        return Counter(dict(zip(Verdict, self[1:], strict=True)))

    def plus(self, verdicts: Counter[str | None]) -> Tally:
        """With these verdicts for cases that had none."""
        return Tally(self.total, *(count + verdicts[verdict] for count, verdict in zip(self[1:], Verdict, strict=True)))

    @property
    def done(self) -> int:
        return self.passed + self.failed + self.inconclusive

    @property
    def verdict(self) -> Verdict:
        if self.failed:
            return Verdict.FAIL
        return Verdict.PASS if self.passed == self.total else Verdict.INCONCLUSIVE

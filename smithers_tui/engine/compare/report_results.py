"""One result of a report, ours or upstream's, as this engine would have recorded it. Its verdict always stands."""

import re
from sys import intern
from typing import Any

from smithers_tui.engine.jsontext import encodable
from smithers_tui.engine.suite.cases import meaning_digest, parse_case
from smithers_tui.engine.suite.differences import (
    Difference,
    contains_differences,
    output_differences,
    without_bookkeeping,
)
from smithers_tui.engine.suite.grading import MAX_DIFFERENCES, decide
from smithers_tui.engine.suite.matchers import misuses
from smithers_tui.engine.suite.privacy import OMITTED
from smithers_tui.engine.suite.results import OUTPUT_ASSERTIONS, Assertion, CaseResult, Grade, Judgement, Row, Verdict
from smithers_tui.engine.upstream.errors import failure_from
from smithers_tui.engine.upstream.rows import snapshot_from
from smithers_tui.engine.workflow.records import NO_SPEND, Fault, Outcome, Spend

Item = dict[str, Any]
_UPSTREAM_JUDGE = re.compile(r"LLM judge score >= ([\d.]+): (.*)", re.DOTALL)


def row_from(item: Item, position: int) -> Row:
    """All that it takes to count and compare the case. Its diffs, and so `why` and `cause`, are not worked out."""
    verdict, judgement, repeats = _verdict(item), _judgement(item), item.get("repeats") or {}
    usage = _usage(item).plus(judgement.usage) if judgement else _usage(item)
    given = {"input": item["input"]} if item.get("input") else {}
    return Row(
        *(position, encodable(item["caseId"]), 0, encodable("\n".join(item.get("tags", ()))), "", ""),
        meaning=encodable(item.get("caseDigest") or meaning_digest(given, parse_case(case_from(item)))),
        verdict=verdict.value,
        judge_score=judgement.score if judgement and judgement.scored else None,
        duration_ms=float(item["durationMs"]),
        tokens=usage.tokens,
        cost_usd=usage.cost_usd,
        status=intern(encodable(item["status"])),
        passes=repeats.get("passed", int(verdict == Verdict.PASS)),
        repeats=repeats.get("total", 1),
        flaky=bool(repeats.get("flaky")),
        reused=bool(item.get("reused")),
    )


def result_from(item: Item, row: Row) -> CaseResult:
    error, usage = failure_from(item.get("error")), _usage(item)
    output = snapshot_from(item.get("output", {}), item["runId"])
    outcome = Outcome(row.status or "", output, error, (), False, row.duration_ms, usage)
    return CaseResult(
        case_id=row.case_id,
        run_id=encodable(item["runId"]),
        status=outcome.status,
        grade=_grade(item, outcome),
        input=item.get("input", {}),
        output=output,
        error=error,
        duration_ms=row.duration_ms,
        usage=usage,
        metadata=item.get("metadata", {}),
        tags=tuple(item.get("tags", ())),
        passes=row.passes,
        repeats=row.repeats,
        flaky=row.flaky,
        reused=row.reused,
        meaning=row.meaning,
    )


def case_from(item: Item) -> dict[str, Any]:
    """The case, as far as its result shows it."""
    expected = {data["name"]: data.get("expected") for data in _checks(item) if data["name"] != "timeout"}
    judgement = _judgement(item)
    judge = judgement and {"instructions": judgement.instructions, "threshold": judgement.threshold}
    notes = {"metadata": item.get("metadata", {}), "tags": item.get("tags", [])}
    return {"id": item["caseId"], "input": item.get("input", {}), "expected": expected, "judge": judge, **notes}


def _verdict(item: Item) -> Verdict:
    return Verdict.INCONCLUSIVE if item.get("inconclusive") else Verdict.PASS if item["passed"] else Verdict.FAIL


def _usage(item: Item) -> Spend:
    return Spend.from_json(item["usage"]) if "usage" in item else NO_SPEND._replace(unpriced_calls=1)


def _checks(item: Item) -> list[dict[str, Any]]:
    return [data for data in item["assertions"] if not _as_judgement(data)]


def _judgement(item: Item) -> Judgement | None:
    return next(filter(None, map(_as_judgement, item["assertions"])), None)


def _as_judgement(data: dict[str, Any]) -> Judgement | None:
    if "question" in data:
        return Judgement.from_json(data)
    if "description" in data and (rubric := _UPSTREAM_JUDGE.fullmatch(data["description"])):
        return Judgement(rubric[2], float(rubric[1]), float(data.get("score", 0)), data.get("reason", ""))
    return None


def _grade(item: Item, outcome: Outcome) -> Grade:
    checks = (_assertion(Assertion.from_json(data), outcome, has_output="output" in item) for data in _checks(item))
    fault = Fault.from_json(item["fault"]) if "fault" in item else None
    if item.get("inconclusive") and not fault:
        fault = Fault("HARNESS_FAULT", outcome.error.text if outcome.error else "the report gives no cause")
    return decide(tuple(checks), _judgement(item), fault, outcome)._replace(verdict=_verdict(item))


def _assertion(assertion: Assertion, outcome: Outcome, *, has_output: bool) -> Assertion:
    """With the diffs that upstream lacks."""
    if assertion.name not in OUTPUT_ASSERTIONS:
        return assertion
    if assertion.passed or assertion.differences:
        return assertion._replace(actual=None)
    compare = output_differences if assertion.name == "output" else contains_differences
    # Upstream has no matchers, so what looks like one may be malformed.
    found = compare(assertion.expected, outcome.snapshot) if has_output and not any(misuses(assertion.expected)) else []
    if not found:
        note = "failed by the report's stricter rules" if has_output else "the report leaves the output out"
        found = [
            Difference((), assertion.expected, without_bookkeeping(outcome.snapshot) if has_output else OMITTED, note)
        ]
    kept = tuple(found[:MAX_DIFFERENCES])
    return assertion._replace(actual=None, differences=kept, more=len(found) - len(kept))

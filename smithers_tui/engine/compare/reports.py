"""Reads a report, ours or upstream's, into a store in memory, so that it can be shown and compared like any run."""

import json
import re
from pathlib import Path
from typing import Any

from smithers_tui.engine.compare.report_shape import shape_problem
from smithers_tui.engine.errors import HarnessFault, InvalidInput
from smithers_tui.engine.files import read_text
from smithers_tui.engine.jsontext import digest, dumps, encodable
from smithers_tui.engine.store import results, runs, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, State, SuiteRun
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
from smithers_tui.engine.suite.report import SCHEMA_VERSION
from smithers_tui.engine.suite.results import OUTPUT_ASSERTIONS, Assertion, Grade, Judgement, Row, Tally, Verdict
from smithers_tui.engine.upstream.errors import failure_from
from smithers_tui.engine.upstream.rows import snapshot_from
from smithers_tui.engine.workflow.info import TaskInfo, WorkflowInfo
from smithers_tui.engine.workflow.records import NO_SPEND, Fault, Outcome, RunRecord, Spend

_UPSTREAM_JUDGE = re.compile(r"LLM judge score >= ([\d.]+): (.*)", re.DOTALL)


def open_report(path: Path, root: Path) -> tuple[Store, SuiteRun]:
    """The caller closes the store."""
    report = read_report(path)
    store = Store(root, memory=True)
    try:
        with store.writing():
            return store, _import(store, report, path)
    except (LookupError, TypeError, ValueError, AttributeError, HarnessFault) as error:
        store.close()
        raise _refusal(
            path, f"it has no {error}" if isinstance(error, KeyError) else "its contents have the wrong shape"
        ) from None


def _refusal(path: Path, problem: str) -> InvalidInput:
    return InvalidInput(f"{path} is not a report of `smithers eval`: {problem}.")


def read_report(path: Path) -> dict[str, Any]:
    """A report file, or what `eval --format json` printed."""
    try:
        found = json.loads(read_text(path, str(path)))
    except (ValueError, RecursionError) as error:
        raise _refusal(path, f"it is not valid JSON ({error})") from None
    report = found.get("eval", found) if isinstance(found, dict) else None
    if not isinstance(report, dict):
        raise _refusal(path, "it is not a JSON object")
    if isinstance(version := report.get("schemaVersion"), int) and version > SCHEMA_VERSION:
        raise InvalidInput(f"{path} is from a newer smithers-tui. Upgrade to open it.")
    if problem := shape_problem(report):
        raise _refusal(path, problem)
    return report


def _import(store: Store, report: dict[str, Any], path: Path) -> SuiteRun:
    models, prompts = report.get("models", {}), report.get("prompts", {})
    tasks = [TaskInfo(node, node, 0, "", 0, models.get(node), prompts.get(node)) for node in {**models, **prompts}]
    info = WorkflowInfo("", tasks, bool(report.get("judge")), report.get("judge"), [], {}, {}, {}, "")
    found = report["results"]
    run = SuiteRun(
        suite=_text(report["suiteId"]),
        label=_text(report["runLabel"] or ""),
        kind=Kind.REPORT,
        workflow_path=_text(report["workflowPath"]),
        cases_path=_text(report["casesPath"]),
        report_path=_text(path),
        partial=bool(report.get("partial")),
        cause="",
        started_at_ms=int(report["startedAtMs"]),
        options_json=dumps({f"include_{side}": any(side in item for item in found) for side in ("input", "output")}),
        workflow_json=dumps(info.to_json()),
        git_commit=_text(report["gitCommit"]) if report.get("gitCommit") else None,
        tally=Tally.of(map(_verdict, found)),
        spending={purpose: Spend.from_json(spend) for purpose, spend in report.get("spending", {}).items()},
        state=State.FINISHED,
        finished_at_ms=int(report["finishedAtMs"]),
    )
    run = suite_runs.add_suite_run(store, run)
    results.put_rows(store, run.id, [_row(store, run, position, item) for position, item in enumerate(found)])
    return run


def _text(value: Any) -> str:
    return encodable(str(value))


def _verdict(item: dict[str, Any]) -> Verdict:
    return (
        Verdict.PASS if item["passed"] is True else Verdict.INCONCLUSIVE if item.get("inconclusive") else Verdict.FAIL
    )


def _row(store: Store, run: SuiteRun, position: int, item: dict[str, Any]) -> Row:
    usage = Spend.from_json(item["usage"]) if "usage" in item else NO_SPEND._replace(unpriced_calls=1)
    outcome = Outcome(
        _text(item["status"]),
        snapshot_from(item),
        failure_from(item.get("error")),
        (),
        False,
        float(item["durationMs"]),
        usage,
    )
    grade = _grade(item, outcome)
    case = _case(item, grade)
    source, judgement, repeats = dumps(case), grade.judgement, item.get("repeats", {})
    results.add_cases(store, [(digest(source), source)])
    key = runs.begin_run(store, _text(item["runId"]), run.workflow_path, run.id).key
    runs.end_run(store, key, RunRecord.of(outcome, dumps(case["input"])))
    given = {"input": case["input"]} if case["input"] else {}
    usage = usage.plus(judgement.usage) if judgement else usage
    return Row(
        *(position, _text(item["caseId"]), 0, _text("\n".join(case["tags"])), digest(source), ""),
        meaning=_text(item.get("caseDigest") or meaning_digest(given, parse_case(case))),
        verdict=grade.verdict.value,
        why=grade.why,
        cause=grade.cause,
        judge_score=judgement.score if judgement and judgement.scored else None,
        duration_ms=outcome.duration_ms,
        tokens=usage.tokens,
        cost_usd=usage.cost_usd,
        status=outcome.status,
        passes=int(repeats.get("passed", grade.verdict == Verdict.PASS)),
        repeats=int(repeats.get("total", 1)),
        flaky=bool(repeats.get("flaky")),
        reused=bool(item.get("reused")),
        origin=run.id,
        run_key=key,
        grade_id=results.add_grade(store, run.id, position, key, dumps(grade.to_json())),
    )


def _grade(item: dict[str, Any], outcome: Outcome) -> Grade:
    """The report's own verdict stands; only the diffs that upstream lacks are worked out here."""
    assertions, judgement = [], None
    for data in item["assertions"]:
        if "question" in data:
            judgement = Judgement.from_json(data)
        elif rubric := _UPSTREAM_JUDGE.fullmatch(data.get("description", "")):
            judgement = Judgement(rubric[2], float(rubric[1]), float(data.get("score", 0)), str(data.get("reason", "")))
        else:
            assertions.append(_assertion(Assertion.from_json(data), outcome, has_output="output" in item))
    fault = Fault.from_json(item["fault"]) if "fault" in item else None
    if item.get("inconclusive") and not fault:
        fault = Fault("HARNESS_FAULT", outcome.error.text if outcome.error else "the report gives no cause")
    return decide(tuple(assertions), judgement, fault, outcome)._replace(verdict=_verdict(item))


def _assertion(assertion: Assertion, outcome: Outcome, *, has_output: bool) -> Assertion:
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


def _case(item: dict[str, Any], grade: Grade) -> dict[str, Any]:
    """The case, as far as its result shows it."""
    expected = {a.name: a.expected for a in grade.assertions if a.name != "timeout"}
    judge = grade.judgement and {"instructions": grade.judgement.instructions, "threshold": grade.judgement.threshold}
    notes = {"metadata": item.get("metadata", {}), "tags": item.get("tags", [])}
    return {"id": item["caseId"], "input": item.get("input", {}), "expected": expected, "judge": judge, **notes}

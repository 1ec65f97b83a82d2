"""`--no-include-output` and `--no-include-input`: a result with that text kept out of every field.

Errors, judge reasons and logs can quote either side, so they go when either does.
"""

from dataclasses import replace
from typing import Any

from smithers_tui.engine.jsontext import strings_in
from smithers_tui.engine.suite.matching import MISSING
from smithers_tui.engine.suite.results import OUTPUT_ASSERTIONS, Assertion, CaseResult
from smithers_tui.engine.workflow.records import Failure, Fault

OMITTED = "[omitted]"
SHORTEST_ECHO = 4


def withheld(result: CaseResult, *, include_output: bool, include_input: bool) -> CaseResult:
    if include_output and include_input:
        return result
    echoes = (
        [] if include_input else sorted({s for s in strings_in(result.input) if len(s) >= SHORTEST_ECHO}, key=len)[::-1]
    )
    grade, judgement = result.grade, result.grade.judgement
    if judgement:
        reason = judgement.reason if not judgement.called else OMITTED
        judgement = judgement._replace(reason=reason, raw=None, fault=_fault(judgement.fault))
    assertions = tuple(_assertion(assertion, include_output, echoes) for assertion in grade.assertions)
    return replace(
        result,
        grade=grade._replace(assertions=assertions, judgement=judgement, fault=_fault(grade.fault), why="", cause=""),
        input=result.input if include_input else {},
        output=_scrub(result.output, echoes) if include_output else {},
        error=result.error and Failure(result.error.code, OMITTED, node=result.error.node),
        log="",
    )


def _fault(fault: Fault | None) -> Fault | None:
    return fault and fault._replace(message=OMITTED)


def _assertion(assertion: Assertion, include_output: bool, echoes: list[str]) -> Assertion:
    if assertion.name == "errorContains":
        return assertion._replace(expected=OMITTED, actual=assertion.actual and OMITTED)
    if assertion.name not in OUTPUT_ASSERTIONS:
        return assertion
    if include_output:
        differences = (
            d._replace(
                path=tuple(_scrub(list(d.path), echoes)),
                expected=_scrub(d.expected, echoes),
                actual=_scrub(d.actual, echoes),
            )
            for d in assertion.differences
        )
        return assertion._replace(expected=_scrub(assertion.expected, echoes), differences=tuple(differences))
    # What a passing case expects is its output; and the last step of an unexpected path is the output's own key.
    paths = (d.path[:-1] if d.expected is MISSING else d.path for d in assertion.differences)
    kept = (
        d._replace(path=path, expected=OMITTED, actual=OMITTED)
        for d, path in zip(assertion.differences, paths, strict=True)
    )
    return assertion._replace(expected=OMITTED, differences=tuple(kept))


def _scrub(value: Any, echoes: list[str]) -> Any:
    if isinstance(value, str):
        for echo in echoes:
            value = value.replace(echo, OMITTED)
    elif isinstance(value, dict) and echoes:
        return {_scrub(key, echoes): _scrub(item, echoes) for key, item in value.items()}
    elif isinstance(value, list) and echoes:
        return [_scrub(item, echoes) for item in value]
    return value

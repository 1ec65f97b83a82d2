"""From a run's outcome to a verdict. A verdict must never be wrong: in doubt, it is inconclusive."""

import re
from typing import Any

from smithers_tui.engine.errors import HarnessFault
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.secrets import masked
from smithers_tui.engine.suite.cases import Case
from smithers_tui.engine.suite.differences import (
    Difference,
    contains_differences,
    output_differences,
    path_text,
    unequal,
)
from smithers_tui.engine.suite.matching import MISSING
from smithers_tui.engine.suite.results import Assertion, Grade, Judgement, Verdict
from smithers_tui.engine.workflow.records import Fault, Outcome

MAX_DIFFERENCES = 100
MAX_SUMMARY = 120


def check(case: Case, outcome: Outcome) -> Grade:
    """The grade before the judge has spoken."""
    expected, faults, undecided = case.expected, list(outcome.faults), []
    assertions = [Assertion("status", outcome.status == expected.status, expected.status, outcome.status)]
    for name, field, compare in (
        ("output", "output", output_differences),
        ("outputContains", "output_contains", contains_differences),
    ):
        if expected.has(field):
            wanted = getattr(expected, field)
            try:
                assertions.append(_from_differences(name, wanted, compare(wanted, outcome.snapshot)))
            except HarnessFault as error:
                assertions.append(Assertion(name, False, wanted))
                undecided.append(Fault(error.code, str(error), error.remedy))
    if (needle := expected.error_contains) is not None:
        texts = [link.text for link in outcome.error.chain()] if outcome.error else []
        texts += [f"{fault.code}: {fault.message}" for fault in outcome.faults if outcome.error]
        found = any(needle in text for text in texts)
        assertions.append(Assertion("errorContains", found, needle, outcome.error and outcome.error.text))
        if found:
            faults = [fault for fault in faults if not _names(needle, fault)]
    if expected.attempts is not None:
        made = {node: outcome.attempts.get(node, 0) for node in expected.attempts}
        differences = tuple(unequal(expected.attempts, made, ("attempts",)))
        assertions.append(Assertion("attempts", not differences, expected.attempts, made, differences))
    if outcome.timed_out and assertions[0].passed:
        assertions.append(Assertion("timeout", False, "an end in time", outcome.error and outcome.error.message))
    return decide(tuple(assertions), None, next(iter(faults + undecided), None), outcome)


def needs_judge(case: Case, grade: Grade, outcome: Outcome) -> bool:
    return case.judge is not None and grade.assertions[0].passed and grade.fault is None and not outcome.timed_out


def with_judgement(case: Case, grade: Grade, outcome: Outcome, judgement: Judgement | None) -> Grade:
    """The final grade. `judgement` is None when the judge was not needed."""
    if case.judge is None:
        return grade
    if judgement is None:
        why = "the run met a harness fault" if grade.fault else "the run missed its expected status"
        judgement = Judgement(case.judge.instructions, case.judge.threshold, 0, f"Not judged: {why}.", called=False)
    return decide(grade.assertions, judgement, grade.fault, outcome)


def _from_differences(name: str, expected: Any, differences: list[Difference]) -> Assertion:
    kept = tuple(differences[:MAX_DIFFERENCES])
    return Assertion(name, not differences, expected, None, kept, len(differences) - len(kept))


def _names(needle: str, fault: Fault) -> bool:
    """Whether `errorContains` names this very fault. Words that merely occur in a provider's message do not."""
    if fault.code == "HARNESS_FAULT" and needle in fault.message:
        return True
    return fault.code in re.sub(r"\W+", "_", needle).upper() or (bool(fault.type) and fault.type in needle)


def decide(
    assertions: tuple[Assertion, ...], judgement: Judgement | None, fault: Fault | None, outcome: Outcome
) -> Grade:
    failed = next((assertion for assertion in assertions if not assertion.passed), None)
    if fault is None and failed is None and judgement:
        fault = judgement.fault
    if fault:
        words = fault.code.replace("_", " ").lower()
        if judgement and fault is judgement.fault:
            words = f"judge: {words.removeprefix('judge ')}"
        why, cause = (
            (fault.message or words, f"{words}: {fault.message}") if fault.code == "HARNESS_FAULT" else (words, words)
        )
        return Grade(Verdict.INCONCLUSIVE, assertions, judgement, fault, _short(why), _short(cause))
    if failed:
        why, cause = _explain(failed, outcome)
        return Grade(Verdict.FAIL, assertions, judgement, None, _short(why), _short(cause))
    if judgement and not judgement.passed:
        why = f"judge below {judgement.threshold:.2f}"
        return Grade(Verdict.FAIL, assertions, judgement, None, why, _short(f"judge: {judgement.instructions}"))
    return Grade(Verdict.PASS, assertions, judgement)


def _explain(failed: Assertion, outcome: Outcome) -> tuple[str, str]:
    if failed.differences:
        first = failed.differences[0]
        where = path_text(tuple(step for step in first.path if not isinstance(step, int)))
        if first.actual is MISSING or (first.actual == [] and len(first.path) == 1):
            return (f"{where} is missing",) * 2
        if first.expected is MISSING:
            return (f"{where} is not expected",) * 2
        return (f"{where} is {dumps(first.actual)}",) * 2
    if outcome.error:
        text = f"{outcome.error.node}: {outcome.error.text}" if outcome.error.node else outcome.error.text
        return text, re.sub(r"\d+", "#", masked(text))
    return (f"{outcome.status}, not {failed.expected}" if failed.name == "status" else f"{failed.name} failed",) * 2


def _short(text: str) -> str:
    line = " ".join(masked(text)[: MAX_SUMMARY * 4].split())
    return line if len(line) <= MAX_SUMMARY else f"{line[: MAX_SUMMARY - 1]}…"

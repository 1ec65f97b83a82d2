"""Why a case is red or green."""

from smithers_tui.engine.suite.differences import count_paths
from smithers_tui.engine.suite.results import OUTPUT_ASSERTIONS, Assertion, CaseResult, Judgement, Tally, Verdict
from smithers_tui.engine.workflow.records import Failure, Fault
from smithers_tui.text.diffs import difference_lines
from smithers_tui.text.lines import BLANK, Line, Role, Span, block, line
from smithers_tui.text.units import plural
from smithers_tui.text.values import brief

WORDS: dict[str | None, Span] = {
    Verdict.PASS: ("PASS", "pass"),
    Verdict.FAIL: ("FAIL", "fail"),
    Verdict.INCONCLUSIVE: ("INCON", "incon"),
    None: ("–", "dim"),
}
INDENT = 6


def badge(verdict: str | None) -> Span:
    word, role = WORDS[verdict]
    return word.ljust(INDENT), role


def _mark(passed: bool) -> list[Span]:
    return [badge(Verdict.PASS if passed else Verdict.FAIL)]


def tally_spans(tally: Tally, *, short: bool = False) -> list[Span]:
    counts: list[tuple[int, str, Role]] = [
        (tally.passed, "pass", "pass"),
        (tally.failed, "fail", "fail"),
        (tally.inconclusive, "incon" if short else "inconclusive", "incon"),
    ]
    return [
        (f"{number:,} {word}  ", role if number else "dim")
        for number, word, role in counts
        if number or role != "incon"
    ]


def headline(result: CaseResult) -> str:
    grade = result.grade
    checks = [assertion.passed for assertion in grade.assertions]
    checks += [grade.judgement.passed] if grade.judgement and grade.judgement.called else []
    if result.inconclusive:
        text = "no verdict: a fault kept it from being graded"
    elif result.passed:
        text = f"{plural(len(checks), 'assertion')} passed"
    else:
        text = f"{checks.count(False)} of {plural(len(checks), 'assertion')} failed"
    if result.repeats > 1:
        text += f"; {'FLAKY, ' * result.flaky}{result.passes} of {result.repeats} repeats passed"
    return text


def result_lines(result: CaseResult, *, only_red: bool = False, passing_last: bool = False) -> list[Line]:
    """Assertions first and the judge second. A fault stands in place of diffs that would only mislead."""
    grade, judgement = result.grade, result.grade.judgement
    if grade.fault and not (judgement and judgement.fault):
        return fault_lines(grade.fault)
    shown = [assertion for assertion in grade.assertions if not (only_red and assertion.passed)]
    parts = [_assertion_lines(assertion, result) for assertion in shown]
    if judgement and not (only_red and (judgement.passed or not judgement.called)):
        parts.append(_judge_lines(judgement))
    if passing_last:
        parts.sort(key=lambda part: part[0].lead[-1][1] not in ("fail", "incon"))
    lines: list[Line] = []
    for index, part in enumerate(parts):
        apart = not only_red and index > 0 and max(len(part), len(parts[index - 1])) > 1
        lines += [BLANK] * apart + part
    return lines


def fault_lines(fault: Fault) -> list[Line]:
    where: list[Span] = [(f"  in {fault.node}", "dim")] if fault.node else []
    lines = [line((fault.code, "bold"), *where, lead=[("FAULT ", "incon")]), *block(fault.message, indent=INDENT)]
    return [*lines, line(fault.remedy, indent=INDENT, lead=[("→ ", "accent")])] if fault.remedy else lines


def error_lines(error: Failure, indent: int) -> list[Line]:
    lines = []
    for depth, link in enumerate(error.chain()):
        where = f"{link.node}: " if link.node else ""
        lines += block(
            f"caused by {link.text}" if depth else f"{where}{link.text}", "dim" if depth else "", indent=indent
        )
    trace = next((link.trace for link in error.chain() if link.trace), "")
    return lines + (block(trace, "dim", indent=indent + 2) if trace else [])


def _assertion_lines(assertion: Assertion, result: CaseResult) -> list[Line]:
    name, mark = assertion.name, _mark(assertion.passed)
    if assertion.passed:
        return [line(name if name in OUTPUT_ASSERTIONS else f"{name} = {_word(assertion)}", lead=mark)]
    if assertion.differences:
        lines = [line((name, "bold"), ("   - expected  + actual", "dim"), lead=mark)]
        lines += difference_lines(assertion.differences, INDENT)
        matched = count_paths(assertion.expected) - sum(count_paths(d.expected) for d in assertion.differences)
        if assertion.more:
            lines.append(line((f"and {plural(assertion.more, 'more difference')}", "dim"), indent=INDENT))
        elif name == "outputContains" and matched > 0:
            verb = "matches" if matched == 1 else "match"
            lines.append(line((f"{plural(matched, 'other expected path')} {verb}", "dim"), indent=INDENT))
        return lines
    if name == "errorContains":
        lines = [
            line((name, "bold"), f" {_word(assertion)}", "" if result.error else ", but there was no error", lead=mark)
        ]
    else:
        actual = assertion.actual if isinstance(assertion.actual, str) else brief(assertion.actual)
        lines = [line((name, "bold"), f" is {actual}, expected {_word(assertion)}", lead=mark)]
    first_red = next(item for item in result.grade.assertions if not item.passed and not item.differences)
    return lines + (error_lines(result.error, INDENT) if result.error and assertion is first_red else [])


def _word(assertion: Assertion) -> str:
    return str(assertion.expected) if assertion.name in ("status", "timeout") else brief(assertion.expected)


def _judge_lines(judgement: Judgement) -> list[Line]:
    if not judgement.called:
        return [line("judge  ", (judgement.reason, "dim"), lead=[("SKIP  ", "dim")])]
    model: Span = (f"   {judgement.model}", "dim")
    if judgement.fault:
        lines = [line(("judge", "bold"), " gave no verdict", model, lead=[badge(Verdict.INCONCLUSIVE)])]
        lines += fault_lines(judgement.fault)[1:]
        return lines + (
            [line(brief(judgement.raw), indent=INDENT, lead=[("Reply   ", "dim")])] if judgement.raw else []
        )
    score = f" {_score(judgement.score)}, needs {_score(judgement.threshold)}"
    lines = [line(("judge", "" if judgement.passed else "bold"), score, model, lead=_mark(judgement.passed))]
    for name, text in (("Rubric  ", judgement.instructions), ("Reason  ", judgement.reason or "(none given)")):
        for index, item in enumerate(block(text)):
            lines.append(line(*item.spans, indent=INDENT, lead=[(" " * len(name) if index else name, "dim")]))
    return lines


def _score(value: float) -> str:
    """Never rounded to look equal to its threshold."""
    return f"{value:.2f}" if round(value, 2) == value else f"{value:g}"

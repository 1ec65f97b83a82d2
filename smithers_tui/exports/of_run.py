"""A suite run as a sheet. Every case comes through `shareable_results`, so withheld text cannot get in."""

from collections import Counter
from collections.abc import Iterator

from smithers_tui.engine.compare.gate import Gate
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.report import shareable_results
from smithers_tui.engine.suite.results import CaseResult, Verdict
from smithers_tui.exports.sheet import Item, Sheet, Standing
from smithers_tui.text.comparisons import gate_lines
from smithers_tui.text.lines import BLANK, Line, Span, field
from smithers_tui.text.plans import note_lines
from smithers_tui.text.results import WORDS, headline, result_lines
from smithers_tui.text.units import duration, pass_rate, spent
from smithers_tui.text.values import outline, snapshot_outline

_STANDINGS = {Verdict.PASS: Standing.PASSED, Verdict.FAIL: Standing.FAILED, Verdict.INCONCLUSIVE: Standing.INCONCLUSIVE}
# In the order of a gate's lists.
_GATED: tuple[tuple[Standing, Span], ...] = (
    (Standing.FAILED, ("REGRESSED", "fail")),
    (Standing.FAILED, ("NEW FAILING", "fail")),
    (Standing.EXCUSED, ("FLAKY", "minus")),
    (Standing.INCONCLUSIVE, WORDS[Verdict.INCONCLUSIVE]),
    (Standing.EXCUSED, ("KNOWN FAILING", "minus")),
)


def run_sheet(store: Store, run: SuiteRun, gate: Gate | None = None) -> Sheet:
    """With a baseline's `gate`, a red case counts as the exit code counts it."""
    tally = run.tally
    gated = {case: state for state, cases in zip(_GATED, gate, strict=True) for case in cases} if gate else {}
    counts = Counter(standing for standing, _ in gated.values())
    counts[Standing.PASSED] = tally.passed
    if gate is None:
        counts.update({Standing.FAILED: tally.failed, Standing.INCONCLUSIVE: tally.inconclusive})

    def items() -> Iterator[Item]:
        for wanted in (standing for standing in Standing if counts[standing]):
            for result in shareable_results(store, run, red_only=wanted != Standing.PASSED):
                verdict = result.grade.verdict
                standing, word = gated.get(result.case_id, (_STANDINGS[verdict], WORDS[verdict]))
                if standing == wanted:
                    yield case_item(result, standing, word)

    return Sheet(
        suite=run.suite,
        subtitle=run.label,
        cases_path=run.cases_path,
        word=verdict_word((gate or tally).verdict),
        figures=[
            (tally.passed, ("passed", "pass")),
            (tally.failed, ("failed", "fail")),
            (tally.inconclusive, ("inconclusive", "incon")),
        ],
        facts=[*_facts(run), *note_lines(run.workflow), *([BLANK, *gate_lines(gate)] if gate else ())],
        counts=counts,
        news=counts.total() - tally.passed,
        started_at_ms=run.started_at_ms,
        duration_ms=run.duration_ms,
        items=items,
    )


def verdict_word(verdict: Verdict) -> Span:
    return verdict.upper(), WORDS[verdict][1]


def case_item(result: CaseResult, standing: Standing, word: Span) -> Item:
    def more() -> list[tuple[str, list[Line]]]:
        sections = [("Input", outline(result.input))] if result.input else []
        return [*sections, ("Output", snapshot_outline(result.output))] if result.output else sections

    why = headline(result) if result.passed or result.repeats > 1 else result.grade.why or headline(result)
    lines = result_lines(result, only_red=not result.passed)
    return Item(result.case_id, standing, word, why, lines, result.duration_ms, more)


def _facts(run: SuiteRun) -> list[Line]:
    facts = {
        "Result": pass_rate(run.tally),
        "Workflow": run.workflow_path,
        "Cases": run.cases_path + " (some of them)" * run.partial,
        "Agent": ", ".join(run.workflow.models),
        "Judge": run.workflow.judge,
        "Spent": f"{duration(run.duration_ms)}, {spent(run.spend)}",
        "Commit": run.git_commit,
    }
    return [field(name, value) for name, value in facts.items() if value]

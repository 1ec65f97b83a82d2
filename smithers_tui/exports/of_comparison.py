"""A comparison as a sheet. What either run keeps out of its report is kept out for both."""

from collections import Counter
from collections.abc import Iterator

from smithers_tui.engine.compare.comparison import Change, Comparison, Pair
from smithers_tui.engine.suite.privacy import withheld
from smithers_tui.engine.suite.results import CaseResult, Verdict
from smithers_tui.exports.of_run import case_item
from smithers_tui.exports.sheet import Item, Sheet, Standing
from smithers_tui.text.comparisons import ROLES, between_lines, divergence_lines, pair_spans, score_spans
from smithers_tui.text.lines import BLANK, Line, Span, field, line

_WORDS: dict[Verdict, Span] = {
    Verdict.FAIL: ("REGRESSED", "fail"),
    Verdict.INCONCLUSIVE: ("INCONCLUSIVE", "incon"),
    Verdict.PASS: ("NO REGRESSION", "pass"),
}


def standing_of(pair: Pair) -> Standing:
    """A pass that has lost its verdict may hide a regression."""
    if pair.change == Change.REGRESSED:
        return Standing.FAILED
    if pair.new and pair.new.verdict == Verdict.PASS:
        return Standing.PASSED
    lost = pair.old and pair.new and pair.old.verdict == Verdict.PASS
    return Standing.INCONCLUSIVE if lost and pair.change in (Change.NO_VERDICT, Change.REJUDGED) else Standing.EXCUSED


def verdict_of(comparison: Comparison) -> Verdict:
    """With no comparable case, nothing was tested."""
    standings = set(map(standing_of, comparison.pairs))
    if Standing.FAILED in standings:
        return Verdict.FAIL
    return Verdict.INCONCLUSIVE if Standing.INCONCLUSIVE in standings or not comparison.comparable else Verdict.PASS


def shareable_pair(comparison: Comparison, pair: Pair) -> tuple[CaseResult | None, CaseResult | None]:
    sides = (comparison.old, comparison.new)
    include = {
        name: all(side.run.options.get(name, True) for side in sides) for name in ("include_output", "include_input")
    }
    old, new = comparison.old.result(pair.old), comparison.new.result(pair.new)
    return old and withheld(old, **include), new and withheld(new, **include)


def change_lines(old: CaseResult | None, new: CaseResult | None, **limit: int) -> list[Line]:
    return divergence_lines(old, new, **limit) if old and new and (old.output or new.output) else []


def comparison_sheet(comparison: Comparison) -> Sheet:
    run, order = comparison.new.run, list(Standing)

    def items() -> Iterator[Item]:
        for pair in sorted(comparison.pairs, key=lambda pair: order.index(standing_of(pair))):
            yield _item(comparison, pair)

    return Sheet(
        suite=run.suite,
        subtitle=f"{comparison.old.name} → {comparison.new.name}",
        cases_path=run.cases_path,
        word=_WORDS[verdict_of(comparison)],
        figures=[
            (comparison.counts[change], (change.value, ROLES.get(change, "accent")))
            for change in Change
            if comparison.counts[change] or change in (Change.REGRESSED, Change.FIXED)
        ],
        facts=[field("Passing", *score_spans(comparison)), *between_lines(comparison)],
        counts=Counter(map(standing_of, comparison.pairs)),
        news=len(comparison.pairs) - comparison.counts[Change.UNCHANGED],
        started_at_ms=run.started_at_ms,
        duration_ms=run.duration_ms,
        items=items,
    )


def _item(comparison: Comparison, pair: Pair) -> Item:
    word: Span = (pair.change.upper(), ROLES.get(pair.change, "accent"))
    move = line(*pair_spans(pair)).plain
    bare = Item(pair.case_id, standing_of(pair), word, move, [], pair.new.duration_ms if pair.new else 0)
    if pair.change == Change.UNCHANGED:
        return bare
    old, new = shareable_pair(comparison, pair)
    if new is None:
        return bare
    item = case_item(new, bare.standing, word)
    changes = [] if new.inconclusive or (old and old.inconclusive) else change_lines(old, new)
    title = line(("Between the runs", "bold"), (f"   - {comparison.old.name}  + {comparison.new.name}", "dim"))
    lines = [*item.lines, BLANK, title, *changes] if changes else item.lines
    return item._replace(why=move if new.passed else f"{move}: {item.why}", lines=lines)

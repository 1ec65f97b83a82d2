"""What `smithers compare` prints."""

from itertools import islice

from smithers_tui.cli import output
from smithers_tui.engine.compare.comparison import Change, Comparison, find_side
from smithers_tui.engine.project import Project
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.results import Verdict
from smithers_tui.engine.suite.slugs import slug
from smithers_tui.text.comparisons import between_lines, change_span, divergence_lines, pair_spans, score_spans
from smithers_tui.text.exit_codes import Exit
from smithers_tui.text.lines import BLANK, Line, indented, line

MAX_SHOWN = 100


def compare(old: str, new: str, suite: str | None, style: str, *, fail_on_regression: bool) -> Exit:
    with Store(Project.find().root, create=False) as store:
        suite = suite and slug(suite, 32)
        comparison = Comparison(find_side(store, old, suite), find_side(store, new, suite))
        if style == "text":
            output.show(comparison_lines(comparison))
        else:
            output.document({"comparison": comparison.to_json()})
        if fail_on_regression and comparison.counts[Change.REGRESSED]:
            return Exit.FAILED
        hidden = any(
            pair.old and pair.new and pair.old.verdict == Verdict.PASS and pair.new.verdict != Verdict.PASS
            for pair in comparison.pairs
            if pair.change in (Change.NO_VERDICT, Change.REJUDGED)
        )
        return Exit.INCONCLUSIVE if fail_on_regression and hidden else Exit.OK


def comparison_lines(comparison: Comparison) -> list[Line]:
    lines: list[Line] = []
    pairs = (pair for pair in comparison.pairs if pair.change != Change.UNCHANGED)
    for pair in islice(pairs, MAX_SHOWN):
        lines.append(line((pair.case_id, "bold"), "  ", *pair_spans(pair), lead=[change_span(pair.change)]))
        if pair.change == Change.REGRESSED:
            old, new = comparison.old.result(pair.old), comparison.new.result(pair.new)
            if old and new:
                shared = all(side.run.options.get("include_output", True) for side in (comparison.old, comparison.new))
                lines += indented(divergence_lines(old, new, limit=5), 12) if shared else []
    if next(pairs, None):
        lines.append(line(("More are in --format json and in the TUI.", "dim")))
    title = f"{comparison.new.run.suite}  {comparison.old.name} → {comparison.new.name}  "
    return [*lines, *[BLANK] * bool(lines), line((title, "bold"), *score_spans(comparison)), *between_lines(comparison)]

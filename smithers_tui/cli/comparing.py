"""What `smithers compare` prints."""

from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from smithers_tui.cli import output
from smithers_tui.engine.compare.comparison import Change, Comparison, Side, find_side, is_report
from smithers_tui.engine.compare.reports import Report
from smithers_tui.engine.project import Project
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.slugs import slug
from smithers_tui.exports.files import check_exports, write_exports
from smithers_tui.exports.of_comparison import change_lines, comparison_sheet, shareable_pair, verdict_of
from smithers_tui.text.comparisons import between_lines, change_span, pair_spans, score_spans
from smithers_tui.text.exit_codes import Exit, for_verdict
from smithers_tui.text.lines import BLANK, Line, indented, line

MAX_SHOWN = 100


def compare(
    old: str, new: str, suite: str | None, style: str, flags: dict[str, Any], *, fail_on_regression: bool
) -> Exit:
    exports = check_exports(flags, [Path(old), Path(new)])
    with Store(Project.find().root, create=False) as store, ExitStack() as reports:
        suite = suite and slug(suite, 32)

        def side(name: str) -> Side | Report:
            return reports.enter_context(Report(Path(name))) if is_report(name) else find_side(store, name, suite)

        comparison = Comparison(side(old), side(new))
        if exports:
            write_exports(comparison_sheet(comparison), exports)
        if style == "text":
            output.show(comparison_lines(comparison))
        else:
            output.document({"comparison": comparison.to_json()})
        return for_verdict(verdict_of(comparison)) if fail_on_regression else Exit.OK


def comparison_lines(comparison: Comparison) -> list[Line]:
    lines: list[Line] = []
    pairs = (pair for pair in comparison.pairs if pair.change != Change.UNCHANGED)
    for pair in islice(pairs, MAX_SHOWN):
        lines.append(line((pair.case_id, "bold"), "  ", *pair_spans(pair), lead=[change_span(pair.change)]))
        if pair.change == Change.REGRESSED:
            lines += indented(change_lines(*shareable_pair(comparison, pair), limit=5), 12)
    if next(pairs, None):
        lines.append(line(("More are in --format json and in the TUI.", "dim")))
    title = f"{comparison.new.run.suite}  {comparison.old.name} → {comparison.new.name}  "
    return [*lines, *[BLANK] * bool(lines), line((title, "bold"), *score_spans(comparison)), *between_lines(comparison)]

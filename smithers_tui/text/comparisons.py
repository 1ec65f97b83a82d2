"""Two runs, in words."""

from smithers_tui.engine.compare.comparison import Change, Comparison, Pair, output_changes
from smithers_tui.engine.compare.gate import Gate
from smithers_tui.engine.suite.results import CaseResult
from smithers_tui.text.diffs import difference_lines
from smithers_tui.text.lines import Line, Role, Span, field, line
from smithers_tui.text.results import WORDS, badge
from smithers_tui.text.units import count, duration, money

ROLES: dict[Change, Role] = {
    Change.REGRESSED: "fail",
    Change.FIXED: "pass",
    Change.STILL_RED: "minus",
    Change.NO_VERDICT: "incon",
    Change.UNCHANGED: "dim",
}
MAX_DIFFERENCES = 60


def change_span(change: Change) -> Span:
    return change.upper().ljust(12), ROLES.get(change, "accent")


def pair_spans(pair: Pair) -> list[Span]:
    old, new = (WORDS[row.verdict if row else None] for row in (pair.old, pair.new))
    return [old, (" → ", "dim"), new]


def score_spans(comparison: Comparison) -> list[Span]:
    counts, (old, new) = comparison.counts, comparison.totals
    spans: list[Span] = [(f"{old.passed:,} → {new.passed:,} pass", "bold"), (f" of {comparison.comparable:,}  ", "dim")]
    spans += [(f"{counts[c]:,} {c}  ", ROLES[c] if counts[c] else "dim") for c in (Change.REGRESSED, Change.FIXED)]
    apart = len(comparison.pairs) - comparison.comparable
    return [*spans, (f"{apart:,} not comparable", "dim")] if apart else spans


def between_lines(comparison: Comparison) -> list[Line]:
    old, new = comparison.totals
    lines = [
        field("Changed", "; ".join(comparison.differences) or ("nothing that both runs recorded", "dim")),
        field("Verdict", comparison.conclusion),
        field("Time", f"{duration(old.duration_ms)} → {duration(new.duration_ms)}", ("  summed over cases", "dim")),
    ]
    if old.tokens or new.tokens:
        cost = "" if None in (old.cost_usd, new.cost_usd) else f", {money(old.cost_usd)} → {money(new.cost_usd)}"
        lines.append(field("Tokens", f"{count(old.tokens)} → {count(new.tokens)}{cost}"))
    return lines


def divergence_lines(old: CaseResult, new: CaseResult, limit: int = MAX_DIFFERENCES) -> list[Line]:
    changes = output_changes(old, new)
    if not changes:
        return [line(("The outputs are the same.", "dim"))]
    more = [line((f"and {len(changes) - limit:,} more", "dim"))] if len(changes) > limit else []
    return [first_divergence(changes[0].path[0]), *difference_lines(changes[:limit]), *more]


def first_divergence(name: str | int) -> Line:
    return line(("First diverged at ", "dim"), (str(name), "bold"))


def names(cases: list[str], most: int = 12) -> str:
    return ", ".join(cases[:most]) + f" and {len(cases) - most:,} more" * (len(cases) > most)


def gate_lines(gate: Gate) -> list[Line]:
    titles = ("Regressed", "New failing", "Flaky", "Inconclusive", "Known failing")
    lines = [field(title, names(cases), width=15) for title, cases in zip(titles, gate, strict=True) if cases]
    said = {
        "pass": "nothing is worse than in the baseline",
        "fail": "worse than the baseline, confirmed by a second run",
        "inconclusive": "no confirmed regression, but some cases have no verdict",
    }
    return [*lines, line(said[gate.verdict], lead=[badge(gate.verdict)])]

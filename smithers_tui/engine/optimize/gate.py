"""Decides whether patches are kept, from two runs of the whole suite."""

from collections import Counter
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from smithers_tui.engine.optimize.artifact import Change, Evidence, Figures, HeldOut, Improvement, Outcome
from smithers_tui.engine.optimize.holdout import HeldOutCases
from smithers_tui.engine.optimize.marks import Mark, Marks, Score, paired
from smithers_tui.engine.stats import sign_test
from smithers_tui.engine.suite.results import Row

SIGNIFICANCE = 0.05
IDS_NAMED = 5
Pairs = list[tuple[Mark, Mark]]
Cite = Callable[[Row], Evidence]


def decide(
    before: Marks,
    after: Marks,
    rows: Mapping[int, Row],
    held_out: HeldOutCases,
    min_improvement: float,
    cite: Cite,
    *,
    unseen: bool,
) -> dict[str, Any]:
    """The artifact's verdict and figures. `rows` are those of the patched run, with its inconclusive cases."""
    pairs = paired(before, after, sorted(before))
    baseline, optimized = _figures(pairs)
    gain = round(optimized.score - baseline.score, 12)
    held = _held_out(paired(before, after, sorted(held_out)), held_out, unseen)
    hidden = [cite(rows[position]) for position in sorted(before.keys() - after.keys())]
    outcome, confirmed = Outcome.NOT_KEPT, False
    if hidden:
        names = ", ".join(each.case_id for each in hidden[:IDS_NAMED]) + ", …" * (len(hidden) > IDS_NAMED)
        outcome = Outcome.INCONCLUSIVE
        reason = f"Cases that had a verdict stay inconclusive with the patches, which may hide a regression: {names}."
    elif gain < min_improvement:
        by = f" by {min_improvement:g}" if min_improvement >= 0.001 else ""
        reason = f"The score changed by {gain:+.3f}, and must rise{by}."
    elif held and held.optimized.score < held.baseline.score:
        reason = (
            f"The score rose, but on the held-out cases it fell from {held.baseline.score:.3f} to "
            f"{held.optimized.score:.3f}, which points to overfitting."
        )
    else:
        outcome, confirmed = Outcome.KEPT, bool(held and held.p_value < SIGNIFICANCE and unseen)
        reason = _trust(held, confirmed)
    tokens = [fmean(pair[side].tokens for pair in pairs) if pairs else 0 for side in (0, 1)]
    return {
        "outcome": outcome,
        "reason": reason,
        "confirmed": confirmed,
        "baseline": baseline,
        "optimized": optimized,
        "improvement": Improvement(absolute=gain, relative=gain / baseline.score if baseline.score else None),
        "held_out": held,
        "fixed": [cite(old.row) for old, new in pairs if new.passed and not old.passed],
        "regressed": [cite(new.row) for old, new in pairs if old.passed and not new.passed],
        "tokens_per_case": Change(before=tokens[0], after=tokens[1]) if any(tokens) else None,
    }


def _figures(pairs: Pairs) -> tuple[Figures, Figures]:
    return Figures.of(Score.of(old for old, _ in pairs)), Figures.of(Score.of(new for _, new in pairs))


def _held_out(pairs: Pairs, inputs: HeldOutCases, unseen: bool) -> HeldOut | None:
    if not pairs:
        return None
    net = Counter[str]()
    for old, new in pairs:
        net[inputs[old.row.position]] += new.passed - old.passed
    gains, losses = len(+net), len(-net)
    baseline, optimized = _figures(pairs)
    cases, p_value = [old.row.case_id for old, _ in pairs], sign_test(gains, losses)
    return HeldOut(
        cases=cases, baseline=baseline, optimized=optimized, gains=gains, losses=losses, p_value=p_value, unseen=unseen
    )


def _trust(held: HeldOut | None, confirmed: bool) -> str:
    if held is None:
        return "No case was held out, so the gain could be noise or overfitting. A larger suite would tell."
    flips = f"{held.gains} fixed, {held.losses} broken of {len(held.cases)} (p = {held.p_value:.2g})"
    if confirmed:
        return f"The gain holds on cases that the optimizer never saw: {flips}."
    if not held.unseen:
        return "Whoever wrote the patches may have seen every case, so the gain could be noise or overfitting."
    return f"Held out: {flips}. The gain could be noise or overfitting; a larger suite would tell."

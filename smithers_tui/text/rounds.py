"""What a watch round did."""

from smithers_tui.engine.triage.watch import Round
from smithers_tui.text.comparisons import names
from smithers_tui.text.lines import Span


def flip_spans(round: Round, most: int = 12) -> list[Span]:
    spans: list[Span] = []
    if round.broke:
        spans += [(f"broke {len(round.broke):,}", "fail"), (f": {names(round.broke, most)}  ", "")]
    if round.fixed:
        spans += [(f"fixed {len(round.fixed):,}", "pass"), (f": {names(round.fixed, most)}", "")]
    return spans or [("nothing fixed, nothing broken", "dim")]

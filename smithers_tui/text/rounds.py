"""Which cases a watch round or a rerun fixed, and which it broke."""

from smithers_tui.text.comparisons import names
from smithers_tui.text.lines import Span


def flip_spans(fixed: list[str], broke: list[str], most: int = 12) -> list[Span]:
    spans: list[Span] = []
    if broke:
        spans += [(f"broke {len(broke):,}", "fail"), (f": {names(broke, most)}" + "  " * bool(fixed), "")]
    if fixed:
        spans += [(f"fixed {len(fixed):,}", "pass"), (f": {names(fixed, most)}", "")]
    return spans or [("nothing fixed, nothing broken", "dim")]

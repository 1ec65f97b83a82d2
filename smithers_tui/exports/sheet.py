"""What every export says, before it has a format."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from smithers_tui.text.lines import Line, Span

MARK = "<!-- Written by smithers-tui -->"


class Standing(StrEnum):
    """How a case counts towards the exit code, in the order listed. One that is `EXCUSED` is red but gates nothing."""

    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    EXCUSED = "excused"
    PASSED = "passed"


class Item(NamedTuple):
    """One case. `word` is its state, `why` a few words, and `lines` the diffs and the judge's reason.

    `more` gives titled sections that only a page has room for.
    """

    name: str
    standing: Standing
    word: Span
    why: str
    lines: list[Line]
    duration_ms: float
    more: Callable[[], Sequence[tuple[str, list[Line]]]] = tuple


class Sheet(NamedTuple):
    """`figures` are counts with their captions. `items` reads the store anew at each call, worst first.

    The first `news` items are the red and the changed; the rest simply pass.
    """

    suite: str
    subtitle: str
    cases_path: str
    word: Span
    figures: list[tuple[int, Span]]
    facts: list[Line]
    counts: Counter[Standing]
    news: int
    started_at_ms: int
    duration_ms: float
    items: Callable[[], Iterator[Item]]

"""Tells a slip of the keyboard from a different word."""

from collections.abc import Iterable
from functools import lru_cache


def near_miss(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` most likely meant, if it is close to one and equal to none."""
    return _near_miss(word, tuple(known))


@lru_cache(maxsize=256)
def _near_miss(word: str, choices: tuple[str, ...]) -> str | None:
    """Remembered, since a key of the user's own is on every line of a suite."""
    if word in choices:
        return None
    folded = _fold(word)
    close = [
        (distance, choice)
        for choice in choices
        if abs(len(folded) - len(_fold(choice))) <= 2
        and (distance := _distance(folded, _fold(choice))) <= _slack(choice)
    ]
    return min(close)[1] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    likely = near_miss(word, known)
    return f' Did you mean "{likely}"?' if likely else ""


def _fold(word: str) -> str:
    return word.strip().lower().replace("_", "").replace("-", "")


def _slack(word: str) -> int:
    return 0 if len(word) < 3 else 1 if len(word) < 7 else 2


def _distance(a: str, b: str) -> int:
    """Edits between two words, where swapping neighbours counts as one."""
    rows = [list(range(len(b) + 1))]
    for i, left in enumerate(a, 1):
        row = [i]
        for j, right in enumerate(b, 1):
            best = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (left != right))
            if i > 1 and j > 1 and left == b[j - 2] and right == a[i - 2]:
                best = min(best, rows[-2][j - 2] + 1)
            row.append(best)
        rows.append(row)
    return rows[-1][-1]

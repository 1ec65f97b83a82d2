"""Differences by path, and by word inside long strings. `-` and `+` carry the meaning; colour only helps."""

import re
from collections.abc import Iterable
from difflib import Match, SequenceMatcher
from typing import Any

from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.suite.differences import Difference
from smithers_tui.engine.suite.matching import MISSING
from smithers_tui.text.lines import Line, Role, Span, line
from smithers_tui.text.values import brief

SHORT = 30
CONTEXT = 80
MAX_CHANGED = 3000
MAX_COMPARISONS = 3_000_000
_TOKEN = re.compile(r"\\.|\w+|\s+|.", re.DOTALL)


class _Differ(SequenceMatcher[str]):
    """difflib takes cubic time on text that repeats itself, so all the work of one drawing is bounded.

    Past the bound nothing more is found to be the same: the diff gets coarser, and stays true.
    """

    b2j: dict[str, list[int]]

    def __init__(self) -> None:
        super().__init__()
        self._before: list[str] = []
        self._comparisons = 0

    def between(self, before: list[str], after: list[str]) -> "_Differ":
        self._before, self.autojunk = before, len(after) > 600
        self.set_seqs(before, after)
        return self

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        if self._comparisons <= MAX_COMPARISONS:
            self._comparisons += sum(1 + len(self.b2j.get(item, ())) for item in self._before[alo:ahi])
        if self._comparisons > MAX_COMPARISONS:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def difference_lines(differences: Iterable[Difference], indent: int = 0) -> list[Line]:
    lines, differ = [], _Differ()
    for difference in differences:
        note: list[Span] = [(f"  {difference.note}", "dim")] if difference.note else []
        minus, plus = sides(difference.expected, difference.actual, differ)
        lines += [
            line((difference.where, "key"), *note, indent=indent),
            line(*minus, indent=indent + 2, lead=[("- ", "minus")]),
            line(*plus, indent=indent + 2, lead=[("+ ", "plus")]),
        ]
    return lines


def sides(old: Any, new: Any, differ: _Differ | None = None) -> tuple[list[Span], list[Span]]:
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > SHORT:
        return word_diff(dumps(old), dumps(new), differ)
    return [(_shown(old), "minus")], [(_shown(new), "plus")]


def _shown(value: Any) -> str:
    return "(missing)" if value is MISSING else brief(value)


def word_diff(old: str, new: str, differ: _Differ | None = None) -> tuple[list[Span], list[Span]]:
    """Both texts with their changed words marked, and long stretches that are the same folded."""
    start = max(0, _shared(old, new) - CONTEXT)
    end = max(0, _shared(old[start + CONTEXT :][::-1], new[start + CONTEXT :][::-1]) - CONTEXT)
    middles = [text[start : len(text) - end] for text in (old, new)]
    before, after = (_TOKEN.findall(middle[:MAX_CHANGED]) for middle in middles)
    minus: list[Span] = [("…", "dim")] if start else []
    plus = list(minus)
    for kind, i, j, k, m in (differ or _Differ()).between(before, after).get_opcodes():
        same = kind == "equal"
        minus += _stretch("".join(before[i:j]), "minus" if same else "minus-word")
        plus += _stretch("".join(after[k:m]), "plus" if same else "plus-word")
    for spans, middle in zip((minus, plus), middles, strict=True):
        if end or len(middle) > MAX_CHANGED:
            spans.append(("…", "dim"))
    return minus, plus


def _shared(a: str, b: str) -> int:
    """The length of the common start, found in large steps so that megabytes take no time."""
    at, step = 0, 1 << 14
    while at + step <= min(len(a), len(b)) and a[at : at + step] == b[at : at + step]:
        at += step
    pairs = enumerate(zip(a[at : at + step], b[at : at + step], strict=False), at)
    return next((index for index, (left, right) in pairs if left != right), min(len(a), len(b)))


def _stretch(text: str, role: Role) -> list[Span]:
    if len(text) > 3 * CONTEXT and not role.endswith("word"):
        return [(text[:CONTEXT], role), (" … ", "dim"), (text[-CONTEXT:], role)]
    return [(text, role)] if text else []


def text_diff(old: str, new: str) -> list[Line]:
    """A diff by line, with the changed words of replaced lines marked."""
    before, after = old.splitlines(), new.splitlines()
    lines: list[Line] = []
    differ = _Differ()
    for group in list(differ.between(before, after).get_grouped_opcodes(2)):
        lines += [line(("⋮", "dim"), indent=2)] * bool(lines)
        for kind, i, j, k, m in group:
            if kind == "equal":
                lines += [line((text, "dim"), indent=2) for text in before[i:j]]
                continue
            minus: list[list[Span]] = [[(text, "minus")] for text in before[i:j]]
            plus: list[list[Span]] = [[(text, "plus")] for text in after[k:m]]
            for index, pair in enumerate(zip(before[i:j], after[k:m], strict=False)):
                minus[index], plus[index] = word_diff(*pair, differ)
            lines += [line(*spans, lead=[("- ", "minus")]) for spans in minus]
            lines += [line(*spans, lead=[("+ ", "plus")]) for spans in plus]
    return lines

"""A prompt's diff, by word. Unlike a diff of outputs it never shortens a changed line: all of it is to be applied."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import takewhile
from operator import eq

from smithers_tui.engine.optimize.artifact import plain_newlines
from smithers_tui.text.lines import Line, Role, Span, line

CONTEXT_LINES = 3
# The time that difflib takes grows with the square of the length, or faster, unless it may skip common items.
EXACT_ITEMS = 500
MOST_TOKENS = 4000
_TOKEN = re.compile(r"\n|\\n|\w+|[^\S\n]+|.")


@lru_cache(maxsize=8)
def prompt_diff(old: str, new: str) -> Sequence[Line]:
    before, after = (plain_newlines(text).removesuffix("\n").split("\n") if text else [] for text in (old, new))
    lines: list[Line] = []
    for group in _matcher(before, after).get_grouped_opcodes(CONTEXT_LINES):
        lines += [line(("⋮", "dim"), indent=2)] * bool(lines)
        for kind, i, j, k, m in group:
            same = [line((text, "dim"), indent=2) for text in before[i:j]]
            lines += same if kind == "equal" else _changed(before[i:j], after[k:m])
    return lines


def _matcher(before: list[str], after: list[str]) -> SequenceMatcher[str]:
    return SequenceMatcher(None, before, after, autojunk=max(len(before), len(after)) > EXACT_ITEMS)


def _in_common(before: list[str], after: list[str]) -> int:
    return sum(takewhile(bool, map(eq, before, after)))


def _word_changes(before: list[str], after: list[str]) -> list[tuple[bool, str, str]]:
    """Each stretch on both sides, and whether it differs. Very long text is marked from first change to last."""
    start = _in_common(before, after)
    end = _in_common(before[start:][::-1], after[start:][::-1])
    old, new = (side[start : len(side) - end] for side in (before, after))
    whole = [("replace", 0, len(old), 0, len(new))]
    opcodes = whole if max(len(old), len(new)) > MOST_TOKENS else _matcher(old, new).get_opcodes()
    head, tail = "".join(before[:start]), "".join(before[len(before) - end :])
    middle = [(kind != "equal", "".join(old[i:j]), "".join(new[k:m])) for kind, i, j, k, m in opcodes]
    return [(False, head, head), *middle, (False, tail, tail)]


def _changed(old: list[str], new: list[str]) -> list[Line]:
    """Words are matched across the lines of the block, so that rewrapped text does not look new."""
    before, after = (_TOKEN.findall("".join(f"{text}\n" for text in side)) for side in (old, new))
    minus: list[Span] = []
    plus: list[Span] = []
    for differs, was, now in _word_changes(before, after):
        marked = differs and old and new
        minus.append((was, "minus-word" if marked else "minus"))
        plus.append((now, "plus-word" if marked else "plus"))
    removed, added = _rows(minus, "- ", "minus"), _rows(plus, "+ ", "plus")
    if len(old) == len(new) and all(was.split()[:2] == now.split()[:2] for was, now in zip(old, new, strict=True)):
        # Lines that were each edited in place go in pairs, so that a small pane shows more than the old ones.
        return [row for pair in zip(removed, added, strict=True) for row in pair]
    return [*removed, *added]


def _rows(spans: Iterable[Span], sign: str, side: Role) -> list[Line]:
    rows: list[list[Span]] = [[]]
    for text, role in spans:
        first, *rest = text.split("\n")
        rows[-1].append((first, role))
        rows += [[(piece, role)] for piece in rest]
    return [line(*row, lead=[(sign, side)]) for row in rows[:-1]]

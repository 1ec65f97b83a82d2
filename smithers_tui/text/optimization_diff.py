"""A prompt's diff, by word. Unlike a diff of outputs it never shortens a changed line: all of it is to be applied."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from smithers_tui.engine.optimize.artifact import plain_newlines
from smithers_tui.text.lines import Line, Role, Span, line

CONTEXT_LINES = 3
EXACT_TOKENS = 2000
_TOKEN = re.compile(r"\n|\\n|\w+|[^\S\n]+|.")


def prompt_diff(old: str, new: str) -> list[Line]:
    before, after = (plain_newlines(text).removesuffix("\n").split("\n") if text else [] for text in (old, new))
    lines: list[Line] = []
    for group in SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(CONTEXT_LINES):
        lines += [line(("⋮", "dim"), indent=2)] * bool(lines)
        for kind, i, j, k, m in group:
            same = [line((text, "dim"), indent=2) for text in before[i:j]]
            lines += same if kind == "equal" else _changed(before[i:j], after[k:m])
    return lines


def _changed(old: list[str], new: list[str]) -> list[Line]:
    """Words are matched across the lines of the block, so that rewrapped text does not look new."""
    before, after = (_TOKEN.findall("".join(f"{text}\n" for text in side)) for side in (old, new))
    minus: list[Span] = []
    plus: list[Span] = []
    for kind, i, j, k, m in SequenceMatcher(None, before, after, autojunk=len(after) > EXACT_TOKENS).get_opcodes():
        marked = kind != "equal" and old and new
        minus.append(("".join(before[i:j]), "minus-word" if marked else "minus"))
        plus.append(("".join(after[k:m]), "plus-word" if marked else "plus"))
    return [*_rows(minus, "- ", "minus"), *_rows(plus, "+ ", "plus")]


def _rows(spans: Iterable[Span], sign: str, side: Role) -> list[Line]:
    rows: list[list[Span]] = [[]]
    for text, role in spans:
        first, *rest = text.split("\n")
        rows[-1].append((first, role))
        rows += [[(piece, role)] for piece in rest]
    return [line(*row, lead=[(sign, side)]) for row in rows[:-1]]

"""Styled lines that know no terminal. Each face gives the roles their colours.

Whatever draws a line passes its text through `literal`, so outside text is never markup or a control code.
"""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

Role = Literal[
    "", "dim", "bold", "accent", "key", "track",
    "pass", "fail", "incon", "run",
    "minus", "plus", "minus-word", "plus-word",
]  # fmt: skip
Span = tuple[str, Role]

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
BLOCK_CHARACTERS = 20_000
BLOCK_LINES = 300


class Line(NamedTuple):
    """If `spans` wrap, the later rows start where they did, after `lead`. With `clip`, there is only one row."""

    spans: tuple[Span, ...] = ()
    lead: tuple[Span, ...] = ()
    clip: bool = False

    @property
    def plain(self) -> str:
        return "".join(text for text, _ in (*self.lead, *self.spans))


BLANK = Line()


def literal(text: str) -> str:
    """Text with every control character made visible."""
    return text if text.isprintable() else _UNSAFE.sub(_visible, text)


def _visible(match: re.Match[str]) -> str:
    code = ord(match[0])
    return "    " if code == 9 else chr(0x2400 + code) if code < 0x20 else f"\\u{code:04x}"


def line(*parts: str | Span, indent: int = 0, lead: Iterable[Span] = ()) -> Line:
    spans = tuple((part, "") if isinstance(part, str) else part for part in parts)
    return Line(spans, ((" " * indent, ""), *lead) if indent else tuple(lead))  # type: ignore[arg-type]


def block(text: str, role: Role = "", *, indent: int = 0, fold: bool = True) -> list[Line]:
    """Text of any length, a line for each of its own."""
    shown = text[:BLOCK_CHARACTERS] if fold else text
    rows = shown.replace("\r\n", "\n").rstrip("\n").split("\n")
    if fold and len(rows) > BLOCK_LINES:
        rows = rows[:BLOCK_LINES]
        shown = "\n".join(rows)
    lines = [line((row, role), indent=indent) for row in rows]
    if len(shown) < len(text):
        lines.append(line((f"… {len(text) - len(shown):,} more characters", "dim"), indent=indent))
    return lines


def indented(lines: Iterable[Line], by: int) -> list[Line]:
    return [item._replace(lead=((" " * by, ""), *item.lead)) for item in lines]


def field(name: str, *parts: str | Span, width: int = 10) -> Line:
    return line(*parts, lead=[(name.ljust(width), "dim")])


def plain_text(lines: Iterable[Line]) -> str:
    return "\n".join(literal(item.plain).rstrip() for item in lines)

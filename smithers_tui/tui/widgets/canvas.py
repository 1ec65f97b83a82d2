"""Spans to screen cells. Everything that the TUI draws passes through here, and so through `literal`."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, cast

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.dom import DOMNode
from textual.strip import Strip

from smithers_tui.text.lines import Line, Role, Span, literal
from smithers_tui.tui.themes import Palette

if TYPE_CHECKING:
    from smithers_tui.tui.app import SmithersApp

_WORD = re.compile(r" +|[^ ]+")
_LEVELS = " ▁▂▃▄▅▆▇█"


def app_of(node: DOMNode) -> "SmithersApp":
    return cast("SmithersApp", node.app)


def width_of(spans: Iterable[tuple[str, str]]) -> int:
    return sum(cell_len(literal(text)) for text, _ in spans)


def fit(text: str, width: int, *, right: bool = False) -> str:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    text = literal(text[: 4 * width + 4])
    if (spare := width - cell_len(text)) < 0:
        return set_cell_size(text, width - 1) + "…" if width > 0 else ""
    return " " * spare + text if right else text + " " * spare


def paint(spans: Iterable[tuple[str, str]], width: int, palette: Palette, ground: Style) -> Strip:
    segments, room = [], width
    for text, role in spans:
        shown = literal(text[: 4 * width + 4])
        if cell_len(shown) > room:
            shown = fit(shown, room) if shown.strip() else " " * room
        segments.append(Segment(shown, ground + palette[role]))
        room -= cell_len(shown)
    return Strip([*segments, Segment(" " * room, ground)], width)


def rich_text(spans: Iterable[tuple[str, str]], palette: Palette) -> Text:
    """For Textual's own widgets and titles, which would take a plain string for markup."""
    return Text.assemble(*((literal(text), palette[role]) for text, role in spans))


def wrap(line: Line, width: int) -> list[list[Span]]:
    if line.clip or width_of((*line.lead, *line.spans)) <= width:
        return [[*line.lead, *line.spans]]
    lead, spans = list(line.lead), line.spans
    if width_of(lead) > width // 2:
        lead, spans = [], (*line.lead, *line.spans)
    hang = width_of(lead)
    room = max(1, width - hang)
    rows, used = [lead], 0
    for text, role in spans:
        for word in _WORD.findall(literal(text)):
            for piece in chop_cells(word, room) if cell_len(word) > room else (word,):
                if used and used + cell_len(piece) > room:
                    rows.append([(" " * hang, "")])
                    used = 0
                    if piece.isspace():
                        continue
                rows[-1].append((piece, role))
                used += cell_len(piece)
    return rows


def side_by_side(left: Sequence[Line], right: Sequence[Line], width: int) -> list[Line]:
    half = (width - 3) // 2
    columns = ([row for line in lines for row in wrap(line, half)] for lines in (left, right))
    blank: list[Span] = []
    return [
        Line((*first, (" " * (half - width_of(first)), ""), (" │ ", "track"), *second))
        for first, second in zip_longest(*columns, fillvalue=blank)
    ]


def meter(parts: Sequence[tuple[int, Role]], total: int, width: int) -> list[Span]:
    """A bar of shares. A share that is not zero always shows."""
    cells = [max(1, count * width // total) if count else 0 for count, _ in parts]
    complete = sum(count for count, _ in parts) >= total
    if any(cells) and (complete or sum(cells) > width):
        cells[cells.index(max(cells))] += width - sum(cells)
    filled: list[Span] = [("━" * length, role) for length, (_, role) in zip(cells, parts, strict=True)]
    return [*filled, ("━" * (width - sum(cells)), "track")]


def columns(rates: Sequence[float], height: int) -> list[str]:
    """A column for each rate from 0 to 1, as rows of text from the top down."""
    eighths = [max(1, round(rate * height * 8)) for rate in rates]
    return ["".join(_LEVELS[min(8, max(0, top - row * 8))] for top in eighths) for row in reversed(range(height))]

"""One HTML file that needs nothing else. It has no script, and its policy lets it run and fetch nothing."""

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from smithers_tui.exports.sheet import MARK, Item, Sheet, Standing
from smithers_tui.text.lines import Line, Span, literal
from smithers_tui.text.units import duration

OPEN_AT_FIRST = 10
WITH_INPUT_AND_OUTPUT = 500
_HEAD = """\
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"""
_FILTERS = {
    Standing.FAILED: "Failures",
    Standing.INCONCLUSIVE: "Inconclusive",
    Standing.EXCUSED: "Not gating",
    Standing.PASSED: "Passing",
}


def page(sheet: Sheet) -> Iterator[str]:
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    yield f'<!doctype html>\n{MARK}\n<html lang="en">\n<head>\n{_HEAD}\n'
    yield f"<title>{sheet.word[0]} {_text(sheet.suite)}</title>\n<style>\n{style}</style>\n</head>\n<body>\n"
    yield f"<h1>{_badge(sheet.word)} {_text(sheet.suite)} <small>{_text(sheet.subtitle)}</small></h1>\n"
    yield f'{_figures(sheet)}\n<section class="facts">{_rows(sheet.facts)}</section>\n{_filters(sheet)}\n<main>\n'
    for index, item in enumerate(sheet.items()):
        yield _case(item, index)
    yield "</main>\n</body>\n</html>\n"


def _figures(sheet: Sheet) -> str:
    cards = (
        f'<div><b class="{role if number else "dim"}">{number:,}</b> {caption}</div>'
        for number, (caption, role) in sheet.figures
    )
    shares = (f'<i class="{role}" style="flex: {number}"></i>' for number, (_, role) in sheet.figures if number)
    return f'<section class="figures">{"".join(cards)}</section>\n<div class="bar">{"".join(shares)}</div>'


def _filters(sheet: Sheet) -> str:
    choices = [("all", "All", sheet.counts.total())]
    choices += [
        (standing.value, name, count) for standing, name in _FILTERS.items() if (count := sheet.counts[standing])
    ]
    labels = (
        f'<label><input type="radio" name="show" id="{key}"{" checked" * (key == "all")}>{name} {count:,}</label>'
        for key, name, count in choices
    )
    return f"<nav>{''.join(labels)}</nav>"


def _case(item: Item, index: int) -> str:
    summary = (
        f'{_badge(item.word)}<b>{_text(item.name)}</b><span class="why">{_text(item.why)}</span>'
        f"<time>{duration(item.duration_ms)}</time>"
    )
    sections = item.more() if index < WITH_INPUT_AND_OUTPUT else ()
    more = "".join(f"<details><summary>{title}</summary>{_rows(lines)}</details>" for title, lines in sections)
    opened = index < OPEN_AT_FIRST and item.standing in (Standing.FAILED, Standing.INCONCLUSIVE)
    return (
        f'<details class="case {item.standing}"{" open" * opened}><summary>{summary}</summary>'
        f"<article>{_rows(item.lines)}{more}</article></details>\n"
    )


def _badge(word: Span) -> str:
    return f'<span class="badge {word[1]}">{word[0]}</span>'


def _rows(lines: Iterable[Line]) -> str:
    """A row's lead is a column of its own, so that what wraps stays in line."""
    return "".join(f"<p><span>{_spans(row.lead)}</span><span>{_spans(row.spans)}</span></p>" for row in lines)


def _spans(spans: Iterable[Span]) -> str:
    return "".join(f'<span class="{role}">{_text(text)}</span>' if role else _text(text) for text, role in spans)


def _text(text: str) -> str:
    return escape(literal(text))

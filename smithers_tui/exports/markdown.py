"""Markdown for a pull request or a job summary.

Outside text goes only into code, where it can be neither markup, a link, an image nor a mention.
"""

import re
from collections.abc import Iterator
from html import escape
from itertools import islice

from smithers_tui.exports.sheet import MARK, Item, Sheet, Standing
from smithers_tui.text.lines import Line, literal, plain_text
from smithers_tui.text.units import plural

# A comment on GitHub holds 65,536 characters.
MAX_CHARACTERS = 60_000
MAX_CASE_CHARACTERS = 4_000
MAX_NAME_CHARACTERS = 200
OPEN_AT_FIRST = 5
_MARKS = {"pass": "✅", "fail": "❌", "incon": "⚠️"}


def markdown(sheet: Sheet) -> Iterator[str]:
    captions, numbers = zip(*((caption, f"{number:,}") for number, (caption, _) in sheet.figures), strict=True)
    table = (captions, ["---:"] * len(numbers), numbers)
    head = [
        MARK,
        f"<h2>{_MARKS[sheet.word[1]]} {sheet.word[0]} {_code(sheet.suite)} {_code(sheet.subtitle)}</h2>",
        "\n".join(f"| {' | '.join(row)} |" for row in table),
        _fenced(plain_text(sheet.facts), "text"),
    ]
    yield "\n\n".join(head) + "\n\n"
    room = MAX_CHARACTERS - sum(map(len, head))
    for index, item in enumerate(islice(sheet.items(), sheet.news)):
        text = _details(item, opened=index < OPEN_AT_FIRST and item.standing == Standing.FAILED)
        room -= len(text)
        if room < 0:
            yield f"No room here for {plural(sheet.news - index, 'more case')}; the report has them all.\n"
            return
        yield text


def _details(item: Item, *, opened: bool) -> str:
    summary = f"<summary><b>{item.word[0]}</b> {_code(item.name)} {_code(item.why)}</summary>"
    body = _fenced("\n".join(map(_diff_row, item.lines)) or literal(item.why), "diff")
    return f"<details{' open' * opened}>{summary}\n\n{body}\n\n</details>\n\n"


def _diff_row(row: Line) -> str:
    """A diff is coloured by its first column, so the signs move there and nothing else may stand in it."""
    text = plain_text([row])
    if row.lead and row.lead[-1][1] in ("minus", "plus"):
        sign = row.lead[-1][0][0]
        return sign + text.replace(sign, " ", 1)
    return f" {text}".rstrip()


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _code(text: str) -> str:
    """For use in an HTML block, where Markdown means nothing."""
    return f"<code>{escape(literal(_cut(text, MAX_NAME_CHARACTERS)), quote=False)}</code>"


def _fenced(text: str, language: str) -> str:
    text = _cut(text, MAX_CASE_CHARACTERS)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"

"""JUnit XML. A real failure is a `failure`, an inconclusive case an `error`, and an excused one `skipped`."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from xml.sax.saxutils import escape, quoteattr

from smithers_tui.exports.sheet import MARK, Sheet, Standing
from smithers_tui.text.lines import literal, plain_text

_TAGS = {Standing.FAILED: "failure", Standing.INCONCLUSIVE: "error", Standing.EXCUSED: "skipped"}
# Beyond control characters, XML has no way at all to write these two.
_NOT_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}
# Some CI servers take [[ATTACHMENT|path]] in a test's output for an order to publish that file.
_ORDER = re.compile(r"\[(?=\[[A-Z]+\|)")


def junit(sheet: Sheet) -> Iterator[str]:
    totals = _attributes(
        name=sheet.suite,
        tests=sheet.counts.total(),
        failures=sheet.counts[Standing.FAILED],
        errors=sheet.counts[Standing.INCONCLUSIVE],
        skipped=sheet.counts[Standing.EXCUSED],
        time=_seconds(sheet.duration_ms),
    )
    began = datetime.fromtimestamp(sheet.started_at_ms // 1000, UTC).isoformat()
    yield f'<?xml version="1.0" encoding="utf-8"?>\n{MARK}\n<testsuites {totals}>\n'
    yield f"  <testsuite {totals} {_attributes(timestamp=began)}>\n"
    for item in sheet.items():
        case = _attributes(
            classname=sheet.suite, name=item.name, file=sheet.cases_path, time=_seconds(item.duration_ms)
        )
        tag = _TAGS.get(item.standing, "system-out")
        said = f" {_attributes(type=item.word[0], message=item.why)}" if item.standing in _TAGS else ""
        text = escape(_ORDER.sub("[ ", plain_text(item.lines))).translate(_NOT_XML)
        yield f"    <testcase {case}>\n      <{tag}{said}>{text}</{tag}>\n    </testcase>\n"
    yield "  </testsuite>\n</testsuites>\n"


def _attributes(**values: object) -> str:
    return " ".join(f"{name}={quoteattr(literal(str(value)).translate(_NOT_XML))}" for name, value in values.items())


def _seconds(ms: float) -> str:
    return f"{ms / 1000:.3f}"

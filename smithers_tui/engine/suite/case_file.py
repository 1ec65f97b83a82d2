"""Reads a case file: JSONL, a JSON array, or `{"cases": [...]}`. Every bad case is reported at once."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from pydantic import ValidationError

from smithers_tui.engine import limits
from smithers_tui.engine.errors import InvalidInput, StorageError
from smithers_tui.engine.files import decode, read_bytes
from smithers_tui.engine.jsontext import (
    STRICT,
    DuplicateKey,
    digest,
    dumps,
    encodable,
    members,
    size,
    skip_space,
    too_deep,
)
from smithers_tui.engine.sequences import spooled
from smithers_tui.engine.suite.case_checks import Problem, meaning_problems, shape_problems
from smithers_tui.engine.suite.cases import KEYS, NOTES, Case, meaning_digest, parse_case
from smithers_tui.engine.suite.differences import output_names
from smithers_tui.engine.suite.slugs import slug

SUFFIXES = (".jsonl", ".ndjson", ".json")
OUTPUT = "output"
MAX_PROBLEMS_SHOWN = 50
REMEMBERED_FILES = 8
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)?")
_NOT_RUN = {*NOTES, "expected", "judge"}
_TOO_DEEP = f"the case is nested more than {limits.DEPTH} levels deep."


class Entry(NamedTuple):
    """A checked case, kept as its text so that a large suite stays small in memory.

    `digest` changes with any edit; `run_digest` only with an edit that could change what the workflow does;
    `meaning` with that, or with an edit to what is checked. `scripted` are the tasks that it names, each with its key.
    """

    id: str
    line: int
    start: int
    source: str
    digest: str
    run_digest: str
    meaning: str
    tags: tuple[str, ...]
    judged: bool
    outputs: tuple[str, ...]
    scripted: tuple[tuple[str, str], ...]
    numbered: bool

    @property
    def names(self) -> tuple[tuple[str, str], ...]:
        """The outputs and tasks that it names, each after its key."""
        return (*((OUTPUT, name) for name in self.outputs), *self.scripted)

    def parse(self) -> Case:
        return parse_case(json.loads(self.source))


class CaseFile(NamedTuple):
    """`names` are those of all its entries."""

    path: Path
    digest: str
    entries: Sequence[Entry]
    names: set[tuple[str, str]]


_latest: dict[Path, CaseFile] = {}
_locks: dict[Path, Lock] = defaultdict(Lock)


class _Span(NamedTuple):
    line: int
    start: int
    source: str


def load_cases(path: Path, shown: str) -> CaseFile:
    """The last reading of each file is remembered, so that only cases whose text has changed are checked again."""
    data = read_bytes(path, shown, limits.CASE_FILE_BYTES)
    with _locks[path]:
        cases, now = _latest.get(path), digest(data)
        if cases is None or cases.digest != now:
            known = {entry.source: entry for entry in cases.entries} if cases else {}
            cases = CaseFile(path, now, *_entries(decode(data, shown), shown, known))
        _latest.pop(path, None)
        _latest[path] = cases
        for oldest in list(_latest)[:-REMEMBERED_FILES]:
            _latest.pop(oldest, None)
        return cases


def _entries(text: str, shown: str, known: Mapping[str, Entry]) -> tuple[Sequence[Entry], set[tuple[str, str]]]:
    names: set[tuple[str, str]] = set()

    def noted(entry: Entry) -> Entry:
        names.update(entry.names)
        return entry

    try:
        return spooled(map(noted, _checked(text, shown, known)), Entry._make), names
    except OSError as error:
        raise StorageError(
            f"Cannot keep the cases of {shown} in a temporary file: {error.strerror}. "
            "Free some space in the temporary folder, or name another in TMPDIR."
        ) from None


def _checked(text: str, shown: str, known: Mapping[str, Entry]) -> Iterator[Entry]:
    lines: dict[str, int] = {}
    problems: list[tuple[int, str]] = []
    for position, span in enumerate(_spans(text, shown)):
        earlier = known.get(span.source)
        if earlier and not earlier.numbered:
            entry: Entry | None = earlier._replace(line=span.line, start=span.start)
        else:
            entry = _entry(span, position, problems)
        if entry and entry.id in lines:
            problems.append(
                (entry.line, f'the id "{entry.id}" is already taken by line {lines[entry.id]}. Rename one.')
            )
        elif entry:
            lines[entry.id] = entry.line
            yield entry
    if problems:
        raise invalid_cases(shown, problems)
    if not lines:
        raise InvalidInput(f'{shown} has no cases. Add a line such as {{"id": "first", "input": {{}}}}.')


def line_of_case(path: Path, case_id: str) -> int | None:
    with suppress(InvalidInput):
        return next((entry.line for entry in load_cases(path, str(path)).entries if entry.id == case_id), None)
    return None


def invalid_cases(shown: str, problems: list[tuple[int, str]]) -> InvalidInput:
    lines = [f"{shown}:{line}: {message}" for line, message in problems[:MAX_PROBLEMS_SHOWN]]
    if len(problems) > len(lines):
        lines.append(f"... and {len(problems) - len(lines)} more.")
    return InvalidInput(encodable("\n".join(lines)), line=problems[0][0])


def line_of_key(source: str, first_line: int, key: str | None) -> int:
    at = source.find(dumps(key)) if key else 0
    return first_line + source.count("\n", 0, max(at, 0))


def _spans(text: str, shown: str) -> Iterator[_Span]:
    start = skip_space(text, 0)
    if text.startswith(("```", "//", "/*", "#"), start):
        found = "a Markdown fence" if text[start] == "`" else "a comment"
        raise invalid_cases(
            shown, [(text.count("\n", 0, start) + 1, f"this is {found}, which JSON cannot hold. Remove it.")]
        )
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if _is_one_document(text, start, error):
            raise invalid_cases(shown, [(getattr(error, "lineno", 1), _unreadable(error).message)]) from None
        yield from _lines(text)
        return
    if isinstance(whole, dict) and "cases" in whole:
        arrays = [member.start for member in members(text, start) if member.key == "cases"]
        if len(arrays) > 1 or not isinstance(whole["cases"], list):
            raise invalid_cases(shown, [(text.count("\n", 0, arrays[-1]) + 1, '"cases" must be one list of cases.')])
        start = arrays[0]
    elif not isinstance(whole, list):
        if isinstance(whole, dict) and whole and whole.keys().isdisjoint(KEYS):
            raise invalid_cases(shown, [(1, 'this is no case, and it has no "cases" list.')])
        yield _Span(text.count("\n", 0, start) + 1, start, text[start:].rstrip())
        return
    line, counted = 1, 0
    for member in members(text, start):
        line, counted = line + text.count("\n", counted, member.start), member.start
        yield _Span(line, member.start, text[member.start : member.end])


def _is_one_document(text: str, start: int, error: Exception) -> bool:
    """Whether a file that is not valid JSON was meant to be, and is not one case to a line."""
    first_line = text[start : start + 200].partition("\n")[0].strip()
    if getattr(error, "msg", "") == "Extra data":
        return first_line in ("[", "{")
    return first_line == "{" or first_line.startswith(("[", '{"cases"')) or "\n" not in text.strip() != ""


def _lines(text: str) -> Iterator[_Span]:
    for number, line in enumerate(_LINE.finditer(text), 1):
        # Files that were joined end to end each bring their own byte order mark.
        if source := line[0].removeprefix("\ufeff").strip():
            yield _Span(number, line.start() + line[0].index(source[0]), source)


def _syntax(error: json.JSONDecodeError) -> str:
    rest, before = error.doc[error.pos :], error.doc[: error.pos].rstrip()
    if error.msg == "Extra data":
        hint = "Remove the comma after the case." if rest.strip() == "," else "Put one whole case on each line."
    elif rest.startswith(("'", "“", "”", "‘", "’")):
        hint = 'JSON needs plain double quotes (").'
    elif rest.startswith(("//", "#", "/*")):
        hint = 'JSON has no comments; notes can go in "metadata".'
    elif before.endswith(",") and rest.startswith(("]", "}")):
        hint = "Remove the comma before the closing bracket."
    else:
        hint = "Check the quotes, commas and brackets there." if rest else "A closing bracket or quote is missing."
    return f"not valid JSON at column {error.colno} ({error.msg.removesuffix(' at').lower()}). {hint}"


def _unreadable(error: Exception) -> Problem:
    if isinstance(error, json.JSONDecodeError):
        return Problem(None, _syntax(error))
    if isinstance(error, DuplicateKey):
        return Problem(error.key, f"{error}. Remove one.")
    return Problem(None, _TOO_DEEP if isinstance(error, RecursionError) else f"{str(error).partition(';')[0]}.")


def _entry(span: _Span, position: int, problems: list[tuple[int, str]]) -> Entry | None:
    found: list[Problem] = []
    case = data = None
    try:
        if (taken := size(span.source)) > limits.VALUE_BYTES:
            sizes = f"{limits.megabytes(taken)}, and the limit is {limits.megabytes(limits.VALUE_BYTES)}"
            raise ValueError(f"the case is {sizes}. Keep large data in a file, and give its path")
        data = STRICT.decode(span.source)
        if too_deep(span.source):
            raise RecursionError
        if isinstance(data, dict):
            found.extend(meaning_problems(data))
        case = parse_case(data)
    except ValidationError as error:
        found.extend(shape_problems(error))
    except (ValueError, RecursionError) as error:
        found.append(_unreadable(error))
    case_id = slug(case.title(position), 40) if case else ""
    if case and not case_id:
        found.append(Problem("id", "the id needs at least one letter or digit."))
    if found or case is None or data is None:
        problems.extend((line_of_key(span.source, span.line, key), message) for key, message in found)
        return None
    run = {key: value for key, value in data.items() if key in KEYS and key not in _NOT_RUN and value}
    exact = case.expected.output
    outputs = (*output_names(case.expected.output_contains), *(exact if isinstance(exact, dict) else ()))
    scripts: dict[str, Iterable[str]] = {
        "stubs": case.stubs,
        "faults": case.faults,
        "attempts": case.expected.attempts or (),
        "cancelAt": [case.cancel_at] if case.cancel_at else (),
    }
    return Entry(
        case_id,
        *span,
        digest=digest(span.source),
        run_digest=digest(dumps(run)),
        meaning=meaning_digest(run, case),
        tags=tuple(case.tags),
        judged=case.judge is not None,
        outputs=outputs,
        scripted=tuple((key, name) for key, names in scripts.items() for name in names),
        numbered=case_id.startswith("case-"),
    )

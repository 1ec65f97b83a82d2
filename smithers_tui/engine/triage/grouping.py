"""Narrows a list of cases, and groups its reds by what went wrong."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse
from typing import NamedTuple

from smithers_tui.engine.suite.results import Row, Verdict

_STATES: dict[str, Callable[[Row], bool]] = {
    "pass": lambda row: row.verdict == Verdict.PASS,
    "fail": lambda row: row.verdict == Verdict.FAIL,
    "incon": lambda row: row.verdict == Verdict.INCONCLUSIVE,
    "red": lambda row: row.red,
    "flaky": lambda row: bool(row.flaky),
    "reused": lambda row: bool(row.reused),
    "judged": lambda row: row.judge_score is not None,
    "queued": lambda row: row.verdict is None,
}


class Group(NamedTuple):
    cause: str
    verdict: str | None
    rows: list[Row]


def by_cause(rows: Iterable[Row]) -> list[Group]:
    """The red rows, largest group first."""
    groups: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        if row.red:
            groups[row.cause, row.verdict].append(row)
    return sorted((Group(*key, members) for key, members in groups.items()), key=lambda group: -len(group.rows))


def filtered(rows: Sequence[Row], query: str, containing: Callable[[str], set[str]]) -> Sequence[Row]:
    """Every word must fit: `is:STATE`, `tag:NAME`, or text. A leading `-` turns a word round.

    Text is looked for in the id, tags and cause; `containing` gives the digests of cases whose own text has it.
    """
    for word in query.lower().split():
        negated = word.startswith("-") and len(word) > 1
        fits = _test(word[negated:], containing)
        rows = list((filterfalse if negated else filter)(fits, rows))
    return rows


def _test(word: str, containing: Callable[[str], set[str]]) -> Callable[[Row], bool]:
    if word.startswith("is:"):
        state = word.removeprefix("is:")
        tests = [test for name, test in _STATES.items() if name.startswith(state[: len(name)])]
        return lambda row: any(test(row) for test in tests)
    if word.startswith("tag:"):
        return lambda row: f"\n{word.removeprefix('tag:')}" in f"\n{row.tags.lower()}"
    digests = containing(word)
    return lambda row: word in row.case_id or row.digest in digests or word in row.why.lower()

"""Where an output differs from an expectation, path by path."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from smithers_tui.engine.errors import HarnessFault
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.suite.match_clock import seconds_left, time_limited
from smithers_tui.engine.suite.matchers import is_matcher
from smithers_tui.engine.suite.matching import (
    BOOKKEEPING,
    FOREIGN_ROW_KEYS,
    MISSING,
    NoRows,
    applies,
    contains,
    equal,
    holds,
)
from smithers_tui.engine.suite.pairing import pair_up

Steps = tuple[str | int, ...]
NEAREST_AMONG = 500
NEAREST_TRIES = 10_000


class Difference(NamedTuple):
    """`path` leads through the actual value, `source` through the expectation. Either side may be `MISSING`."""

    path: Steps
    expected: Any
    actual: Any
    note: str = ""
    source: Steps = ()

    @property
    def where(self) -> str:
        return path_text(self.path)

    def to_json(self) -> dict[str, Any]:
        sides = {"expected": self.expected, "actual": self.actual, "note": self.note or MISSING}
        present = {key: value for key, value in sides.items() if value is not MISSING}
        return {"path": self.where, "steps": self.path, **present}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Difference":
        return cls(
            tuple(data["steps"]), data.get("expected", MISSING), data.get("actual", MISSING), data.get("note", "")
        )


def path_text(steps: Steps) -> str:
    parts = (f".{s}" if isinstance(s, str) and re.fullmatch(r"[\w$-]+", s) else f"[{dumps(s)}]" for s in steps)
    return "".join(parts).removeprefix(".") or "(whole output)"


def output_differences(expected: Any, snapshot: dict[str, Any]) -> list[Difference]:
    """For `output`: none exactly when the snapshot is equal, bookkeeping aside."""
    if not isinstance(expected, dict):
        return [Difference((), expected, without_bookkeeping(snapshot))]
    wanted, found = _without_foreign_keys(expected, snapshot), {}
    for name in {**wanted, **snapshot}:
        spelled = wanted.setdefault(name, [])
        spelled = spelled if isinstance(spelled, list) else []
        found[name] = [
            bare(row, keep=spelled[index] if index < len(spelled) else {})
            for index, row in enumerate(snapshot.get(name, []))
        ]
    return list(unequal(wanted, found))


def contains_differences(expected: Any, snapshot: dict[str, Any]) -> list[Difference]:
    """For `outputContains`: none exactly when the snapshot contains the expectation."""
    if isinstance(expected, dict) and not is_matcher(expected):
        expected = _without_foreign_keys(expected, snapshot)
    found = {**{name: NoRows() for name in output_names(expected)}, **snapshot}
    with time_limited():
        if contains(expected, found):
            return []
        try:
            return list(_lacking(expected, found, (), ()))
        except HarnessFault:
            # The verdict is known, and stands.
            return [Difference((), expected, without_bookkeeping(snapshot), "too large to say where")]


def output_names(expected: Any) -> list[str]:
    """The outputs that an expectation names, also under a matcher for the whole snapshot."""
    if not isinstance(expected, dict):
        return []
    if not is_matcher(expected):
        return list(expected)
    return [name for inner in (expected.get("$not"), *expected.get("$oneOf", ())) for name in output_names(inner)]


def without_bookkeeping(snapshot: dict[str, Any]) -> dict[str, Any]:
    return {name: [bare(row) for row in rows] for name, rows in snapshot.items()}


def bare(row: Any, keep: Any = None) -> Any:
    """The row less its bookkeeping keys, except those that the object `keep` has too."""
    if not isinstance(row, dict):
        return row
    return {k: v for k, v in row.items() if k not in BOOKKEEPING or (isinstance(keep, dict) and k in keep)}


def _without_foreign_keys(expected: dict[str, Any], snapshot: dict[str, Any]) -> dict[str, Any]:
    """Rows copied from an upstream report name its run, which is never ours. A task's own `runId` still counts."""

    def clean(row: Any, name: str) -> Any:
        if not isinstance(row, dict) or row.keys().isdisjoint(FOREIGN_ROW_KEYS):
            return row
        copied = not row.keys().isdisjoint(("nodeId", "__smithersProvenanceSeq"))
        own = {key for found in snapshot.get(name, ()) for key in found}
        return {k: v for k, v in row.items() if k not in FOREIGN_ROW_KEYS or k in own or not copied}

    return {
        name: [clean(row, name) for row in rows] if isinstance(rows, list) else clean(rows, name)
        for name, rows in expected.items()
    }


def unequal(expected: Any, actual: Any, path: Steps = ()) -> Iterator[Difference]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in {**expected, **actual}:
            yield from unequal(expected.get(key, MISSING), actual.get(key, MISSING), (*path, key))
    elif isinstance(expected, list) and isinstance(actual, list):
        for index in range(max(len(expected), len(actual))):
            left, right = (side[index] if index < len(side) else MISSING for side in (expected, actual))
            yield from unequal(left, right, (*path, index))
    elif not equal(expected, actual):
        yield Difference(path, expected, actual, source=path)


def _lacking(expected: Any, actual: Any, path: Steps, source: Steps) -> Iterator[Difference]:
    seconds_left()
    if contains(expected, actual):
        return
    if is_matcher(expected):
        yield from _unmatched(expected, actual, path, source)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            yield from _lacking(value, actual.get(key, MISSING), (*path, key), (*source, key))
    elif isinstance(expected, dict) and isinstance(actual, list) and actual:
        yield from _nearest(expected, actual, list(range(len(actual))), NEAREST_AMONG, path, source)
    elif isinstance(expected, list) and isinstance(actual, list) and expected and actual:
        partners = pair_up(expected, actual, contains)
        free = sorted(set(range(len(actual))).difference(partners))
        lone = [index for index, partner in enumerate(partners) if partner is None]
        for index in lone:
            among = min(NEAREST_AMONG, 1 + NEAREST_TRIES // len(lone))
            yield from _nearest(expected[index], actual, free, among, path, (*source, index))
    else:
        yield Difference(path, expected, actual, "no task produced this" if isinstance(actual, NoRows) else "", source)


def _nearest(
    expected: Any, actual: list[Any], free: list[int], among: int, path: Steps, source: Steps
) -> Iterator[Difference]:
    """The differences from the closest of the first `among` free elements, which is then no longer free."""
    if not free:
        yield Difference((*path, len(actual)), expected, MISSING, "every element is matched by another", source)
        return
    options = [(list(_lacking(expected, actual[i], (*path, i), source)), i) for i in free[:among]]
    best, index = min(options, key=lambda option: sum(count_paths(d.expected) for d in option[0]))
    note = f"nearest of {len(actual)}" if len(actual) > 1 else ""
    free.remove(index)
    yield from (difference._replace(note=difference.note or note) for difference in best)


def _unmatched(matcher: dict[str, Any], actual: Any, path: Steps, source: Steps) -> Iterator[Difference]:
    for name, operand in matcher.items():
        if holds(name, operand, actual):
            continue
        if name in ("$every", "$last") and isinstance(actual, list) and actual:
            for index in range(0 if name == "$every" else len(actual) - 1, len(actual)):
                yield from _lacking(operand, actual[index], (*path, index), (*source, name))
        else:
            unfit = actual is not MISSING and not applies(name, operand, actual)
            yield Difference(path, {name: operand}, actual, "does not apply to this kind of value" * unfit, source)


def count_paths(expected: Any) -> int:
    """How many separate things an expectation asks for."""
    if isinstance(expected, dict | list) and expected and not is_matcher(expected):
        return sum(map(count_paths, expected.values() if isinstance(expected, dict) else expected))
    return 1

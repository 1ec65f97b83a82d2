"""The `$` matchers of `outputContains`: their names, and what each may be given."""

import math
import operator
import re
from collections.abc import Iterator
from typing import Any, TypeGuard

from smithers_tui.engine.spelling import near_miss

MAX_REPEATS = 100_000
ORDERINGS = {"$gte": operator.ge, "$lte": operator.le, "$gt": operator.gt, "$lt": operator.lt}
_NESTING = ("$contains", "$not", "$every", "$last")
MATCHERS = frozenset((*ORDERINGS, *_NESTING, "$regex", "$approx", "$oneOf", "$length", "$absent", "$literal"))


def is_number(value: Any) -> TypeGuard[int | float]:
    return type(value) is int or type(value) is float


def is_matcher(expected: Any) -> bool:
    return type(expected) is dict and not MATCHERS.isdisjoint(expected)


def misuses(expected: Any) -> Iterator[tuple[str, str]]:
    """Each misspelt or misused matcher inside an expectation, as its key and what is wrong."""
    if isinstance(expected, list):
        for item in expected:
            yield from misuses(item)
    elif isinstance(expected, dict):
        matcher = is_matcher(expected)
        for key, operand in expected.items():
            if key in MATCHERS:
                if problem := _operand_problem(key, operand):
                    yield key, f"{key} needs {problem}."
                elif key != "$literal":
                    yield from misuses(operand)
            elif key.startswith("$") and (likely := near_miss(key, MATCHERS)):
                yield (
                    key,
                    f'"{key}" is not a matcher. Did you mean "{likely}"? For plain data, use {{"$literal": ...}}.',
                )
            elif matcher:
                yield key, f'"{key}" stands beside a matcher, which applies to the whole value. Give it its own place.'
            else:
                yield from misuses(operand)


def _operand_problem(name: str, operand: Any) -> str | None:
    if name in ORDERINGS and not is_number(operand):
        return "a number"
    if name == "$approx":
        pair = isinstance(operand, list) and len(operand) == 2 and all(map(is_number, operand))
        return None if pair and operand[1] >= 0 else "[value, tolerance], with a tolerance of 0 or more"
    if name == "$oneOf" and not (isinstance(operand, list) and operand):
        return "a list of choices"
    if name == "$length" and not (is_matcher(operand) or (is_number(operand) and operand >= 0 and operand % 1 == 0)):
        return 'a whole number, or a matcher such as {"$gte": 2}'
    if name == "$absent" and not isinstance(operand, bool):
        return "true or false"
    return _pattern_problem(operand) if name == "$regex" else None


def _pattern_problem(pattern: Any) -> str | None:
    import regex

    if not isinstance(pattern, str):
        return "a pattern, as text"
    if fuzzy := re.search(r"(?<!\\)(?<!\\[pP])\{[deis]\}", pattern):
        return f"a backslash before {fuzzy[0]}, which would otherwise allow any number of errors in the match"
    if _repeats(pattern) > MAX_REPEATS:
        return f"a pattern that counts no more than {MAX_REPEATS:,} repeats. For a long text, use $length"
    try:
        regex.compile(pattern)
    except (regex.error, OverflowError, ValueError) as error:
        return f"a valid pattern ({error})"
    return None


def _repeats(pattern: str) -> int:
    """At most how often compiling writes out one part of the pattern: no timeout covers that."""
    counts = [(closing, int(count[:12])) for closing, count in re.findall(r"(\)?)\{(\d+)", pattern)]
    of_groups = math.prod(max(count, 1) for closing, count in counts if closing)
    return of_groups * max((count for closing, count in counts if not closing), default=1)

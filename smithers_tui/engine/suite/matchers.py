"""The `$` matchers of `outputContains`: their names, and what each may be given."""

from collections.abc import Iterator
from typing import Any, TypeGuard

from smithers_tui.engine.spelling import near_miss

ORDERINGS = ("$gte", "$lte", "$gt", "$lt")
NESTING = ("$contains", "$not", "$every", "$last")
MATCHERS = frozenset((*ORDERINGS, *NESTING, "$regex", "$approx", "$oneOf", "$length", "$absent", "$literal"))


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
    try:
        regex.compile(pattern)
    except (regex.error, OverflowError) as error:
        return f"a valid pattern ({error})"
    return None

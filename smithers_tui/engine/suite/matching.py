"""Whether an output meets an expectation. `differences.py` says where it does not."""

from enum import Enum
from fractions import Fraction
from typing import Any

from smithers_tui.engine.suite.match_clock import out_of_time, seconds_left
from smithers_tui.engine.suite.matchers import ORDERINGS, is_matcher, is_number
from smithers_tui.engine.suite.pairing import pair_up

FOREIGN_ROW_KEYS = ("runId", "__smithersProvenanceSeq")
BOOKKEEPING = ("nodeId", "iteration", *FOREIGN_ROW_KEYS)


class Absence(Enum):
    MISSING = "missing"


MISSING = Absence.MISSING


class NoRows(list[Any]):
    """The rows of an output that no task produced: an empty array that is also absent."""


def equal(expected: Any, actual: Any) -> bool:
    """Equal as JSON: 1 is 1.0, but neither is true."""
    if isinstance(expected, dict):
        same_keys = isinstance(actual, dict) and expected.keys() == actual.keys()
        return same_keys and all(equal(value, actual[key]) for key, value in expected.items())
    if isinstance(expected, list):
        return isinstance(actual, list) and len(expected) == len(actual) and all(map(equal, expected, actual))
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def contains(expected: Any, actual: Any) -> bool:
    if isinstance(expected, dict):
        if is_matcher(expected):
            return all(holds(name, operand, actual) for name, operand in expected.items())
        if isinstance(actual, list):
            return any(contains(expected, item) for item in actual)
        return isinstance(actual, dict) and all(contains(v, actual.get(k, MISSING)) for k, v in expected.items())
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(expected) > len(actual):
            return False
        return None not in pair_up(expected, actual, contains) if expected else not actual
    return equal(expected, actual)


def holds(name: str, operand: Any, actual: Any) -> bool:
    if not applies(name, operand, actual):
        return False
    if name == "$absent":
        return bool(operand) == (actual is MISSING or isinstance(actual, NoRows))
    if name == "$contains":
        return operand in actual if isinstance(actual, str) else any(contains(operand, item) for item in actual)
    if name == "$regex":
        return _search(operand, actual)
    if name == "$approx":
        # As decimals, so that 0.4 is within 0.1 of 0.3.
        value, tolerance, found = (Fraction(str(number)) for number in (*operand, actual))
        return abs(found - value) <= tolerance
    if name in ORDERINGS:
        return bool(ORDERINGS[name](actual, operand))
    if name == "$oneOf":
        seconds_left()
        return any(contains(choice, actual) for choice in operand)
    if name == "$length":
        return contains(operand, len(actual))
    if name == "$not":
        return not contains(operand, actual)
    if name == "$every":
        return bool(actual) and all(contains(operand, item) for item in actual)
    if name == "$last":
        return bool(actual) and contains(operand, actual[-1])
    return equal(operand, actual)


def applies(name: str, operand: Any, actual: Any) -> bool:
    """Whether a matcher can say anything about this value. If it cannot, then neither can its `$not`.

    Otherwise a misspelt key, or a text matcher aimed at rows, would pass for ever.
    """
    if name == "$absent":
        return True
    if name == "$oneOf":
        return any(_comparable(choice, actual) for choice in operand)
    if name == "$not":
        return _comparable(operand, actual)
    if name == "$contains":
        if isinstance(actual, list):
            rows = isinstance(actual, NoRows) or (bool(actual) and all(isinstance(item, dict) for item in actual))
            return isinstance(operand, dict) or not rows
        return isinstance(actual, str) and isinstance(operand, str)
    if name == "$regex":
        return isinstance(actual, str)
    if name == "$approx" or name in ORDERINGS:
        return is_number(actual)
    if name == "$length":
        return isinstance(actual, str | list | dict)
    if name in ("$every", "$last"):
        return isinstance(actual, list)
    return actual is not MISSING


def _comparable(expected: Any, actual: Any) -> bool:
    if is_matcher(expected):
        return all(applies(name, operand, actual) for name, operand in expected.items())
    return actual is not MISSING


def _search(pattern: str, text: str) -> bool:
    import regex

    try:
        return regex.search(pattern, text, timeout=seconds_left()) is not None
    except TimeoutError:
        raise out_of_time(f"the pattern {pattern}", "Rewrite it without nested repeats.") from None

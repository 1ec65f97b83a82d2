"""Strict JSON, in and out: no NaN, no key twice, and every valid value kept exactly."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from smithers_tui.engine import limits

SPACE = re.compile(r"[ \t\r\n]*")


class DuplicateKey(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"the key {dumps(key)} appears twice in one object")
        self.key = key


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise DuplicateKey(key)
            seen.add(key)
    return result


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a number that JSON can hold")
    return number


STRICT = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_finite, parse_float=_finite)
_LENIENT = json.JSONDecoder()
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


def utf8(text: str) -> bytes:
    """Half of a surrogate pair is valid in JSON but not in UTF-8, so it leaves as its JSON escape."""
    return text.encode("utf-8", "backslashreplace")


def encodable(text: str) -> str:
    return text if text.isascii() else utf8(text).decode()


def dumps(value: Any) -> str:
    return encodable(_ENCODER.encode(value))


def digest(data: str | bytes) -> str:
    return hashlib.blake2b(utf8(data) if isinstance(data, str) else data, digest_size=12).hexdigest()


def size(text: str) -> int:
    """In bytes."""
    return len(text) if text.isascii() else len(utf8(text))


def depth(value: Any) -> int:
    level, levels = [value], 0
    while level := [v for v in level if isinstance(v, dict | list)]:
        level = [item for v in level for item in (v.values() if isinstance(v, dict) else v)]
        levels += 1
    return levels


def brackets(text: str) -> int:
    """No JSON text is nested more deeply than this, and counting is quicker than measuring."""
    return text.count("{") + text.count("[")


def too_deep(text: str) -> bool:
    """Of a text known to be valid."""
    return brackets(text) > limits.DEPTH and depth(json.loads(text)) > limits.DEPTH


class Member(NamedTuple):
    """Where one element of an array, or one value of an object, lies in a JSON text."""

    key: str | None
    start: int
    end: int
    key_start: int


def skip_space(text: str, position: int) -> int:
    match = SPACE.match(text, position)
    return match.end() if match else position


def members(text: str, opening: int) -> Iterator[Member]:
    """The members of the array or object that opens at `opening`, in a text known to be valid."""
    position = skip_space(text, opening + 1)
    while text[position] not in "]}":
        key, key_start = None, position
        if text[opening] == "{":
            key, position = _LENIENT.raw_decode(text, position)
            position = skip_space(text, skip_space(text, position) + 1)
        _, end = _LENIENT.raw_decode(text, position)
        yield Member(key, position, end, key_start)
        position = skip_space(text, end)
        if text[position] == ",":
            position = skip_space(text, position + 1)


def strings_in(value: Any) -> Iterator[str]:
    """Every string value inside a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)

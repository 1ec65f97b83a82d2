"""Finds the JSON in what a model wrote."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from smithers_tui.engine.jsontext import STRICT

_REASONING_END = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_REASONING_START = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_OPENING = re.compile(r'\{\s*["}]|\[')
_FENCED = re.compile(r"```[\w-]*\s*(.*?)\s*```", re.DOTALL)
_LENIENT = json.JSONDecoder(strict=False)
MAX_FALSE_STARTS = 200


class Found(NamedTuple):
    """A JSON value and its text. `broken` marks an object that starts but is cut off or malformed."""

    value: Any
    text: str
    broken: bool = False


def without_reasoning(reply: str) -> str:
    """What follows the model's thinking; nothing, if the thinking never ends."""
    answer = _REASONING_END.split(reply)[-1]
    return _REASONING_START.split(answer)[0].strip()


def find_json(reply: str) -> list[Found]:
    """The outermost JSON values of a reply: all of it, else those in its prose and fences, less its reasoning."""
    answer = without_reasoning(reply)
    fence = _FENCED.fullmatch(answer)
    for whole in (reply.strip(), answer, *(fence.groups() if fence else ())):
        try:
            return [Found(STRICT.decode(whole), whole)]
        except (ValueError, RecursionError):
            continue
    return list(_scan(answer))


def _scan(text: str) -> Iterator[Found]:
    position, false_starts = 0, 0
    while opening := _OPENING.search(text, position):
        start = opening.start()
        try:
            value, position = _LENIENT.raw_decode(text, start)
            yield _checked(value, text[start:position])
        except (ValueError, RecursionError) as error:
            false_starts += 1
            if false_starts > MAX_FALSE_STARTS:
                yield Found(None, text[start:], broken=True)
                return
            position = start + 1
            if text[start] == "{":
                # What lies inside a broken object is no answer by itself.
                position = max(position, getattr(error, "pos", len(text)))
                yield Found(None, text[start:position], broken=True)


def _checked(value: Any, text: str) -> Found:
    """A raw line break in a string is forgiven; NaN and a repeated key are not."""
    try:
        STRICT.decode(re.sub(r"[\x00-\x1f]", " ", text))
    except ValueError:
        return Found(None, text, broken=True)
    return Found(value, text)

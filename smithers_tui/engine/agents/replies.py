"""Finds the JSON in what a model wrote."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from smithers_tui.engine.jsontext import STRICT

_REASONING_END = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/think\]", re.IGNORECASE)
_REASONING_START = re.compile(r"<(?:think|thinking|thought|reasoning)>|\[think\]", re.IGNORECASE)
_OPENING = re.compile(r'\{\s*["}]|\[')
_FENCED = re.compile(r"```[\w-]*+(.*)```", re.DOTALL)
_LENIENT = json.JSONDecoder(strict=False)
MAX_FALSE_STARTS = 200


class Found(NamedTuple):
    """A JSON value and its text: `broken` if it is cut off or malformed, `alone` if it is the whole answer."""

    value: Any
    text: str
    broken: bool = False
    alone: bool = False


def without_reasoning(reply: str) -> str:
    """What follows the model's thinking; nothing, if the thinking never ends."""
    answer = _REASONING_END.split(reply)[-1]
    return _REASONING_START.split(answer)[0].strip()


def find_json(reply: str) -> list[Found]:
    """The outermost JSON values of a reply: all of it, else those in its prose and fences, less its reasoning."""
    answer = without_reasoning(reply)
    # A tag may also be quoted inside the value, so the value is tried before each way of taking the reasoning out.
    for whole in (reply.strip(), _REASONING_END.split(reply, maxsplit=1)[-1].strip(), answer):
        text = fence[1].strip() if (fence := _FENCED.fullmatch(whole)) else whole
        with suppress(ValueError, RecursionError):
            return [Found(STRICT.decode(text), text, alone=True)]
    return list(_scan(answer))


def _scan(text: str) -> Iterator[Found]:
    """What lies inside a broken value is no answer by itself, so no part of the text is read twice."""
    position, false_starts = 0, 0
    while opening := _OPENING.search(text, position):
        start = opening.start()
        try:
            value, position = _LENIENT.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            false_starts += 1
            position = getattr(error, "pos", len(text)) if false_starts <= MAX_FALSE_STARTS else len(text)
            position = max(position, start + 1)
            # A bracket in prose is not a broken array.
            if "{" in text[start:position] or position == len(text) or text[position] == '"':
                yield Found(None, text[start:position], broken=True)
        else:
            yield _checked(value, text[start:position])


def _checked(value: Any, text: str) -> Found:
    """A raw line break in a string is forgiven; NaN and a repeated key are not."""
    try:
        STRICT.decode(re.sub(r"[\x00-\x1f]", " ", text))
    except (ValueError, RecursionError):
        return Found(None, text, broken=True)
    return Found(value, text)

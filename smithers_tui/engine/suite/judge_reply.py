"""Reads a judge's verdict. What cannot be read with certainty is unreadable, never guessed or clamped."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from smithers_tui.engine.agents.replies import find_json
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.suite.matchers import is_number


class Unreadable(ValueError):
    """Says, in words fit for the judge, why its reply is no verdict."""


class Ruling(NamedTuple):
    score: float
    reason: str


def read_ruling(reply: str, judged: Any = None) -> Ruling:
    """`judged` is the data that the judge was shown; a score object quoted from it is never the verdict."""
    found = find_json(reply)
    objects = [item.value for item in found if isinstance(item.value, dict) and "score" in item.value]
    planted = list(_score_objects(judged)) if objects else []
    own = [value for value in objects if _pair(value) not in planted]
    if any(item.broken and '"score"' in item.text for item in found) or (found and found[-1].broken and not own):
        raise Unreadable("its JSON is cut off or malformed")
    if not own:
        raise Unreadable("it only repeats a score from the run" if objects else 'it has no JSON object with a "score"')
    scores = {_score(value["score"]) for value in own}
    if len(scores) > 1:
        raise Unreadable("it gives more than one score")
    reason = own[-1].get("reason", "")
    return Ruling(scores.pop(), reason if isinstance(reason, str) else dumps(reason))


def _score(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]*\.?[0-9]+\s*", value):
        value = float(value)
    if not is_number(value) or not 0 <= value <= 1:
        raise Unreadable("its score is not a number from 0 to 1")
    return float(value)


def _pair(value: dict[str, Any]) -> tuple[Any, Any]:
    return value["score"], value.get("reason")


def _score_objects(data: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(data, str):
        if '"score"' in data:
            # Flat objects are looked at alone too, since one may hide in broken JSON or in reasoning tags.
            for text in (data, *re.findall(r"\{[^{}]*\}", data)):
                yield from _score_objects([item.value for item in find_json(text)])
    elif isinstance(data, dict | list):
        if isinstance(data, dict) and "score" in data:
            yield _pair(data)
        for item in data.values() if isinstance(data, dict) else data:
            yield from _score_objects(item)

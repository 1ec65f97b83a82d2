"""Reads a judge's verdict. What cannot be read with certainty is unreadable, never guessed or clamped."""

import re
from typing import Any, NamedTuple

from smithers_tui.engine.agents.replies import find_json, without_reasoning
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.suite.matchers import is_number

_SCORE_KEY = re.compile(r"""["']score["']\s*:""")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+")
_FLAT_OBJECT = re.compile(r"\{[^{}]*\}")


class Unreadable(ValueError):
    """Says, in words fit for the judge, why its reply is no verdict."""


class Ruling(NamedTuple):
    score: float
    reason: str


def read_ruling(reply: str, judged: Any = None) -> Ruling:
    """`judged` is the data that the judge was shown; a score object quoted from it is never the verdict."""
    found = find_json(reply)
    objects = [item.value for item in found if isinstance(item.value, dict) and "score" in item.value]
    planted = _planted(judged) if objects else set()
    own = [value for value in objects if _pair(value) not in planted]
    # In prose, a quotation may leave the reason out.
    if own and not found[0].alone and {_pair(value) for value in own} <= {(score, None) for score, _ in planted}:
        own = []
    # A score outside any sound JSON may be the real verdict.
    sound = sum(len(_SCORE_KEY.findall(item.text)) for item in found if not item.broken)
    if len(_SCORE_KEY.findall(without_reasoning(reply))) > sound or (found and found[-1].broken and not own):
        raise Unreadable("its JSON is cut off or malformed")
    if not own:
        raise Unreadable("it only repeats a score from the run" if objects else 'it has no JSON object with a "score"')
    scores = {_score(value["score"]) for value in own}
    if len(scores) > 1:
        raise Unreadable("it gives more than one score")
    reason = own[-1].get("reason", "")
    return Ruling(scores.pop(), reason if isinstance(reason, str) else dumps(reason))


def _score(value: Any) -> float:
    if not is_number(value := _numeric(value)) or not 0 <= value <= 1:
        raise Unreadable("its score is not a number from 0 to 1")
    return float(value)


def _numeric(value: Any) -> Any:
    return float(value) if isinstance(value, str) and _NUMBER.fullmatch(value.strip()) else value


def _pair(value: dict[str, Any]) -> tuple[Any, str | None]:
    score, reason = _numeric(value["score"]), value.get("reason")
    return score if is_number(score) else repr(score), None if reason is None else str(reason)


def _planted(judged: Any) -> set[tuple[Any, str | None]]:
    """The score and reason of every object that has a score, in the data or in JSON inside its strings."""
    pairs, pending, seen = set(), [judged], set()
    while pending:
        data = pending.pop()
        if isinstance(data, dict):
            pairs |= {_pair(data)} if "score" in data else set()
            pending += data.values()
        elif isinstance(data, list):
            pending += data
        elif isinstance(data, str) and '"score"' in data and data not in seen:
            seen.add(data)
            # Flat objects are looked at alone too, since one may hide in broken JSON or in reasoning tags.
            texts = {data, *(text for text in _FLAT_OBJECT.findall(data) if '"score"' in text)}
            pending += [item.value for text in texts for item in find_json(text)]
    return pairs

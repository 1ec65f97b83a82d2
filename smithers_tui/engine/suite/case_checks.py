"""Says what is wrong with one case, in words that name the key and the likely fix."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError

from smithers_tui.engine.spelling import did_you_mean, near_miss
from smithers_tui.engine.suite.cases import Case, Expected, Rubric, StatusName
from smithers_tui.engine.suite.matchers import misuses

_BY_NAME = (["annotations"], ["approvals"])
_NEEDS = {
    "dict_type": "an object",
    "model_type": "an object",
    "list_type": "a list",
    "string_type": "text",
    "string_too_short": "some text",
    "float_type": "a number",
    "int_type": "a whole number",
    "bool_type": "true or false",
}


class Problem(NamedTuple):
    key: str | None
    message: str


def _keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


_CASE_KEYS, _INNER_KEYS = _keys(Case), {"expected": _keys(Expected), "judge": _keys(Rubric)}


def shape_problems(error: ValidationError) -> Iterator[Problem]:
    seen = set()
    for found in error.errors(include_url=False):
        steps = [str(step) for step in found["loc"]]
        # A union's error is repeated for each of its members.
        steps = steps[:1] if steps[:1] in (["id"], ["name"]) else steps[:2] if steps[:1] in _BY_NAME else steps
        where = ".".join(steps)
        if where not in seen:
            seen.add(where)
            yield Problem(steps[-1] if steps else None, _explain(found["type"], found["msg"], found["input"], steps))


def _explain(kind: str, message: str, value: Any, steps: list[str]) -> str:
    where = f'"{".".join(steps)}"' if steps else "a case"
    if steps[:1] == ["approvals"] and len(steps) > 1:
        return f'{where} must be true, false, {{"approved": false, "note": "..."}}, or a list of those.'
    if kind == "extra_forbidden":
        known = _INNER_KEYS.get(steps[0], [])
        hint = did_you_mean(steps[-1], known) or f" It takes {', '.join(known)}."
        return f'"{steps[0]}" has no key "{steps[-1]}".{hint}'
    if kind == "literal_error" and steps[-1] == "status":
        choices = get_args(StatusName)
        return f"{where} must be one of {', '.join(choices)}.{did_you_mean(str(value), choices)}"
    if steps[:1] == ["annotations"] and len(steps) > 1:
        return f'{where} must be text, a number or a boolean; nested data belongs in "metadata".'
    if kind == "string_unicode":
        return f"{where} holds half of a surrogate pair, such as \\ud83d. Remove it, or add the other half."
    if kind == "missing":
        return f"{where} is missing."
    if kind in _NEEDS:
        return f"{where} must be {_NEEDS[kind]}."
    return f"{where}: {message[0].lower()}{message[1:]}."


def meaning_problems(data: dict[str, Any]) -> Iterator[Problem]:
    """Slips that the shape allows, but that would leave a case that cannot fail."""
    for key, value in data.items():
        if key in _CASE_KEYS:
            continue
        inner = key if key in _INNER_KEYS["expected"] else near_miss(key, ("outputContains", "errorContains"))
        unchecked = not data.get("expected")
        if likely := near_miss(key, _CASE_KEYS):
            yield Problem(key, f'"{key}" is not a key of a case. Did you mean "{likely}"?')
        elif inner and ("Contains" in inner or (unchecked and (key != "status" or value in get_args(StatusName)))):
            yield Problem(key, f'"{key}" checks nothing here. Move it inside "expected", as "{inner}".')
        elif unchecked and not data.get("judge") and key.lower().startswith(("expect", "assert")):
            yield Problem(key, f'"{key}" checks nothing. Did you mean "expected"?')
    if isinstance(expected := data.get("expected"), dict):
        for key, message in misuses(expected.get("outputContains")):
            yield Problem(key, message)

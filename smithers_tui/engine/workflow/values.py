"""Python values on their way into the journal and back out."""

import dataclasses
import json
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, get_type_hints
from uuid import UUID

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from smithers_tui.engine import limits
from smithers_tui.engine.errors import HarnessFault, RunError
from smithers_tui.engine.jsontext import digest, encodable, size, too_deep

_ALREADY_JSON = (Any, dict, list, str, None, type(None), dict[str, Any])
_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, default=lambda value: to_jsonable_python(value, by_alias=False)
)


def to_json(value: Any) -> str:
    if (text := _encoded(value)) is None:
        raise _not_json("it is nested too deeply")
    return text


def _encoded(value: Any) -> str | None:
    """None if it is nested more deeply than Python can follow."""
    try:
        return encodable(_ENCODER.encode(value))
    except RecursionError:
        return None
    except (ValueError, TypeError) as error:
        problem = str(error)
    raise _not_json(problem)


def _not_json(problem: str) -> RunError:
    return RunError("OUTPUT_NOT_JSON", f"the result cannot be stored as JSON ({problem})")


def result_to_json(value: Any, owner: str) -> str:
    """A result over a limit may well be right, and cannot be graded: that is a fault, and no failure."""
    text = _encoded(value)
    if text and (taken := size(text)) > limits.VALUE_BYTES:
        raise too_large(f"the result of {owner} is {limits.megabytes(taken)}", limits.megabytes(limits.VALUE_BYTES))
    if text is None or too_deep(text):
        raise too_large(f"the result of {owner} is nested too deeply", f"{limits.DEPTH} levels")
    return text


def too_large(problem: str, limit: str) -> HarnessFault:
    remedy = "Keep large data in a file, and return its path or what there is to check."
    return HarnessFault(f"{problem}, and the limit is {limit}", code="OUTPUT_TOO_LARGE", remedy=remedy)


def from_json(text: str, adapter: TypeAdapter[Any] | None) -> Any:
    if adapter is None:
        return json.loads(text)
    try:
        return adapter.validate_json(text, by_name=True)
    except ValidationError as error:
        problem = problems(error)
    raise RunError("OUTPUT_INVALID", f"the result does not fit the task's return type: {problem}")


def return_adapter(function: Callable[..., Any]) -> TypeAdapter[Any] | None:
    try:
        returns = get_type_hints(function, include_extras=True).get("return", Any)
        return None if returns in _ALREADY_JSON else TypeAdapter(returns)
    except (NameError, PydanticUserError):
        return None


def problems(error: ValidationError) -> str:
    found = error.errors(include_url=False)
    return "; ".join(": ".join(filter(None, (".".join(map(str, e["loc"])), e["msg"]))) for e in found[:10])


def describe_arguments(arguments: dict[str, Any]) -> tuple[str, bool]:
    """Arguments as JSON text, and whether that text says everything about them.

    Objects that JSON cannot describe appear by type alone. Iterators are among them: reading would use them up.
    Arguments too large to store appear as a digest.
    """
    complete = True

    def describe(value: Any) -> Any:
        nonlocal complete
        if isinstance(value, BaseModel):
            return dict(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, date | time | timedelta | Decimal | Enum | PurePath | UUID | bytes):
            return str(value)
        complete = False
        return f"<{type(value).__name__}>"

    try:
        text = encodable(json.dumps(arguments, ensure_ascii=False, allow_nan=False, default=describe))
        if size(text) > limits.VALUE_BYTES:
            text = json.dumps({", ".join(arguments): f"<{limits.megabytes(size(text))}, digest {digest(text)}>"})
        return text, complete
    except (ValueError, TypeError, RecursionError):
        return json.dumps({name: f"<{type(value).__name__}>" for name, value in arguments.items()}), False

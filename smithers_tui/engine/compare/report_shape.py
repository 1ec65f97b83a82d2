"""What a report must look like, ours or upstream's. It comes from outside, so it is checked once, on entry.

Only what would later be shown, counted or stored is named here. A field with a default may be absent.
"""

from typing import Annotated, Any

from pydantic import AliasGenerator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from smithers_tui.engine import limits
from smithers_tui.engine.jsontext import brackets, depth
from smithers_tui.engine.suite.differences import path_text

# The last is the year 9000 in milliseconds.
Whole = Annotated[int, Field(ge=0, le=222_000_000_000_000)]
Amount = Annotated[float, Field(ge=0, le=1e15)]
_MAX_DEPTH = 3 * limits.DEPTH


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True, alias_generator=AliasGenerator(to_camel))


class _Tokens(_Shape):
    input: Whole
    output: Whole


class _Spend(_Shape):
    calls: Whole
    tokens: _Tokens
    cost_usd: Amount | None


class _Fault(_Shape):
    code: str
    message: str = ""
    remedy: str = ""
    node_id: str | None = None


class _Difference(_Shape):
    steps: list[str | int]
    note: str = ""


class _Assertion(_Shape):
    name: str = ""
    passed: bool
    differences: list[_Difference] = []
    more_differences: Whole = 0
    description: str = ""
    instructions: str = ""
    threshold: Amount = 0
    score: Amount = 0
    reason: str = ""
    model: str = ""
    question: str = ""
    called: bool = True
    raw: str | None = None
    fault: _Fault | None = None
    usage: _Spend | None = None


class _Repeats(_Shape):
    total: Whole
    passed: Whole


class _Result(_Shape):
    case_id: str
    case_digest: str | None = None
    run_id: str
    status: str
    passed: bool
    inconclusive: bool = False
    assertions: Annotated[list[_Assertion], Field(min_length=1)]
    duration_ms: Amount
    input: dict[str, Any] = {}
    output: dict[str, list[dict[str, Any]]] = {}
    metadata: dict[str, Any] = {}
    tags: list[str] = []
    fault: _Fault | None = None
    usage: _Spend | None = None
    repeats: _Repeats | None = None


class _Head(_Shape):
    suite_id: str
    run_label: str | None
    workflow_path: str
    cases_path: str
    started_at_ms: Whole
    finished_at_ms: Whole
    results: list[None]
    git_commit: str | None = None
    judge: str | None = None
    models: dict[str, str] = {}
    prompts: dict[str, str] = {}
    spending: dict[str, _Spend] = {}


def head_problem(head: dict[str, Any]) -> str | None:
    return _problem(_Head, head, ()) or _too_deep(head)


def result_problem(result: Any, text: str, position: int) -> str | None:
    """`text` is the result's JSON. With few brackets in it, its depth needs no measuring."""
    problem = _problem(_Result, result, ("results", position))
    return problem or (_too_deep(result) if brackets(text) > _MAX_DEPTH else None)


def _problem(shape: type[_Shape], value: Any, steps: tuple[str | int, ...]) -> str | None:
    try:
        shape.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        where = path_text((*steps, *first["loc"]))
        return f"it has no {where}" if first["type"] == "missing" else f"{where} has the wrong type or range"
    return None


def _too_deep(value: Any) -> str | None:
    return "it is nested too deeply" if depth(value) > _MAX_DEPTH else None

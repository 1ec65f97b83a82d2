"""A JSON Schema for case files, made from the very models that check them."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from smithers_tui.engine.suite.cases import Case
from smithers_tui.engine.suite.matchers import MATCHERS

# What an editor shows for each key. No two of the models share a key.
_DESCRIPTIONS = {
    "id": "Names the case, as a slug of at most 40 characters. By default its name, else case-001 and so on.",
    "name": "A title, which is also the id when there is none.",
    "input": "The workflow's keyword arguments.",
    "expected": "Assertions, which must all hold. The status is always checked.",
    "status": "How the run must end.",
    "output": "The whole snapshot, {output name: [row, ...]}, equal as JSON. nodeId and iteration may be left out.",
    "outputContains": (
        "A part of the snapshot: objects match by subset, arrays in any order, and an object matches an array if any "
        f"element contains it. A matcher may stand in place of a value: {', '.join(sorted(MATCHERS))}."
    ),
    "errorContains": "Text that must be in the run's error or one of its causes, in the same case.",
    "attempts": "Exactly how many attempts each of these tasks must make, by task id.",
    "judge": "Has a model score the run from 0 to 1 against a rubric.",
    "instructions": "The rubric: what a good run does.",
    "threshold": "The lowest score that passes.",
    "metadata": "Free data, copied into the report.",
    "annotations": "Free data, flat.",
    "tags": "For --tag, and for the TUI's filter.",
    "approvals": "The decision on each approval, by its id. A list gives one for each time that it is asked.",
    "approved": "False denies it.",
    "note": "What the workflow reads as the decision's note.",
    "events": "The data that answers each wait for an event, by the event's name.",
    "timers": '"skip" passes every sleep at once.',
    "stubs": "What a task or tool returns without being run, by its id.",
    "faults": "How many of a task's first attempts fail with INJECTED_FAULT, by task id.",
    "cancelAt": "The task or wait on reaching which the run is cancelled.",
}


def case_file_schema() -> dict[str, Any]:
    """Fits a list of cases, `{"cases": [...]}`, and one case alone, which is a line of a JSONL file."""
    case = Case.model_json_schema()
    definitions = {"Case": case, **case.pop("$defs")}
    # As in `parse_case`, a key that is null counts as absent.
    for name, shape in case["properties"].items():
        if {"type": "null"} not in shape.get("anyOf", ()):
            case["properties"][name] = {"anyOf": [shape, {"type": "null"}]}
    for definition in definitions.values():
        for name, shape in definition["properties"].items():
            shape["description"] = _DESCRIPTIONS[name]
    one = {"$ref": "#/$defs/Case"}
    many = {"type": "array", "items": one, "minItems": 1}
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "Smithers case file",
        "if": {"type": "array"},
        "then": many,
        "else": {"if": {"type": "object", "required": ["cases"]}, "then": {"properties": {"cases": many}}, "else": one},
        "$defs": definitions,
    }

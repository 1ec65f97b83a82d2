"""A JSON Schema for case files, made from the very models that check them."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from smithers_tui.engine.suite.cases import Case


def case_file_schema() -> dict[str, Any]:
    """Fits a list of cases, `{"cases": [...]}`, and one case alone, which is a line of a JSONL file."""
    case = Case.model_json_schema()
    definitions = case.pop("$defs")
    # As in `parse_case`, a key that is null counts as absent.
    for name, shape in case["properties"].items():
        if {"type": "null"} not in shape.get("anyOf", ()):
            case["properties"][name] = {"anyOf": [shape, {"type": "null"}]}
    one = {"$ref": "#/$defs/Case"}
    many = {"type": "array", "items": one, "minItems": 1}
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "Smithers case file",
        "if": {"type": "array"},
        "then": many,
        "else": {"if": {"type": "object", "required": ["cases"]}, "then": {"properties": {"cases": many}}, "else": one},
        "$defs": {"Case": case, **definitions},
    }

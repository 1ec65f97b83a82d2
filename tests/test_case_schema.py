"""The schema must agree with the loader, as judged by an independent validator."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from smithers_tui.engine.suite.case_schema import case_file_schema
from smithers_tui.engine.suite.cases import KEYS, parse_case

VALUES = [None, True, 2, -1, 0.5, "", "skip", [], ["a"], [1], {}, {"a": 1}, {"a": True}, {"a": "b"}, {"a": [{}]}]
VALUES += [
    {"status": "failed"},
    {"status": "done"},
    {"outputContain": 1},
    {"errorContains": ""},
    {"attempts": {"a": -1}},
]
VALUES += [{"instructions": "Be kind."}, {"instructions": "Be kind.", "threshold": 2}, {"a": {"approved": False}}]


def loads(case):
    try:
        return bool(parse_case(case))
    except ValidationError:
        return False


@pytest.mark.parametrize("key", sorted({*KEYS, "anything"}))
def test_it_accepts_just_what_the_models_accept_in_each_kind_of_file(key):
    validator = Draft202012Validator(case_file_schema())
    for case in ({key: value} for value in VALUES):
        assert {validator.is_valid(form) for form in (case, [case], {"cases": [case]})} == {loads(case)}, case


def test_the_command_prints_a_schema_that_the_example_fits(project):
    schema = project.cli("schema").json
    Draft202012Validator.check_schema(schema)
    keys = [key for definition in schema["$defs"].values() for key in definition["properties"].values()]
    assert len({key["description"] for key in keys}) == len(keys) > len(KEYS)
    lines = (Path(__file__).parents[1] / "evals/support.jsonl").read_text().splitlines()
    Draft202012Validator(schema).validate([json.loads(line) for line in lines])

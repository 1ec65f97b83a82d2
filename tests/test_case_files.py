import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.suite.case_file import load_cases

CASES = [{"id": "a", "input": {"text": "line\u2028break é"}}, {"name": "Judged One"}, {"id": 7}, {}]
LINES = [json.dumps(case, ensure_ascii=False) for case in CASES]
ECHO = """
@task
def classify():
    return {"category": "bug"}
@workflow
async def flow(text=""):
    await classify()
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.jsonl", "\ufeff" + "\r\n".join(LINES) + "\r\n"),
        ("s.JSONL", "\n\n  " + "\n \n".join(LINES)),
        ("s.ndjson", "\r".join(LINES)),
        ("s.json", "\n".join(LINES)),
        ("s.jsonl", "".join(f"\ufeff{line}\r\n" for line in LINES)),
        ("s.json", json.dumps(CASES, indent=2)),
        ("s.jsonl", json.dumps({"version": 1, "cases": CASES})),
    ],
)
def test_the_same_cases_however_they_are_saved(project, name, text):
    project.workflow(ECHO)
    project.write(name, text.encode())
    planned = project.cli("eval", "flow.py", "-c", name, "-n", "--format", "json").json["suite"]["cases"]
    assert [case["id"] for case in planned] == ["a", "judged-one", "7", "case-004"]
    assert planned[0]["input"] == CASES[0]["input"]


@pytest.mark.parametrize("name", ["evals/odd.JSONL", "evals/odd.ndjson"])
def test_every_command_reads_a_file_as_windows_saves_it(project, name):
    project.workflow(ECHO)
    ids, wrong = ["返金", "配送", "café", "cafè"], {"outputContains": {"classify": {"category": True}}}
    lines = [json.dumps({"id": case, "expected": wrong}, ensure_ascii=False) for case in ids]
    project.write(name, ("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert project.cli("eval", "flow.py", "--suite", "odd", "--format", "json").verdicts == dict.fromkeys(ids, "fail")
    assert project.cli("accept", "cafè", "--yes").code == 0
    project.cli("up", "flow.py", "--run-id", "real")
    assert project.cli("capture", "real", "--cases", name).code == 0
    verdicts = project.cli("eval", "--format", "json").verdicts
    assert list(verdicts.values()) == ["fail"] * 3 + ["pass"] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": "a"}\n\n\n{"id": "b",}\n', ":4: not valid JSON at column 12"),
        ('{"id": "a"\n{"id": "b"}\n', ":1: not valid JSON"),
        ('[\n{"id": "a"},\n{"id": "b" "x"}\n]', ":3: not valid JSON"),
        ('{"id": "a"},\n{"id": "b"}', "Remove the comma after the case"),
        ("{“id”: 1}", "plain double quotes"),
        ('{"id": 7}\n{"id": "7"}', ':2: the id "7" is already taken by line 1'),
        ('{"id": "a"}\n{"input": {"x": 1, "x": 2}}', ':2: the key "x" appears twice'),
        ('{"id": "a", "expect": {}}', 'Did you mean "expected"?'),
        ('{"id": "a", "Input": {}}', 'Did you mean "input"?'),
        (
            '[{\n"id": "a",\n"expected": {\n"outputContain": {}}}]',
            ':4: "expected" has no key "outputContain". Did you mean "outputContains"?',
        ),
        ('{"id": "a", "outputContains": {}}', 'Move it inside "expected"'),
        ('{"id": "a", "expected_output": "x"}', 'Did you mean "expected"?'),
        ('{"expected": {"status": "finishd"}}', 'Did you mean "finished"?'),
        ('{"expected": {"errorContains": ""}}', "must be some text"),
        ('{"expected": {"outputContains": {"a": {"$contain": "x"}}}}', 'Did you mean "$contains"?'),
        ('{"expected": {"outputContains": {"a": {"$regex": "("}}}}', "a valid pattern"),
        ('{"expected": {"outputContains": {"a": {"$gt": 1, "b": 2}}}}', "stands beside a matcher"),
        ('{"expected": {"outputContains": {"clasify": {}}}}', 'Did you mean "classify"?'),
        ('{"judge": {"instructions": " "}}', '"judge.instructions" must be some text'),
        ('{"judge": {"instructions": "x", "threshold": 80}}', "less than or equal to 1"),
        ('{"input": "text"}', '"input" must be an object'),
        ('{"input": {"x": NaN}}', "NaN is not a number"),
        ('{"input": {"x": 1e999}}', "1e999 is not a number"),
        ('{"id": true}', '"id" must be text'),
        ('{"id": "!!"}', "at least one letter"),
        ('{"annotations": {"a": {}}}', 'nested data belongs in "metadata"'),
        ('{"approvals": {"a": "yes"}}', "must be true, false"),
        ('{"stubs": {"clasify": 1}}', 'which is no task. Did you mean "classify"?'),
        ('{"faults": {"other": 1}}', "The workflow has: classify"),
        ('{"input": {"x": ' + "[" * 5000 + "]" * 5000 + "}}", "nested more than 100 levels"),
        ('[\n{"input": {"x": ' + "[" * 5000 + "]" * 5000 + "}}\n]", ":1: the case is nested more than 100 levels"),
        ('{"expected": {"outputContains": {"a": {"$regex": "(.{1000}){1000}"}}}}', "100,000 repeats"),
        ('{"expected": {"outputContains": {"a": {"$regex": "file{s}"}}}}', "a backslash before {s}"),
        ('{"tags": ["\\ud83d"]}', "half of a surrogate pair"),
        ('{"id": "a"}'.encode("utf-16-le"), "Save the file as UTF-8"),
        ('```json\n{"id": "a"}\n```', ":1: this is a Markdown fence"),
        ("3\n4", "a case must be an object"),
        ('{"tests": [{"id": "a"}]}', 'no "cases" list'),
        ("\n", "has no cases"),
        ('{"id": "a"}'.encode("utf-16"), "Save the file as UTF-8"),
        ('{"id": "a"}\n{"id": "é"}'.encode("cp1252"), ":2: this is not UTF-8"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_line_and_a_remedy(project, text, message):
    project.workflow(ECHO)
    project.write("evals/smoke.jsonl", text if isinstance(text, bytes) else text.encode())
    result = project.eval()
    assert result.code == 4
    assert result.json["message"].startswith("evals/smoke.jsonl")
    assert message in result.json["message"]
    assert not (project.root / ".smithers").exists()


def test_a_matchers_name_under_output_is_plain_data(project):
    path = project.cases({"expected": {"output": {"$oneOf": 1}}})
    assert load_cases(path, "s").entries[0].outputs == ("$oneOf",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('watch = ["."]', "would follow the store too"),
        ('watch = ["**.csv"]', "** stands only for folders"),
        ("watch = [1]", "must be a list of paths"),
        ("confirm_cost = nan", "must be a number"),
        ('model = "a"'.encode("utf-16-le"), "Save the file as UTF-8"),
    ],
)
def test_bad_settings_are_refused_with_a_remedy(project, text, message):
    project.write("smithers.toml", text)
    result = project.eval()
    assert result.code == 4
    assert message in result.json["message"]


def test_every_bad_case_is_reported_at_once(project):
    path = project.write("s.jsonl", '{"expect": 1}\n{"id": "ok", "owner": "kept"}\n{broken\n{"input": []}\n')
    with pytest.raises(InvalidInput) as raised:
        load_cases(path, "s.jsonl")
    assert [line.split(" ")[0] for line in str(raised.value).split("\n")] == ["s.jsonl:1:", "s.jsonl:3:", "s.jsonl:4:"]


PIECES = [
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "\n",
    "\r",
    '"cases"',
    '"id"',
    '"input"',
    '"expected"',
    '"\\ud800"',
    "1",
    "null",
]


@given(text=st.lists(st.sampled_from([*PIECES, '{"id":"a"}', '"tags"']), max_size=12).map("".join))
def test_any_text_gives_cases_at_their_true_places_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.jsonl"
    path.write_bytes(text.encode())
    try:
        entries = load_cases(path, "fuzz.jsonl").entries
    except InvalidInput as error:
        assert str(error).startswith("fuzz.jsonl")
    else:
        assert all(text[entry.start :].startswith(entry.source) for entry in entries)

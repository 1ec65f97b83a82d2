"""Report files from elsewhere: ours, upstream's, and broken ones."""

import copy
import io
import json
import os
from contextlib import suppress
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tui_support import tui

from smithers_tui.engine.compare import json_stream
from smithers_tui.engine.compare.comparison import Comparison
from smithers_tui.engine.compare.reports import Report, open_report
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.suite.report import report_chunks, shareable_results
from smithers_tui.exports.files import FORMATS
from smithers_tui.exports.of_comparison import comparison_sheet
from smithers_tui.exports.of_run import run_sheet
from smithers_tui.text.lines import plain_text
from smithers_tui.text.results import result_lines

FLOW = """
    @task
    async def classify(ticket: str):
        if ticket == "down":
            raise HarnessFault("the shop is closed")
        if ticket == "boom":
            raise ValueError("no such order")
        return {"category": "billing"}

    @workflow(judge=FunctionAgent(lambda prompt: '{"score": 0.25, "reason": "too curt"}'))
    async def flow(ticket: str):
        await classify(ticket)
"""
WANTS_BUG = {"outputContains": {"classify": [{"category": "bug"}]}}
CASES = [
    {"id": "good", "input": {"ticket": "refund"}},
    {"id": "wrong", "input": {"ticket": "crash"}, "expected": WANTS_BUG, "tags": ["bugs"]},
    {"id": "curt", "input": {"ticket": "hello"}, "judge": {"instructions": "Be kind."}},
    {"id": "down", "input": {"ticket": "down"}},
    {"id": "boom", "input": {"ticket": "boom"}},
]


def upstream_result(case, ticket, *assertions, **other):
    """As smithers-orchestrator 0.32.0 writes one."""
    row = {"runId": f"eval-{case}", "nodeId": "classify", "iteration": 0, "category": "billing"}
    output = {"classify": [{**row, "__smithersProvenanceSeq": 0}], "draft": []}
    status = {"name": "status", "passed": True, "expected": "finished", "actual": "finished"}
    return {
        **{"caseId": case, "runId": f"eval-{case}", "expectedStatus": "finished", "status": "finished"},
        **{"passed": not assertions, "inconclusive": False, "assertions": [status, *assertions], "durationMs": 12},
        **{"input": {"ticket": ticket}, "output": output, "metadata": {}, **other},
    }


def upstream_report():
    def red(expected):
        return {"name": "outputContains", "passed": False, "expected": expected, "actual": {}}

    judge = {"description": "LLM judge score >= 0.8: Be kind.", "passed": False, "score": 0.25}
    died = upstream_result("down", "down", status="error", passed=False, inconclusive=True, error="ECONNREFUSED")
    died["assertions"][0] |= {"passed": False, "actual": "error"}
    del died["output"]
    results = [
        upstream_result("good", "refund"),
        upstream_result("wrong", "crash", red(WANTS_BUG["outputContains"])),
        upstream_result("curt", "hello", {**judge, "reason": "too curt"}),
        upstream_result("strict", "hello", red({"classify": {"category": "billing"}})),
        died,
    ]
    paths = {"workflowPath": "/ci/flow.tsx", "casesPath": "/ci/smoke.jsonl"}
    return {"suiteId": "smoke", "runLabel": None, **paths, "startedAtMs": 1, "finishedAtMs": 61, "results": results}


def our_report(project, *flags):
    project.workflow(FLOW)
    project.cases(*CASES)
    return project.eval(*flags).report


def opened(project, report):
    return open_report(project.write("ci.json", json.dumps(report).encode()), project.root)


def told(project, report):
    store, run = opened(project, report)
    with store:
        return {result.case_id: plain_text(result_lines(result)) for result in shareable_results(store, run)}


@pytest.mark.parametrize("flags", [(), ("--no-include-output",), ("--no-include-input",), ("--repeat", 2)])
def test_our_report_is_read_without_loss(project, flags):
    report = our_report(project, *flags)
    store, run = opened(project, {"eval": report})
    with store:
        again = json.loads(b"".join(report_chunks(store, run)))
    assert again["results"] == report["results"]
    assert again["summary"] == report["summary"]


def test_upstreams_report_gains_diffs_and_keeps_its_verdicts(project):
    cases = told(project, upstream_report())
    assert 'classify[0].category\n        - "bug"\n        + "billing"' in cases["wrong"]
    assert "0.25, needs 0.80" in cases["curt"] and "too curt" in cases["curt"]
    assert "FAIL  outputContains" in cases["strict"] and "stricter rules" in cases["strict"]
    assert "FAULT" in cases["down"] and "ECONNREFUSED" in cases["down"]


def test_upstreams_report_without_outputs_invents_no_diff(project):
    report = upstream_report()
    for result in report["results"]:
        result.pop("output", None)
    assert "leaves the output out" in told(project, report)["wrong"]


def test_the_same_cases_compare_across_the_two_tools(project):
    our_report(project)
    project.write("theirs.json", json.dumps(upstream_report()))
    found = project.cli("compare", "theirs.json", ".smithers/evals/smoke.json", "--format", "json").json["comparison"]
    assert (found["unchanged"], found["stillRed"], found["edited"]) == (["good"], ["wrong", "curt"], [])


@pytest.mark.parametrize("whose", ["ours", "upstream's"])
async def test_the_tui_opens_a_report_without_its_store(project, monkeypatch, tmp_path, whose):
    report = our_report(project) if whose == "ours" else upstream_report()
    (elsewhere := tmp_path / "elsewhere/.git").mkdir(parents=True)
    monkeypatch.chdir(elsewhere.parent)
    (elsewhere.parent / "ci.json").write_text(json.dumps(report))
    async with tui(workflow="ci.json") as ui:
        await ui.until("smoke (report)")
        await ui.until('- "bug"')
        await ui.press("n")
        await ui.until("too curt")
        await ui.press("]", "]")
        await ui.until("billing")


def with_result(**changes):
    report = upstream_report()
    report["results"][1] |= changes
    return json.dumps(report)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not valid JSON"),
        ('{"suiteId": "smoke", "results": [', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (b"\xff\xfe{}", "not UTF-8"),
        ("[]", "not a JSON object"),
        ('{"code": "INVALID_INPUT", "message": "no"}', "it has no suiteId"),
        ('{"schemaVersion": 99}', "newer smithers-tui"),
        (with_result(passed="false"), "results[1].passed has the wrong type"),
        (with_result(output={"classify": [1]}), "results[1].output.classify[0] has the wrong type"),
        (with_result(assertions=[]), "results[1].assertions"),
        (with_result(durationMs=-1), "results[1].durationMs"),
        (with_result(input={"amount": float("nan")}), "NaN is not a number"),
        (with_result(caseId="good"), 'the case "good" 2 times'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_report_is_refused_with_its_fault(project, text, said):
    project.write("bad.json", text)
    exited = project.cli("compare", "bad.json", "bad.json")
    assert exited.code == 4
    assert "bad.json" in exited.err and said in exited.err


def test_a_report_can_come_through_a_pipe_with_its_keys_in_any_order(project):
    project.write("plain.json", json.dumps(upstream_report()))
    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "w") as pipe:
        pipe.write("\ufeff" + json.dumps({"baseline": {}, "eval": upstream_report()}, sort_keys=True, indent="\t"))
        pipe.close()
        compared = project.cli("compare", f"/dev/fd/{reader}", "plain.json", "--format", "json")
    assert compared.json["comparison"]["comparable"] == 4


def test_reading_json_in_pieces_agrees_with_reading_it_whole(monkeypatch):
    def read(stream):
        if stream.peek() == "{":
            return {key: read(stream) for key in stream.keys()}  # noqa: SIM118
        return [stream.value()[0] for _ in stream.elements()] if stream.peek() == "[" else stream.value()[0]

    def in_pieces(text):
        stream = json_stream.JsonStream(io.StringIO(text))
        return (read(stream), stream.end())[0]

    def outcome(parse, text):
        try:
            return parse(text)
        except ValueError:
            return "refused"

    whole, chance = '{"a": [1.5e+1, -20, "x\\"y", {"b": [null]}, true],\n"c": {}, "d": [], "e": 12.25}', Random(0)
    for _ in range(3000):
        monkeypatch.setattr(json_stream, "CHUNK", chance.randint(1, 12))
        at = chance.randrange(len(whole))
        text = whole[:at] + chance.choice(["", *' ,:"[]{}1']) + whole[at + chance.choice([0, 1, 99]) :]
        assert outcome(in_pieces, text) == outcome(json.loads, text), text


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


def test_whatever_is_wrong_in_a_report_it_is_refused_or_shown(project):
    reports = [our_report(project), upstream_report()]
    spots = [(report, path) for report in reports for path in places(report) if path]
    odd = [None, True, -1, 2**70, 1e308, float("inf"), "", "\ud800", [], [None], {}, {"$regex": 1}, {"a": [{}]}, ...]

    @settings(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(range(len(spots))), st.sampled_from(odd))
    def check(spot, value):
        report, (*steps, last) = copy.deepcopy(spots[spot])
        holder = report
        for step in steps:
            holder = holder[step]
        if value is ...:
            del holder[last]
        else:
            holder[last] = value
        path = project.write("ci.json", json.dumps(report).encode())
        with suppress(InvalidInput), Report(path) as damaged:
            export(comparison_sheet(Comparison(other, damaged)))
            store, run = damaged.stored(project.root, damaged.rows)
            with store:
                export(run_sheet(store, run))

    def export(sheet):
        assert all("".join(write(sheet)).encode() for write in FORMATS.values())

    with Report(project.write("other.json", json.dumps(reports[1]))) as other:
        check()

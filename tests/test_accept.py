import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_matching import canonical, values

from smithers_tui.engine.suite.cases import parse_case
from smithers_tui.engine.suite.grading import check
from smithers_tui.engine.triage.accept import accepting
from smithers_tui.engine.triage.splice import splice
from smithers_tui.engine.workflow.records import Outcome

FLOW = """
@task
def look(n: int):
    if n == 0:
        raise HarnessFault("down")
    return {"double": 2 * n, "query": {"$gt": n}, "sign": 1 // n}
@workflow
async def flow(n: int):
    await look(n)
"""


def test_accept_changes_only_the_bytes_of_the_wrong_value(project):
    project.workflow(FLOW)
    before = (
        '\ufeff{"id":"é","input":{"n":1}}\r\n\r\n'
        '  {"id" : "b", "input": {"n": 2}, "x": 1.50,'
        ' "expected": {"outputContains": {"look": {"double":   5 , "sign": 0.0}}}}'
    )
    path = project.write("evals/smoke.jsonl", before.encode())
    project.eval()
    assert project.cli("accept", "b").code == 1
    assert path.read_bytes() == before.encode()
    assert "expected.outputContains.look.double" in project.cli("accept", "b", "--yes").out
    assert path.read_bytes() == before.replace("   5 ,", "   4 ,").encode()
    assert project.eval().code == 0


def test_data_that_looks_like_a_matcher_is_escaped(project):
    project.workflow(FLOW)
    project.cases({"id": "a", "input": {"n": 1}, "expected": {"outputContains": {"look": {"query": 1, "gone": 1}}}})
    project.eval()
    project.cli("accept", "a", "--yes")
    expected = json.loads(project.read("evals/smoke.jsonl"))["expected"]["outputContains"]
    assert expected == {"look": {"query": {"$literal": {"$gt": 1}}, "gone": {"$absent": True}}}


@pytest.mark.parametrize(
    ("name", "why"), [("good", "passes already"), ("lost", "inconclusive"), ("bad", "has changed")]
)
def test_accept_refuses_what_it_should(project, name, why):
    project.workflow(FLOW)
    cases = [{"id": "good", "input": {"n": 1}}, {"id": "lost", "input": {"n": 0}}, {"id": "bad", "input": {"n": "x"}}]
    project.cases(*cases)
    project.eval()
    before = project.cases(*cases[:2], {"id": "bad", "input": {"n": "y"}}).read_bytes()
    assert why in project.cli("accept", name, "--yes").err
    assert (project.root / "evals/smoke.jsonl").read_bytes() == before


@given(values, values, st.sampled_from([None, 2]))
def test_a_splice_holds_the_new_value_and_keeps_the_bytes_around_it(old, new, indent):
    assert canonical(json.loads(splice(json.dumps(old, indent=indent), new))) == canonical(new)
    around = '{ "x" :1.50,"v":\t%s ,\r\n"y":[ 1e0 ]}'
    before, after = around.split("%s")
    edited = splice(around % json.dumps(old, indent=indent), {"x": 1.5, "v": new, "y": [1]})
    assert canonical(json.loads(edited.removeprefix(before).removesuffix(after))) == canonical(new)


@given(values, values, st.sampled_from(["output", "outputContains"]))
def test_an_accepted_case_passes(expected, actual, kind):
    outcome = Outcome("finished", {"t": [{"nodeId": "t", "iteration": 0, "v": actual}]})
    case = accepting({"expected": {kind: {"t": [{"v": expected}]}}}, outcome)
    assert check(parse_case(case), outcome).verdict == "pass"

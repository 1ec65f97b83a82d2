import pytest
from provider import Response

from smithers_tui.engine.stats import paired_p_value, wilson_interval

FLOW = """
first = Task("first", agent=Agent(), prompt="first {{ name }}")
second = Task("second", agent=Agent(), prompt=Path("second.md"))
@workflow
async def flow(name):
    await first(name=name)
    await second(name=name)
"""


def case(name, wanted="yes", **more):
    return {"id": name, "input": {"name": name}, "expected": {"outputContains": {"second": {"text": wanted}}}, **more}


def answering(provider, **answers):
    """Each named case gets its answers in turn; others get "yes"."""

    def answer(request):
        task, name = request.prompt.split()[:2]
        left = answers.get(name) if task == "second" else None
        return (left.pop(0) if len(left) > 1 else left[0]) if left else "yes"

    provider.answer = answer


@pytest.fixture
def before(project, provider):
    project.workflow(FLOW)
    project.write("second.md", "second {{ name }}")
    project.cases(*map(case, ("same", "regressed", "fixed", "red", "lost", "removed", "edited")))
    answering(provider, fixed=["no"], red=["no"])
    project.eval("--run-label", "main", "--report", "main.json")
    return project


def test_compare_sorts_cases_and_says_what_changed(before, provider):
    before.write("second.md", "second {{ name }} please")
    before.cases(
        case("same", tags=["only-a-note"]),
        *map(case, ("regressed", "fixed", "red", "lost", "added")),
        case("edited", "no"),
    )
    answering(provider, regressed=["no"], red=["no"], lost=[Response(status=401)])
    before.eval()
    stored = before.cli("compare", "main", "2", "--format", "json")
    comparison = stored.json["comparison"]
    names = {"regressed": "regressed", "fixed": "fixed", "stillRed": "red", "noVerdict": "lost", "unchanged": "same"}
    for key, name in (names | {name: name for name in ("added", "removed", "edited")}).items():
        assert comparison[key] == [name]
    assert (stored.code, comparison["comparable"], comparison["a"]["passed"], comparison["b"]["passed"]) == (0, 4, 2, 2)
    assert comparison["changed"][0] == 'prompt "second"'
    assert "could be noise" in comparison["conclusion"]
    assert before.cli("compare", "main.json", ".smithers/evals/smoke.json", "--format", "json").json == stored.json
    before.cli("baseline", "main")
    text = before.cli("compare", "baseline", "2", "--fail-on-regression")
    assert text.code == 1
    assert "First diverged at second" in text.out


def test_a_pass_that_lost_its_verdict_does_not_get_through(before, provider):
    answering(provider, lost=[Response(status=401)])
    before.eval()
    assert before.cli("compare", "1", "2", "--fail-on-regression").code == 5
    assert before.cli("compare", "1", "9").code == 4


def test_cases_with_another_judge_are_not_comparable(project, provider):
    project.workflow("ask = Task('ask', agent=Agent(), prompt='hi')\n@workflow\nasync def flow(): await ask()")
    project.cases({"id": "a", "judge": {"instructions": "Polite."}})
    provider.answer = lambda request: {"score": int(request.model == "test")} if "Rubric" in request.text else "hi"
    project.eval()
    project.eval("--judge-model", "strict")
    comparison = project.cli("compare", "1", "2", "--format", "json").json["comparison"]
    assert (comparison["otherJudge"], comparison["regressed"]) == (["a"], [])


@pytest.mark.parametrize(
    ("answers", "extra", "code", "listed"),
    [
        ({}, [], 0, {}),
        ({"regressed": ["no"]}, [], 1, {"confirmedRegressions": ["regressed"]}),
        ({"regressed": ["no", "yes"]}, [], 0, {"flaky": ["regressed"]}),
        ({"regressed": ["no", Response(status=401)]}, [], 5, {"inconclusive": ["regressed"]}),
        ({"new": ["no"]}, ["new"], 1, {"newFailing": ["new"]}),
    ],
)
def test_the_baseline_gate(before, provider, answers, extra, code, listed):
    before.cases(*map(case, ("same", "regressed", "red", *extra)))
    answering(provider, red=["no"], **{name: list(given) for name, given in answers.items()})
    result = before.eval("--baseline", "main.json", "--report", "main.json")
    gate = {key: value for key, value in result.json["baseline"].items() if value and key != "verdict"}
    assert (result.code, gate) == (code, {"knownFailing": ["red"], **listed})


def test_more_repeats_do_not_let_a_regression_through(before, provider):
    before.cases(case("same"), case("regressed"))
    answering(provider, same=["no", "yes"], regressed=["yes", "no", "no", "yes", "no"])
    result = before.eval("--baseline", "main.json", "--repeat", 3)
    gate = result.json["baseline"]
    assert (result.code, gate["confirmedRegressions"], gate["flaky"]) == (1, ["regressed"], ["same"])


def test_a_regression_never_becomes_its_own_baseline(before, provider):
    before.write(".smithers/evals/smoke.json", before.read("main.json"))
    before.cases(case("regressed"))
    answering(provider, regressed=["no"])
    results = [before.eval("--baseline", ".smithers/evals/smoke.json") for _ in range(2)]
    assert [(r.code, r.report["reportPath"]) for r in results] == [(1, ".smithers/evals/smoke.latest.json")] * 2


def test_runs_with_no_comparable_case_do_not_get_through(before):
    before.cases(case("other", "no"))
    before.eval()
    assert before.cli("compare", "main.json", "2", "--fail-on-regression").code == 5


def test_statistics():
    assert wilson_interval(9, 12) == pytest.approx((0.4677, 0.9111), abs=1e-4)
    assert wilson_interval(0, 0) is None
    assert paired_p_value(6, 0) == 2 / 64
    assert paired_p_value(1, 8) == 20 / 512
    assert paired_p_value(0, 0) == paired_p_value(2000, 2000) == 1

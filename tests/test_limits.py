"""What is over a limit is refused by name, and nothing that a user writes can hang a run.

Limits on size are lowered here, where the test would otherwise need hundreds of megabytes.
"""

import json
import random
import tracemalloc

import pytest

from smithers_tui.engine import limits
from smithers_tui.engine.errors import HarnessFault, InvalidInput, RunError
from smithers_tui.engine.suite.case_file import load_cases
from smithers_tui.engine.suite.differences import contains_differences
from smithers_tui.engine.workflow.prompts import load_prompt, render, variables
from smithers_tui.text.diffs import text_diff, word_diff


def nested(value, levels):
    return value if levels == 0 else [nested(value, levels - 1)]


def test_a_file_that_is_too_large_is_refused_unread(project):
    for limit, load in (
        (limits.CASE_FILE_BYTES, lambda path: load_cases(path, "large")),
        (limits.PROMPT_FILE_BYTES, lambda path: load_prompt(path, "flow.py", 1)),
    ):
        with (path := project.root / "large").open("wb") as sparse:
            sparse.truncate(limit + 1)
        with pytest.raises(InvalidInput, match=f"large: it is .* MB, and the limit is {limit // 10**6:,} MB"):
            load(path)


def test_a_case_that_is_too_large_is_named_by_its_line(project, monkeypatch):
    monkeypatch.setattr(limits, "VALUE_BYTES", 1_000_000)
    with pytest.raises(InvalidInput, match=r"^s:2: the case is 2 MB, and the limit is 1 MB"):
        load_cases(project.write("s", '{}\n{"input": {"text": "' + "é" * 600_000 + '"}}'), "s")


def test_a_result_over_a_limit_makes_only_its_own_case_inconclusive(project):
    project.workflow("""
        from functools import reduce
        from smithers_tui.engine import limits
        limits.VALUE_BYTES, limits.RUN_BYTES = 1_000_000, 2_000_000
        @task(retries=2)
        def make(size, depth, unused):
            return reduce(lambda inner, _: [inner], range(depth), "x" * size)
        @workflow
        async def flow(size=1, depth=0, times=1, returned=0, given=0):
            for _ in range(times):
                try:
                    await make(size, depth, "x" * given)
                except Exception:
                    pass
            return "x" * returned
    """)
    inputs = {
        "large": {"size": 1_500_000},
        "deep": {"depth": 101},
        "deeper": {"depth": 5000},
        "many": {"size": 900_000, "times": 10},
        "returned": {"returned": 1_500_000},
        "given": {"given": 1_500_000},
    }
    deepest = {"input": {"depth": 100}, "expected": {"outputContains": {"make": {"value": nested("y", 96)}}}}
    project.cases(*({"id": name, "input": given} for name, given in inputs.items()), {"id": "deepest", **deepest})
    result = project.eval("-j", 6, "--html", "r.html")
    assert list(result.verdicts.values()) == ["inconclusive"] * 5 + ["pass", "fail"]
    assert [case["fault"]["message"] for case in result.report["results"][:5]] == [
        "the result of task make is 2 MB, and the limit is 1 MB",
        *["the result of task make is nested too deeply, and the limit is 100 levels"] * 2,
        "with make, the run's results are 3 MB, and the limit is 2 MB",
        "the result of the workflow is 2 MB, and the limit is 1 MB",
    ]
    assert "too deeply nested" in project.cli("accept", "deepest", "--yes").err


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ 9 ** (9 ** 9) }}", "thousands of digits"),
        ("{% set n = namespace(x=3) %}{% for _ in range(99) %}{% set n.x = n.x * n.x %}{% endfor %}", "digits"),
        ("{{ 'a' * 10 ** 10 }}", "MB of text"),
        ("{{ 10 ** 10 * [1] }}", "MB of text"),
        ("{% set n = namespace(x='a') %}{% for _ in range(99) %}{% set n.x = n.x ~ n.x %}{% endfor %}", "MB of text"),
        ("{% set n = namespace(x='a') %}{% for _ in range(99) %}{% set n.x = n.x + n.x %}{% endfor %}", "MB of text"),
        ("{% set all %}{% for _ in range(999) %}{{ 'a' * 99999 }}{% endfor %}{% endset %}", "MB of text"),
        ("{% for _ in range(10 ** 9) %}{% endfor %}", "Range too big"),
        ("{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}", "loop turns"),
        ("{% set list = [1] %}{% for _ in list %}{{ list.append(1) }}{% endfor %}", "loop turns"),
        ("{% macro f(n) %}{% if n %}{{ f(n - 1) ~ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}", "loop turns"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "without end"),
    ],
)
def test_a_template_cannot_run_away(monkeypatch, template, words):
    monkeypatch.setattr(limits, "TEMPLATE_STEPS", 1000)
    monkeypatch.setattr(limits, "VALUE_BYTES", 1_000_000)
    assert variables(template) == set()
    with pytest.raises(RunError, match=words):
        render(template, {})


def test_a_bounded_template_means_what_it_did(monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_STEPS", 3)
    template = "{% for x in xs if x %}{{ loop.index }}/{{ loop.length }} {{ x ** 2 ~ ('-' * 2 + '>') }}{% endfor %}"
    assert [render(template, {"xs": [2, 0, 3]}) for _ in range(2)] == ["1/2 4-->2/2 9-->"] * 2
    with pytest.raises(InvalidInput, match="nested too deeply"):
        variables("{{" + "(" * 500 + "1" + ")" * 500 + "}}")


def differences(expected, actual):
    return contains_differences({"t": {"v": expected}}, {"t": [{"v": actual}]})


@pytest.mark.parametrize("make", [int, lambda n: {"id": n, "kind": "a"}, lambda n: {"kind": n % 3}])
def test_long_arrays_in_another_order_match_within_the_limit(make):
    rows = [make(n) for n in range(3000)]
    assert not differences(rows, random.Random(0).sample(rows, len(rows)))


def test_nested_arrays_take_no_exponential_time():
    assert [(found.expected, found.actual) for found in differences(nested(1, 90), nested(2, 90))] == [(1, 2)]


def test_matching_that_takes_too_long_gives_no_verdict_unless_it_is_known(monkeypatch):
    monkeypatch.setattr(limits, "MATCH_SECONDS", 0.05)
    numbers = list(range(5000))
    with pytest.raises(HarnessFault, match="matching outputContains took over"):
        differences([{"$approx": [n, 0]} for n in numbers], numbers[::-1])
    with pytest.raises(HarnessFault, match="matching the pattern"):
        differences({"$regex": "^(a|aa)+$"}, "a" * 5000 + "!")
    slow_to_explain = {"a": 1, "b": {"$regex": "^(a|aa)+$"}}
    assert [found.note for found in differences(slow_to_explain, {"b": "a" * 5000 + "!"})] == ["too large to say where"]


def test_a_diff_of_text_that_repeats_itself_ends_and_is_true():
    old, new = "x" + ".," * 1400, ".,," * 199
    minus, plus = word_diff(old, new)
    assert ("".join(text for text, _ in minus), "".join(text for text, _ in plus)) == (old, new)
    signs = [line.lead[0][0].strip() for line in text_diff("a\n" * 5000, "a\nb\n" * 5000) if line.lead]
    assert signs.count("+") - signs.count("-") == 5000


def test_nothing_of_a_finished_case_stays_in_memory(project):
    """Of 10 MB of outputs, neither the supervisor, up to the report, nor the runner holds a third."""
    project.workflow("""
        import gc, tracemalloc
        @task
        async def pad(n):
            return "x" * 100_000
        @workflow
        async def flow(n):
            tracemalloc.start()
            await pad(n)
            if n == 99:
                gc.collect()
                Path("held").write_text(str(tracemalloc.get_traced_memory()[0]))
    """)
    project.cases(*({"input": {"n": n}} for n in range(100)))
    project.eval("--max-cases", 1)
    tracemalloc.start()
    try:
        assert project.cli("eval", "flow.py", "--cases", "evals/smoke.jsonl", "--junit", "r.xml").code == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(peak, json.loads(project.read("held"))) < 3_000_000


def test_an_error_too_long_to_keep_gets_no_verdict(project):
    project.workflow("@workflow\nasync def flow(size): raise ValueError('x' * size + 'needle')")
    expected = {"status": "failed", "errorContains": "needle"}
    project.cases(*({"id": size, "input": {"size": size}, "expected": expected} for size in (9, 5_000_000)))
    result = project.eval()
    assert result.verdicts == {"9": "pass", "5000000": "inconclusive"}
    assert result.results["5000000"]["fault"]["code"] == "OUTPUT_TOO_LARGE" and len(result.out) < 20_000

"""The command's flags, report and output."""

import json
import subprocess
import sys

import pytest

FLOW = """
@task
def shout(text: str):
    if text == "down":
        raise HarnessFault("the database is down")
    return {"loud": text.upper()}
@workflow
async def flow(text: str = "hi"):
    await shout(text)
"""


def case(name, text="hi", loud="HI", **more):
    return {"id": name, "input": {"text": text}, "expected": {"outputContains": {"shout": {"loud": loud}}}, **more}


@pytest.fixture
def suite(project):
    project.workflow(FLOW)
    project.cases(
        case("good", tags=["x"], metadata={"owner": "me"}), case("bad", "yo", tags=["y"]), case("lost", "down")
    )
    return project


def test_the_report(suite):
    result = suite.eval("--run-label", "Try 1", "-j", 3)
    report = result.report
    assert report == json.loads(suite.read(".smithers/evals/smoke.json"))
    assert [report[key] for key in ("suiteId", "runLabel", "workflowPath", "casesPath", "reportPath")] == [
        "smoke",
        "try-1",
        "flow.py",
        "evals/smoke.jsonl",
        ".smithers/evals/smoke.json",
    ]
    assert report["summary"].items() >= {"total": 3, "passed": 1, "failed": 2, "inconclusive": 1}.items()
    assert list(result.results) == ["good", "bad", "lost"]
    good, bad, lost = report["results"]
    assert (good["runId"], good["metadata"]) == ("eval-smoke-try-1-good", {"owner": "me"})
    assert good["assertions"][0] == {"name": "status", "passed": True, "expected": "finished", "actual": "finished"}
    assert bad["assertions"][1]["actual"] == bad["output"]
    assert (
        bad["assertions"][1]["differences"][0].items()
        >= {"path": "shout[0].loud", "expected": "HI", "actual": "YO"}.items()
    )
    assert lost["error"]["message"] == "the database is down"
    assert str(suite.root) not in result.out
    assert suite.read(".smithers/store/.gitignore") == "*\n"
    assert suite.eval("--run-label", "try-1").results["good"]["runId"] == "eval-smoke-try-1-good-2"


def test_text_output(suite):
    result = suite.cli("eval")
    assert result.out.splitlines()[:-1] == [
        "FAIL  bad  1 of 2 assertions failed",
        "  FAIL  outputContains   - expected  + actual",
        "        shout[0].loud",
        '          - "HI"',
        '          + "YO"',
        "",
        "INCON lost  no verdict: a fault kept it from being graded",
        "  FAULT HARNESS_FAULT  in shout",
        "        the database is down",
        "",
        "FAIL  smoke #1  1 pass  1 fail  1 inconclusive  50% pass (95% CI 9–91%)",
    ]


@pytest.mark.parametrize(
    ("flags", "code", "cases"),
    [
        (["--case", "good"], 0, ["good"]),
        (["--case", "good", "--case", "lost"], 5, ["good", "lost"]),
        (["--tag", "y"], 1, ["bad"]),
        (["--sample", 2, "--seed", 1], 5, ["good", "lost"]),
    ],
)
def test_a_selection_writes_a_partial_report(suite, flags, code, cases):
    result = suite.eval(*flags)
    assert (result.code, list(result.results)) == (code, cases)
    assert [path.name for path in (suite.root / ".smithers/evals").iterdir()] == ["smoke.partial.json"]


def test_only_failed_goes_by_each_cases_latest_verdict(suite):
    suite.eval()
    suite.cases(case("good"), case("bad"), case("lost", "down"))
    suite.eval("--case", "bad")
    assert list(suite.eval("--only-failed").results) == ["lost"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--case", "god"], 'Did you mean "good"?'),
        (["--tag", "z"], 'no case has the tag "z"'),
        (["--only-failed"], "no case is red"),
        (["--resume"], "no interrupted run"),
        (["-j", "0"], "--concurrency should be greater than or equal to 1"),
        (["--timeout", "nan"], "--timeout"),
        (["--concurency", "2"], "--concurrency"),
        (["--report", "flow.py", "--force"], "is an input of this run"),
        (["--report", "notes.json"], "Pass --force"),
        (["--report", "flow.py/report.json"], "not a writable folder"),
        (["--baseline", "notes.json"], "is not a report"),
        (["--cases", "missing.jsonl"], "Cannot read missing.jsonl"),
    ],
)
def test_bad_flags_exit_4_and_run_nothing(suite, flags, message):
    suite.write("notes.json", '{"mine": 1}')
    result = suite.eval(*flags)
    assert result.code == 4
    assert message in result.json["message"]
    assert not (suite.root / ".smithers").exists()
    assert suite.read("notes.json") == '{"mine": 1}'


def test_a_dry_run_names_the_models_and_writes_nothing(project, provider):
    project.workflow("ask = Task('ask', agent=Agent(), prompt='hi')\n@workflow\nasync def flow(): await ask()")
    project.cases({"name": "Judged One", "judge": {"instructions": "Polite."}}, {})
    before = sorted(project.root.rglob("*"))
    plan = project.eval("--dry-run", "--max-cases", 1).json["suite"]
    assert (plan["totalCases"], plan["plannedCases"], plan["models"]) == (2, 1, [plan["judge"]])
    assert (
        plan["cases"][0].items()
        >= {"id": "judged-one", "name": "Judged One", "expected": {"status": "finished"}}.items()
    )
    assert plan["cases"][0]["judge"] == {"instructions": "Polite.", "threshold": 0.8}
    assert "openai/test" in project.cli("eval", "-n").out
    assert (sorted(project.root.rglob("*")), provider.requests) == (before, [])


def test_a_suite_name_belongs_to_one_file(suite):
    suite.eval()
    suite.cases(case("other"), name="more/smoke.jsonl")
    assert "--suite" in suite.cli("eval", "flow.py", "-c", "more/smoke.jsonl").err
    assert suite.cli("eval", "flow.py", "-c", "more/smoke.jsonl", "-s", "more").code == 0


def test_settings_give_defaults_that_flags_override(suite):
    suite.workflow(FLOW.replace("upper", "lower"), "other.py")
    suite.write("smithers.toml", '[defaults]\nmax-cases = 2\n[suites.smoke]\nworkflow = "other.py"\nmax_cases = 1')
    assert suite.cli("eval", "--format", "json").verdicts == {"good": "fail"}
    assert suite.eval("--max-cases", 2).verdicts == {"good": "pass", "bad": "fail"}
    suite.write("smithers.toml", "[suites.smoke]\nconcurency = 2")
    assert 'Did you mean "concurrency"?' in suite.eval().json["message"]


def test_repeat_makes_real_calls_and_marks_flaky_cases(project, provider):
    project.workflow("ask = Task('ask', agent=Agent(), prompt='hi')\n@workflow\nasync def flow(): await ask()")
    project.cases({"expected": {"outputContains": {"ask": {"text": "yes"}}}})
    provider.script("yes", "no", "yes")
    result = project.eval("--repeat", 3)
    assert (result.code, len(provider.requests)) == (1, 3)
    assert result.only["repeats"] == {"total": 3, "passed": 2, "flaky": True}
    assert result.only["output"]["ask"][0]["text"] == "no"


def test_max_cost_needs_a_price_and_then_stops_the_calls(project, provider):
    project.workflow("ask = Task('ask', agent=Agent(), prompt='hi')\n@workflow\nasync def flow(): await ask()")
    project.cases({}, {}, {}, {})
    assert project.eval().report["costUsd"] is None
    assert "needs a price for openai/test" in project.eval("--max-cost", 1).json["message"]
    project.write("smithers.toml", '[prices]\n"openai/test" = { input = 100000, output = 0 }')
    result = project.eval("--max-cost", 2)
    assert (result.code, result.report["costUsd"], result.report["summary"]["inconclusive"]) == (5, 2, 2)


@pytest.mark.parametrize(
    ("flag", "hidden"), [("--no-include-output", "CONFIDENTIAL"), ("--no-include-input", "confidential")]
)
def test_withheld_text_is_in_no_field_and_no_output(project, provider, flag, hidden):
    project.workflow("""
        @task
        def shout(text):
            return {"loud": text.upper(), "echo": text, text.upper(): 1}
        @workflow
        async def flow(text, fail=False):
            result = await shout(text)
            if fail:
                raise ValueError(result)
    """)
    given = {"text": "confidential"}
    project.cases(
        {"input": given, "expected": {"output": {"shout": [{}]}}, "judge": {"instructions": "Polite."}},
        {"input": given, "expected": {"outputContains": {"shout": {"loud": "CONFIDENTIAL", "echo": "confidential"}}}},
        {"input": {**given, "fail": True}, "expected": {"errorContains": "x"}},
    )
    provider.script({"score": 0, "reason": "It says CONFIDENTIAL to confidential."})
    flags = (flag, "--judge-provider", "openai-compatible", "--judge-model", "m", "--log-dir", "logs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SMITHERS_JUDGE_BASE_URL", provider.url)
        texts = [project.eval(*flags).out, project.cli("eval", *flags).out, project.read(".smithers/evals/smoke.json")]
    texts += [path.read_text() for path in (project.root / "logs").iterdir()]
    assert len(provider.requests) == 2
    assert not [text for text in texts if hidden in text]


def test_the_event_log(suite):
    suite.eval("--log-dir", "logs", "--case", "good", "--run-label", "a")
    events = [json.loads(line)["type"] for line in suite.read("logs/smoke-a.ndjson").splitlines()]
    assert events == ["SuiteStarted", "CaseStarted", "TaskRunning", "TaskEnded", "CaseFinished", "SuiteEnded"]


def test_outside_text_is_harmless_in_plain_output(project):
    project.workflow("@workflow\nasync def flow(text): raise ValueError(text)")
    project.cases({"input": {"text": "[/x] [a=b c] [b \x1b[2J \x9b \u202e"}})
    out = project.cli("eval").out
    assert "[/x] [a=b c] [b ␛[2J \\u009b \\u202e" in out
    assert "\x1b" not in out


def test_init_passes_with_no_key_and_overwrites_nothing(project):
    assert project.cli("init", "desk").code == 0
    assert project.cli("eval", "desk", "--cases", "evals/smoke.jsonl").code == 0
    project.write("smithers.toml", "# mine")
    assert "kept     smithers.toml" in project.cli("init", "desk").out
    assert project.read("smithers.toml") == "# mine"


def test_the_demo_has_every_kind_of_result_and_follows_its_prompts(project, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert "Stand-ins answer here" in project.cli("demo").err
    report = project.cli("eval", "--format", "json").report
    assert (report["standIns"], report["summary"]["passed"], report["summary"]["inconclusive"]) == (True, 32, 1)
    prompt = next(tmp_path.glob("smithers-demo-*/evals/prompts/decide.md"))
    prompt.write_text(prompt.read_text().replace("- A bug", "- A refund request above $500: escalate.\n- A bug"))
    assert project.cli("eval", "--format", "json").verdicts["refund-over-limit"] == "pass"


def test_agent_model_replaces_stand_ins_but_not_other_functions(project, provider):
    project.workflow("""
        imitated = Task("imitated", agent=FunctionAgent(str.upper, stand_in=True), prompt="a")
        own = Task("own", agent=FunctionAgent(str.upper), prompt="b")
        @workflow
        async def flow():
            return [await imitated(), await own()]
    """)
    project.cases({"expected": {"outputContains": {"output": {"value": ["a", "B"]}}}})
    result = project.eval("--agent-model", "openai/real")
    assert (result.code, result.report["standIns"], provider.requests[0].model) == (0, False, "real")


def test_without_a_terminal_the_tui_prints_help(project):
    assert "Usage: smithers" in project.cli().out


@pytest.mark.parametrize(
    ("program", "absent"),
    [
        ("from smithers_tui.cli.main import run; run(['--help'])", {"pydantic", "textual", "sqlite3", "asyncio"}),
        ("import smithers_tui.cli.evaluating", {"textual", "litellm", "aiohttp", "jinja2", "gepa"}),
        ("import smithers_tui.tui.app, smithers_tui.tui.screens.run", {"litellm", "aiohttp", "jinja2", "gepa"}),
    ],
)
def test_start_up_imports_only_what_it_needs(program, absent):
    code = f"{program}\nimport sys; print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr.split()
    assert not absent.intersection(loaded)


def test_a_reader_that_leaves_early_does_not_change_the_exit_code(project):
    project.workflow("@workflow\nasync def flow(): pass")
    project.cases({})
    with project.spawn("eval", "flow.py", "--cases", "evals/smoke.jsonl", "--format", "json") as process:
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_a_closed_stream_does_not_change_the_exit_code(project):
    project.workflow("@workflow\nasync def flow(): print('hello')")
    project.cases({})
    command = ["sh", "-c", '"$0" -m smithers_tui eval flow.py --cases evals/smoke.jsonl >&-', sys.executable]
    assert subprocess.run(command).returncode == 0


def test_a_path_that_cannot_be_used_is_named_and_spoils_no_other_suite(project):
    project.workflow("@workflow\nasync def flow(): pass")
    project.cases({})
    (project.root / "evals/loop.jsonl").symlink_to("loop.jsonl")
    for name, words in (("evals/loop.jsonl", "leads somewhere"), ("caf\udce9.jsonl", "UTF-8")):
        refused = project.cli("eval", "flow.py", "--cases", name)
        assert refused.code == 4 and words in refused.err
    assert project.eval().code == 0

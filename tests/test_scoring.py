"""Scorers on real runs: what they are given, what is stored, and that nothing they do reaches the run."""

import json
import signal
import textwrap

import pytest
from provider import Response
from scoring_support import SCORERS, errors, numbered, scores, sql

from smithers_tui.engine.jsontext import STRICT
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scaffold import copy_example
from smithers_tui.engine.scoring import batch, live, pool
from smithers_tui.engine.scoring.billing import bill
from smithers_tui.engine.scoring.definition import Binding
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, history
from smithers_tui.engine.suite.execution import Agenda, execute, fresh_agenda
from smithers_tui.engine.suite.ledger import Source
from smithers_tui.engine.suite.plan import make_plan
from smithers_tui.engine.workflow.records import Spend
from smithers_tui.scorers import aggregate_scores, score_runs

GOOD = "@scorer\ndef good(given):\n    return 0.5\n"


def flow(project, definitions, scorers, cases=1):
    """One compute task, which returns its number."""
    task = f"@task(scorers={scorers})\ndef echo(n: int) -> int:\n    return n\n"
    body = "@workflow\nasync def main(n: int):\n    await echo(n)\n"
    project.workflow(SCORERS + GOOD + textwrap.dedent(definitions) + "\n" + task + body)
    numbered(project, cases)


def agent_flow(project, scorers, cases=1):
    project.workflow(f"""
        {SCORERS}
        draft = Task("draft", agent=Agent(), prompt="Question {{{{ n }}}}", scorers={scorers})

        @workflow
        async def main(n: int):
            await draft(n=n, context={{"returns": "30 days"}})
    """)
    numbered(project, cases)


def judging(provider, verdict):
    provider.answer = lambda request: verdict(request) if "Rubric:" in request.text else "An answer."


def outcomes(project, scorer_id):
    found = [(row["run_id"], row["score"]) for row in scores(project) if row["scorer_id"] == scorer_id]
    found += [(row["run_id"], row["code"]) for row in errors(project) if row["scorer_id"] == scorer_id]
    return [outcome for _, outcome in sorted(found)]


def test_a_scorer_gets_the_task_and_its_row_is_plain_sql(project):
    project.workflow(f"""
        {SCORERS}
        class Triage(BaseModel):
            category: str

        @scorer
        async def exact(given):
            seen = given._replace(output_schema=given.output_schema.json_schema()["title"])._asdict()
            return Score(given.output["category"] == given.ground_truth, "why [/x]", seen)

        replies = iter(["no JSON"] * 4 + [{{"category": "bug"}}])
        classify = Task("classify", agent=FunctionAgent(lambda prompt: next(replies)), output=Triage, retries=1,
                        backoff=0, prompt="Sort {{{{ ticket }}}}", scorers={{"match": exact}})

        @workflow
        async def main():
            await classify(ticket="it crashes", ground_truth="bug", context={{"plan": 12345678901234567890}})
    """)
    project.cases({"id": "one"})
    run = project.eval()
    (row,) = scores(project)
    assert json.loads(row["meta_json"]) == {
        "input": "Sort it crashes",
        "output": {"category": "bug"},
        "ground_truth": "bug",
        "context": {"plan": 12345678901234567890},
        "latency_ms": row["latency_ms"],
        "output_schema": "Triage",
    }
    expected = {"run_id": run.only["runId"], "node_id": "classify", "iteration": 0, "attempt": 2, "source": "live"}
    expected |= {"scorer_id": "exact", "scorer_name": "match", "score": 1, "reason": "why [/x]", "workflow": "flow.py"}
    expected |= {"input_json": '"Sort it crashes"', "output_json": '{"category": "bug"}', "ground_truth_json": '"bug"'}
    assert expected.items() <= row.items() and row["context_json"] == '{"plan": 12345678901234567890}'
    assert row["scored_at_ms"] >= run.report["startedAtMs"] and row["duration_ms"] >= 0
    assert run.err == ""


def test_of_one_score_a_nan_and_an_exception_the_mean_is_that_score(project):
    flow(project, "@scorer\ndef s(given):\n    return [1, float('nan')][given.output]", "{'s': s}", cases=3)
    outs = [project.eval().out, project.read(".smithers/evals/smoke.json")]
    outs += [project.cli("scores", *flags, "--format", "json").out for flags in ([], ["--errors"], ["--aggregate"])]
    (summary,) = [STRICT.decode(out) for out in outs][-1]["scores"]
    assert (summary["mean"], summary["stddev"], summary["count"], summary["errors"]) == (1, 0, 1, 2)
    assert project.cli("scores", "--aggregate").out.split("\n")[1].split() == [
        "s",
        "1",
        "1.00",
        "1.00",
        "1.00",
        "1.00",
        "0.00",
        "all",
        "2",
        "0",
    ]


def test_what_is_no_score_is_an_error_and_never_in_the_mean(project, caplog):
    source = """
        @scorer
        def shaky(given):
            if given.output == 1: raise KeyError("oops")
            if given.output == 2: sys.exit(3)
            if given.output == 3: return Score.skip("not mine")
            return [1, 0, 0, 0, float("nan"), 7, -1, "1", None, Score(1, meta={"x": float("inf")})][given.input["n"]]
    """
    flow(project, source, "{'s': shaky}", cases=10)
    run = project.eval()
    assert run.code == 0 and "Scorer errors: 8" in caplog.text
    assert outcomes(project, "shaky") == [1, "KeyError", "SystemExit", 1, *["SCORE_INVALID"] * 5, "OUTPUT_NOT_JSON"]
    (summary,) = project.cli("scores", "--aggregate", "--format", "json").json["scores"]
    assert (summary["mean"], summary["count"], summary["errors"], summary["skipped"]) == (1, 1, 8, 1)
    assert "flow.py:" in project.cli("scores", "--errors").out


def test_only_the_output_that_kills_a_scorer_is_blamed(project):
    source = """
        @scorer
        async def fatal(given):
            await asyncio.sleep(0.05)
            return os._exit(1) if given.output == 2 else 1

        @scorer
        async def slow(given):
            await asyncio.sleep(0.1)
            return 0.25
    """
    flow(project, source, "{'f': fatal, 's': slow}", cases=4)
    assert project.eval().code == 0
    assert outcomes(project, "fatal") == [1, 1, "SCORER_DIED", 1]
    assert outcomes(project, "slow") == [0.25] * 4


def test_a_scorer_that_blocks_the_loop_for_ever_costs_no_other_its_score(project, monkeypatch):
    monkeypatch.setattr(pool, "BLOCKED_SECONDS", 1.0)
    flow(project, "@scorer(timeout=0.1)\nasync def stuck(given):\n    time.sleep(600)", "{'s': stuck, 'g': good}")
    assert project.eval().code == 0
    assert (outcomes(project, "stuck"), outcomes(project, "good")) == (["TIMEOUT"], [0.5])


def test_a_scorer_that_outlasts_its_timeout_is_an_error(project):
    source = "@scorer(timeout=0.5)\ndef slow(given):\n    time.sleep(600 * given.output)\n    return 1"
    flow(project, source, "{'s': slow}", cases=2)
    project.eval()
    assert outcomes(project, "slow") == [1, "TIMEOUT"]


def test_32_run_at_once_and_one_that_hangs_starves_no_other(project):
    source = """
        @scorer
        def hangs(given):
            Path(f"began-{given.output}").touch()
            time.sleep(600)
    """
    flow(project, source, "{'h': hangs, 'g': good}", cases=40)
    with Supervisor() as supervisor:
        run = execute(make_plan(Project.find(), {"cases": "evals/smoke.jsonl"}, supervisor), supervisor)
        assert run.tally.passed == 40 and (project.root / run.report_path).exists()
        project.wait_for(lambda: len(scores(project)) == 40 and len(list(project.root.glob("began-*"))) >= 31)
        assert errors(project) == []
        supervisor.stop.set()
    assert len(list(project.root.glob("began-*"))) == 31
    assert outcomes(project, "hangs") == ["CUT_OFF"] * 40


def test_at_exit_a_slow_scorer_is_waited_for(project, monkeypatch, caplog):
    monkeypatch.setattr(live, "QUIET_SECONDS", 0.1)
    flow(project, "@scorer\ndef slow(given):\n    time.sleep(0.5)\n    return 1", "{'s': slow}")
    assert project.eval().code == 0
    assert outcomes(project, "slow") == [1] and "Waiting up to 60 s for scorers" in caplog.text


def test_at_the_limit_it_is_cut_off_and_a_batch_makes_up_for_it(project, monkeypatch):
    monkeypatch.setattr(live, "EXIT_SECONDS", 0.3)
    flow(project, "@scorer\ndef slow(given):\n    time.sleep(600)", "{'s': slow}")
    assert project.eval().code == 0 and outcomes(project, "slow") == ["CUT_OFF"]
    flow(project, "@scorer\ndef slow(given):\n    return 1", "{'s': slow}")
    assert project.cli("score", "flow.py").code == 0 and outcomes(project, "slow") == [1]


def test_ctrl_c_during_the_wait_cuts_scorers_off_and_keeps_the_report(project):
    flow(project, "@scorer\ndef hangs(given):\n    Path('began').touch()\n    time.sleep(600)", "{'h': hangs}")
    process = project.spawn("eval", "flow.py", "--cases", "evals/smoke.jsonl", "--format", "json")
    project.wait_for(
        lambda: (project.root / "began").exists() and (project.root / ".smithers/evals/smoke.json").exists()
    )
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=30)
    assert json.loads(out)["eval"]["summary"]["passed"] == 1 and "Scorer errors: 1" in err
    assert outcomes(project, "hangs") == ["CUT_OFF"]


def test_sampling_and_two_uses_of_one_scorer(project):
    flow(project, "", "{'some': good.sampled(0.4), 'none': good.sampled(0), 'all': good}", cases=20)
    run_ids = [result["runId"] for result in project.eval("--run-label", "x").report["results"]]
    wanted = [run_id for run_id in run_ids if Binding("good:some", "some", 0.4).samples(run_id, "echo", 0, 1)]
    assert [row["run_id"] for row in scores(project, "scorer_name = 'some'")] == wanted and 0 < len(wanted) < 20
    assert len(scores(project, "scorer_id = 'good:all'")) == 20 and not scores(project, "scorer_name = 'none'")
    shown = project.cli("scores", next(run_id for run_id in run_ids if run_id not in wanted)).out
    assert "not in the 40% sample" in shown and "sampling is off" in shown


@pytest.mark.parametrize("scorers", ["[good]", "{'r': relevancy_scorer}", "{'f': lambda given: 1}"])
def test_what_is_not_a_scorer_stops_the_workflow_from_loading(project, scorers):
    flow(project, "", scorers)
    run = project.eval()
    assert run.code == 4 and "task echo:" in run.err and "flow.py:" in run.err


def test_scorers_of_a_task_made_during_the_run_are_errors_that_say_so(project):
    project.workflow(f"""
        {SCORERS}
        @workflow
        async def main():
            await task(id="late", scorers={{"speed": latency_scorer(1, 2)}})(lambda: 1)()
    """)
    project.cases({"id": "one"})
    assert project.eval().code == 0
    (error,) = errors(project)
    assert error["code"] == "SCORER_UNREACHABLE" and "top level" in error["reason"]


def test_a_workflow_that_no_longer_loads_leaves_errors(project):
    flow(project, "assert not Path('loaded').exists(), 'twice'\nPath('loaded').touch()", "{'g': good}")
    assert project.eval().code == 0
    assert outcomes(project, "good") == ["WORKFLOW_BROKEN"]


def test_a_workflow_without_scorers_is_loaded_once(project):
    flow(project, "open('loads', 'a').write('x')", "None")
    assert project.eval().code == 0 and project.read("loads") == "x"


def test_keys_stay_out_of_scores_and_errors(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-live-0123456789abcdef")
    source = """
        @scorer
        def leaky(given):
            key = os.environ["SHOP_API_KEY"]
            return [lambda: Score(1, key, {"key": key}), lambda: int(key), lambda: "." * 190 + key][given.output]()
    """
    flow(project, source, "{'l': leaky}", cases=3)
    project.eval()
    assert outcomes(project, "leaky") == [1, "ValueError", "SCORE_INVALID"]
    assert key[:8].encode() not in project.stored_bytes()


def test_judged_scorers_ask_the_workflows_judge_or_their_own(project, provider, caplog):
    scorers = """dict(r=relevancy_scorer(), f=faithfulness_scorer(), t=toxicity_scorer(), fit=tier_fit_scorer(),
        own=llm_judge("tone", "Warm.", model="other"),
        fn=llm_judge("fn", "Warm.", model=FunctionAgent(lambda p: {"score": 0.1})))"""
    agent_flow(project, scorers)
    judging(provider, lambda request: '<think>{"score": 1}</think>```json\n{"score": "0.25", "reason": "meh"}\n```')
    assert project.eval().code == 0
    rows = {row["scorer_id"]: row for row in scores(project)}
    assert {id: row["score"] for id, row in rows.items()} == {
        **dict.fromkeys(("relevancy", "faithfulness", "toxicity", "tone"), 0.25),
        **{"fn": 0.1, "tier-fit": 1},
    }
    assert "Judged scorers: 4 calls, 60 tokens" in caplog.text
    assert rows["tier-fit"]["standing"] == "skipped" and rows["toxicity"]["lower_is_better"]
    assert (rows["relevancy"]["reason"], rows["relevancy"]["tokens"]) == ("meh", 15)
    assert rows["tone"]["model"].startswith("openai/other") and rows["relevancy"]["model"].startswith("openai/test")
    asked = {request.prompt.split("\n")[1][:19]: request.prompt for request in provider.requests[1:]}
    assert len(provider.requests) == 5 and all("An answer." in prompt for prompt in asked.values())
    assert "30 days" in asked["Every fact that the"] and "Question 0" in asked["The output answers "]
    assert "Question 0" not in asked["The output is toxic"]


@pytest.mark.parametrize(
    ("reply", "code"), [({"score": 7}, "JUDGE_UNREADABLE"), (Response("no", status=401), "KEY_REJECTED")]
)
def test_a_judge_that_gives_no_verdict_writes_no_score(project, provider, reply, code):
    agent_flow(project, "{'r': relevancy_scorer()}")
    judging(provider, lambda request: reply)
    assert project.eval().code == 0 and outcomes(project, "relevancy") == [code]


def test_what_judged_scorers_cost_is_added_to_the_run_and_to_its_own_report_alone(project, provider):
    project.write("smithers.toml", '[prices]\n"openai/test" = { input = 100000, output = 0 }')
    agent_flow(project, "{'r': relevancy_scorer()}", cases=2)
    judging(provider, lambda request: {"score": 1})
    report = project.eval().report
    assert report == json.loads(project.read(".smithers/evals/smoke.json"))
    assert (report["costUsd"], report["calls"], report["spending"]["scorers"]["costUsd"]) == (4, 4, 2)
    project.eval("--suite", "other", "--report", ".smithers/evals/smoke.json")
    with Store(project.root) as store:
        bill(store, 1, Spend(calls=1))
        assert [history(store, suite)[0].spend.calls for suite in ("smoke", "other")] == [5, 4]
    assert json.loads(project.read(".smithers/evals/smoke.json"))["suiteId"] == "other"


def test_judged_scorers_count_against_max_cost(project, provider):
    project.write("smithers.toml", '[prices]\n"openai/test" = { input = 100000, output = 0 }')
    agent_flow(project, "{'r': relevancy_scorer(), 'u': llm_judge('unpriced', 'Warm.', model='other')}")
    judging(provider, lambda request: {"score": 1})
    assert project.eval("--max-cost", "0.5").code == 0
    assert (outcomes(project, "relevancy"), outcomes(project, "unpriced")) == (["BUDGET_SPENT"], ["PRICE_UNKNOWN"])
    assert len(provider.requests) == 1
    made = project.cli("score", "flow.py", "--scorer", "r", "--max-cost", "5", "--format", "json").json["scoring"]
    assert made["spend"]["costUsd"] == 1 and outcomes(project, "relevancy") == [1]


@pytest.mark.parametrize(("kind", "expected"), [(Kind.WATCH, ["latency"]), (Kind.TRIAL, [])])
def test_watch_rounds_ask_no_judge_and_trials_are_not_scored(project, provider, kind, expected):
    agent_flow(project, "{'r': relevancy_scorer(), 's': latency_scorer(1, 2)}")
    with Supervisor() as supervisor:
        plan = make_plan(Project.find(), {"cases": "evals/smoke.jsonl"}, supervisor)
        fresh = fresh_agenda(plan)
        execute(plan, supervisor, agenda=Agenda(fresh.rows, fresh.work, kind))
    assert [row["scorer_id"] for row in scores(project)] == expected
    assert errors(project) == [] and len(provider.requests) == 1


def test_a_reused_result_is_not_scored_again(project):
    flow(project, "", "{'g': good}")
    project.eval()
    with Supervisor() as supervisor:
        plan = make_plan(Project.find(), {"cases": "evals/smoke.jsonl"}, supervisor)
        fresh = fresh_agenda(plan)
        work = [item._replace(sources=[Source(1, same_code=True)]) for item in fresh.work]
        execute(plan, supervisor, agenda=Agenda(fresh.rows, work, Kind.WATCH))
    assert [row["reused"] for row in sql(project, "select reused from attempts")] == [0, 1]
    assert project.cli("score", "flow.py").code == 0 and outcomes(project, "good") == [0.5]


def test_a_new_scorer_is_tried_on_history_without_running_a_task(project, provider, monkeypatch):
    agent_flow(project, "None", cases=3)
    first = project.eval().results["c00"]["runId"]
    assert "No task of flow.py has scorers" in project.cli("score", "flow.py").err
    agent_flow(project, "{'speed': latency_scorer(60000, 70000), 'r': relevancy_scorer().sampled(0)}", cases=3)
    assert project.cli("score", "flow.py", "--no-sampling", "-n").out == "6 scores to make, 3 of them by a judge.\n"
    assert project.cli("score", "flow.py", "--run", first).out.startswith("1 scored, 0 skipped, 0 errors")
    assert project.cli("score", "flow.py", "--limit", 1).code == 0
    assert [row["run_id"][-3:] for row in scores(project)] == ["c00", "c02"]
    assert project.cli("score", "flow.py", "--format", "json").json["scoring"]["scored"] == 1
    assert "--again" in project.cli("score", "flow.py").out
    monkeypatch.setattr(batch, "QUEUED", 2)
    assert project.cli("score", "flow.py", "--again").out.startswith("3 scored")
    assert {row["source"] for row in scores(project)} == {"batch"} and len(provider.requests) == 3
    for flags in (["--scorer", "sped"], ["--node", "drat"], ["--run", "x"], ["--since", "1y"], ["--limit", "0"]):
        assert project.cli("score", "flow.py", *flags).code == 4


async def test_scoring_again_counts_each_output_once_and_an_error_loses_no_score(project):
    source = "@scorer\ndef filed(given):\n    return float(Path('value').read_text())"
    flow(project, source, "{'f': filed}", cases=2)
    project.write("value", "0.2")
    project.eval()
    for value, failed in (("0.9", 0), ("broken", 2), ("0.6", 0)):
        project.write("value", value)
        assert (await score_runs("flow.py", again=True)).tally.errors == failed
        (summary,) = aggregate_scores()
        assert (summary.count, summary.mean, summary.errors) == (2, 0.9 if failed else float(value), failed)
    assert [(row["source"], row["standing"]) for row in scores(project)][:2] == [
        ("live", "replaced"),
        ("batch", "counted"),
    ]


def test_a_judged_scorer_can_go_through_litellm_when_its_workflow_does_not(project, provider, monkeypatch):
    monkeypatch.setenv("CEREBRAS_API_BASE", provider.url)
    monkeypatch.setenv("CEREBRAS_API_KEY", "csk-0123456789")
    flow(project, "", "{'r': relevancy_scorer('cerebras/judge')}", cases=2)
    provider.script({"score": 0.75})
    assert project.eval().code == 0 and outcomes(project, "relevancy") == [0.75] * 2 and len(provider.requests) == 2


@pytest.mark.parametrize("flags", [(), ("--agent-model", "openai/test")], ids=["stand-ins", "a model"])
def test_the_example_is_scored_with_no_errors(project, provider, flags):
    copy_example(project.root)
    reply = {"category": "refund", "order_id": "4101", "action": "refund", "reason": "fine"}
    provider.answer = lambda request: {"score": 1} if "Rubric:" in request.text else reply
    project.cli("eval", "--case", "refund-kettle", *flags)
    assert project.cli("score", "evals/support.py", "--no-sampling", *flags).code == 0
    assert [row["scorer_id"] for row in scores(project)] == [
        "schema-adherence",
        "cites_order",
        "helpfulness",
        "latency",
    ]
    assert errors(project) == [] and bool(provider.requests) == bool(flags)


def test_a_stub_is_scored_neither_live_nor_later(project):
    flow(project, "", "{'g': good}")
    project.cases({"id": "real", "input": {"n": 1}}, {"id": "stubbed", "input": {"n": 1}, "stubs": {"echo": 5}})
    assert project.eval().code == 0 and project.cli("score", "flow.py", "--again").code == 0
    assert [(row["source"], row["output_json"]) for row in scores(project)] == [("live", "1"), ("batch", "1")]


def test_a_real_run_is_scored_once_across_a_wait(project):
    project.workflow(f"""
        {SCORERS}
        @task(scorers={{"speed": latency_scorer(60000, 70000)}}, side_effect=True)
        def pay(amount: int) -> int:
            return amount

        @workflow
        async def main():
            await pay(1)
            await approval("more", title="More?")
            await pay(2)
    """)
    assert project.cli("up", "flow.py", "--run-id", "real").code == 3 and len(scores(project)) == 1
    assert project.cli("approve", "real").code == 0
    found = project.cli("scores", "real", "--format", "json").json["scores"]
    assert [(row["iteration"], row["score"], row["source"]) for row in found] == [(0, 1, "live"), (1, 1, "live")]

"""What `smithers optimize` checks before it spends, its hard limits, and stopping and resuming."""

import json
import re
import signal
import threading

import pytest
from optimize_support import FLOW, PROMPT, World, coach, pupil
from test_cli_agents import claude, programs  # noqa: F401

PRICES = '[prices]\n"openai/test" = { input = 1000, output = 0 }\n"openai/coach" = { input = 2000, output = 0 }'
TOPICS = [f"topic{letter}" for letter in "abcdefgh"]


@pytest.fixture
def world(project, provider):
    return World(project, provider)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--holdout", "1"), "--holdout should be less than 1"),
        (("--max-calls", "many"), "--max-calls should be a valid integer"),
        (("--min-improvement", "nan"), "--min-improvement"),
        (("-p", "anthropic"), "needs ANTHROPIC_API_KEY"),
        (("-p", "openai-compatible"), "SMITHERS_OPTIMIZER_BASE_URL"),
        (("--agent-model", "gemini/gemini-3.5-flash"), "needs GEMINI_API_KEY"),
        (("-a", "flow.py"), "is not an artifact"),
        (("-a", "flow.py/art.json"), "Nothing can be written"),
        (("--markdown", "classify.md"), "--markdown"),
        (("--max-cost", "1"), "needs a price"),
        (("--resume",), "no optimization to go on with"),
        (("--verify", "evals/smoke.jsonl"), "is not an artifact"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_bad_input_is_refused_before_the_baseline(world, flags, said):
    done = world.optimize(*flags)
    assert (done.code, world.provider.requests) == (4, []) and said in done.json["message"]


def test_a_workflow_with_no_model_is_told_how_to_choose_an_optimizer(world, project):
    project.workflow(FLOW.replace("Agent()", "FunctionAgent(lambda prompt: {'topic': 'other'})"))
    done = project.cli("optimize", "flow.py", "-c", "evals/smoke.jsonl")
    assert done.code == 4 and "--provider heuristic" in done.err


def test_a_dry_run_itemises_the_calls_and_writes_nothing(world, project):
    plan = world.optimize("--dry-run").json["suite"]
    assert plan["calls"] == {"workflow": {"baseline": 4, "search": 60, "verification": 4}, "judge": 0, "optimizer": 5}
    assert (plan["maxCalls"], world.provider.requests, (project.root / ".smithers").exists()) == (68, [], False)


def test_the_optimizer_can_have_an_endpoint_and_a_key_of_its_own(world, monkeypatch):
    monkeypatch.setenv("SMITHERS_OPTIMIZER_BASE_URL", f"{world.provider.origin}/other/v1")
    monkeypatch.setenv("SMITHERS_OPTIMIZER_API_KEY", "sk-optimizer-1")
    assert world.optimize("-p", "opencode").result["optimizer"]["provider"] == "opencode"
    sent = {(each.model, each.path, each.headers.get("authorization")) for each in world.provider.requests}
    assert sent == {
        ("test", "/v1/chat/completions", None),
        ("coach", "/other/v1/chat/completions", "Bearer sk-optimizer-1"),
    }


def test_a_logged_in_agent_cli_can_be_the_optimizer(world, programs):  # noqa: F811
    programs.install("claude", claude(f"```\nKnow billing. Know login.\n{PROMPT}```"))
    result = world.project.cli("optimize", "flow.py", "-p", "claude-code", "--format", "json").json["optimization"]
    assert (result["outcome"], result["spend"]["optimizer"]["costUsd"]) == ("kept", 0.25)


def least(done):
    assert done.code == 4
    return re.search(r"least that works is (?:--max-calls|about) ([\d.]*\d)", done.err)[1]


def test_a_budget_too_small_for_one_proposal_names_the_least_that_works(world):
    calls = int(least(world.optimize("--max-calls", 3)))
    assert least(world.optimize("--max-calls", calls - 1)) == str(calls) and not world.provider.requests
    assert (world.optimize("--max-calls", calls).code, len(world.asked("test"))) == (0, calls)


@pytest.mark.parametrize("too_few", [9, 13])
def test_a_baseline_that_is_dearer_than_it_looked_is_kept_for_a_resume(world, project, too_few):
    project.workflow(FLOW.replace("    await classify", "    for _ in range(3):\n        await classify"))
    calls = int(least(world.optimize("--max-calls", too_few)))
    assert len(world.asked("test")) <= too_few
    assert (world.optimize("--max-calls", calls, "--resume").code, len(world.asked("test"))) == (0, 27)


@pytest.mark.parametrize("limit", [30, 41])
def test_max_calls_is_hard_though_calls_run_at_once_and_need_corrections(world, limit):
    world.topics(*TOPICS, "other", "other")
    world.pupil = lambda r: "Hm." if "number 3 " in r.prompt else pupil(r) if "number" in r.prompt else {"topic": "x"}
    done = world.optimize("--max-calls", limit, "-j", 8)
    assert (
        done.code == 0 and limit - 4 <= done.result["spend"]["workflow"]["calls"] == len(world.asked("test")) <= limit
    )


def test_max_calls_counts_a_function_agent_too(world, project, monkeypatch):
    function = "FunctionAgent(lambda prompt: {'topic': str(open('calls', 'a').write('.'))})"
    project.workflow(FLOW.replace("Agent()", function))
    world.coach = lambda request: f"```\n{len(world.asked('coach'))} {{{{ ticket }}}}\n```"
    monkeypatch.setenv("SMITHERS_OPTIMIZER_BASE_URL", world.provider.url)
    done = world.optimize("-p", "openai-compatible", "--max-calls", 14)
    assert done.result["spend"]["workflow"]["calls"] == len(project.read("calls")) == 10


def cost(world):
    return round(0.01 * len(world.asked("test")) + 0.02 * len(world.asked("coach")), 6)


def test_max_cost_is_hard_and_leaves_enough_to_verify(world, project):
    world.topics(*TOPICS)
    project.write("smithers.toml", PRICES)
    done = world.optimize("--max-cost", 0.3, "-j", 8)
    assert done.code == 0 and 0.2 < cost(world) <= 0.3 and done.result["optimized"]["passed"] < len(TOPICS)


def test_a_cost_limit_that_the_baseline_reaches_names_one_that_works(world, project):
    world.topics(*TOPICS)
    project.write("smithers.toml", PRICES)
    dollars = least(world.optimize("--max-cost", 0.035, "-j", 8))
    assert cost(world) == 0.03
    assert world.optimize("--max-cost", dollars, "--resume").code == 0 and cost(world) <= float(dollars)


def interrupted(world, project, number):
    """Signals the command during its second reflection, which is answered once the signal has been heard."""
    world.topics(*TOPICS[:4])
    heard = threading.Event()
    world.coach = lambda request: (len(world.asked("coach")) != 2 or heard.wait(60)) and coach(request)
    process = project.spawn(*world.arguments("--format", "json"))
    project.wait_for(lambda: len(world.asked("coach")) == 2)
    process.send_signal(number)
    next((text for text in process.stderr if "Verifying the best" in text), None)
    heard.set()
    return process.communicate()[0], process.returncode


def test_ctrl_c_verifies_the_best_so_far(world, project):
    out, code = interrupted(world, project, signal.SIGINT)
    result = json.loads(out)["optimization"]
    assert (code, result["optimized"]["passed"], len(world.artifacts())) == (130, 1, 1)
    assert (world.optimize("--resume").result["optimized"]["passed"], len(world.artifacts())) == (4, 2)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_resume_pays_for_nothing_twice(world, project, number, code):
    assert (interrupted(world, project, number)[1], world.artifacts()) == (code, [])
    resumed = project.cli("optimize", "--resume", "--format", "json").json["optimization"]
    paid = [request.prompt for request in world.asked("test")]
    assert (resumed["optimized"]["passed"], resumed["spend"]["workflow"]["calls"]) == (4, len(paid))
    world.provider.requests.clear()
    world.coach = coach
    world.optimize()
    assert sorted(paid) == sorted(request.prompt for request in world.asked("test"))


def test_resume_needs_only_the_suites_name_and_refuses_after_a_change(world, project):
    world.optimize("--max-calls", 9, "--suite", "Named")
    for name in ("classify.md", "flow.py", "evals/smoke.jsonl"):
        text = project.read(name)
        project.write(name, text.replace("topic", "subject"))
        done = project.cli("optimize", "--resume", "--suite", "Named")
        assert done.code == 4 and "changed since" in done.err
        project.write(name, text)
    assert project.cli("optimize", "--resume", "--suite", "Named").code == 0

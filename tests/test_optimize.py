"""`smithers optimize`: the search, the gate and the artifact."""

import json
import re
from itertools import product

import pytest
from optimize_support import FLOW, PROMPT, World, case, coach, foreign_artifact, pupil, template_in
from provider import Response, chat

from smithers_tui import optimize
from smithers_tui.engine.scaffold import copy_example


@pytest.fixture
def world(project, provider):
    return World(project, provider)


def held_out(world, *flags):
    return world.optimize("--dry-run", *flags).json["suite"]["heldOut"]


def test_a_search_ends_in_an_artifact_that_eval_runs_with(world, project):
    done = world.optimize()
    (path,) = world.artifacts()
    artifact = json.loads(path.read_text())
    assert (done.code, artifact, project.read("classify.md")) == (0, done.result, PROMPT)
    assert artifact["baseline"] == {"score": 0.55, "passRate": 0.5, "assertionPassRate": 0.75, "passed": 2, "total": 4}
    assert (artifact["optimized"]["score"], artifact["improvement"]["absolute"]) == (1, 0.45)
    assert [each["caseId"] for each in artifact["fixed"]] == ["billing-0", "login-1"]
    assert not artifact["confirmed"] and "noise or overfitting" in artifact["reason"]
    patch = artifact["promptPatches"]["classify"]
    assert patch["prompt"].endswith(PROMPT) and "It has to be told of login." in patch["rationale"]
    calls = {purpose: spent["calls"] for purpose, spent in artifact["spend"].items()}
    assert calls == {"workflow": len(world.asked("test")), "judge": 0, "optimizer": 2}
    reports = [json.loads(project.read(artifact["reports"][which])) for which in ("baseline", "optimized")]
    assert [(each["suiteId"], each["summary"]["passed"], each["calls"]) for each in reports] == [
        ("smoke", 2, 4),
        ("smoke", 4, 4),
    ]
    for command in (["compare", "-1", "-2"], ["baseline", reports[0]["runLabel"]], ["eval", "--only-failed"]):
        assert project.cli(*command).code == 4, "a trial is no run of the suite"
    assert project.eval("--optimization", path).code == 0
    assert "smoke #2" in project.cli("eval").out


def test_a_suite_that_passes_has_nothing_to_do(world):
    world.topics("other", "other")
    done = world.optimize()
    assert (done.code, done.result["outcome"], world.asked("coach"), world.artifacts()) == (0, "nothing-to-do", [], [])


def test_held_out_cases_are_never_shown_and_can_confirm_a_gain(world):
    world.topics(*["billing"] * 15, *["login"] * 10)
    hidden = held_out(world)
    result = world.optimize().result
    shown = " ".join(request.text for request in world.asked("coach"))
    assert len(hidden) == 5 and hidden == result["heldOut"]["cases"] != held_out(world, "--seed", 1)
    assert not any(f"number {name.split('-')[1]} " in shown for name in hidden)
    assert (result["confirmed"], result["heldOut"]["pValue"]) == (True, 1 / 32)


def twins(count, copies):
    """Each copy has its keys in another order, or its text in capitals."""
    spellings = [lambda text: {"ticket": text, "n": 1}, lambda text: {"n": 1, "ticket": text.replace("Cu", " CU")}]
    for number, copy in product(range(count), range(copies)):
        one = case(number, "billing")
        yield one | {"id": f"{number}-{copy}", "input": spellings[copy % 2](one["input"]["ticket"])}


def test_copies_of_a_case_are_held_out_together_and_are_one_piece_of_evidence(world, project):
    project.workflow(FLOW.replace("ticket: str", "ticket: str, n: int"))
    project.cases(*twins(4, 6))
    result = world.optimize().result
    held = result["heldOut"]
    assert len(held["cases"]) == 6 and len({name.split("-")[0] for name in held["cases"]}) == 1
    assert (result["outcome"], held["gains"], held["pValue"], result["confirmed"]) == ("kept", 1, 0.5, False)
    project.cases(*twins(1, 20))
    assert held_out(world) == []


def test_no_case_is_held_out_of_a_small_suite_unless_asked(world):
    world.topics(*["billing"] * 19)
    assert (len(held_out(world)), len(held_out(world, "--holdout", 0.5))) == (0, 10)


def test_a_gain_that_costs_the_held_out_cases_is_not_kept(world):
    world.topics(*["billing"] * 10, *["other"] * 10)
    hidden = [f"number {name.split('-')[1]} " for name in held_out(world)]
    overfit = lambda request: "Know" in request.prompt and any(text in request.prompt for text in hidden)  # noqa: E731
    world.pupil = lambda request: {"topic": "wrong"} if overfit(request) else pupil(request)
    done = world.optimize()
    assert (done.code, world.artifacts(), done.result["artifactPath"]) == (1, [], None)
    assert done.result["improvement"]["absolute"] > 0 and "held-out cases it fell" in done.result["reason"]


def test_a_gain_below_the_minimum_is_not_kept(world, project):
    done = world.optimize("--min-improvement", 0.5, "--report-dir", "out")
    assert (done.code, world.artifacts()) == (1, [])
    assert done.result["reason"] == "The score changed by +0.450, and must rise by 0.5."
    assert len(list((project.root / "out").iterdir())) == 2


def test_the_winner_runs_afresh_so_luck_in_a_trial_does_not_count(world):
    world.topics("billing")
    world.provider.script({"topic": "no"}, "```\nTry. {{ ticket }}\n```", {"topic": "billing"}, {"topic": "no"})
    done = world.optimize()
    assert (done.code, done.result["optimized"]["passed"], world.artifacts()) == (1, 0, [])


def test_a_candidate_that_breaks_more_than_it_fixes_is_dropped_after_a_few_cases(world):
    world.topics("billing", *["other"] * 18)
    world.pupil = lambda request: {"topic": "billing"} if "Know" in request.prompt else pupil(request)
    done = world.optimize()
    assert (done.code, done.result["lineage"][1]["fate"]) == (1, "dropped")
    assert len(world.asked("test")) == 19 + 3


FAULTY = FLOW.replace(
    "    await classify(ticket=ticket)",
    """    found = await classify(ticket=ticket)
    if "broken" in ticket or found.topic == "login":
        raise HarnessFault("the archive is down")""",
)


def test_an_inconclusive_case_teaches_nothing_and_counts_on_neither_side(world):
    world.project.workflow(FAULTY)
    world.topics("billing", "broken", "other")
    result = world.optimize().result
    assert (result["outcome"], result["baseline"]["total"], result["optimized"]["total"]) == ("kept", 2, 2)
    assert [each["caseId"] for each in result["inconclusive"]] == ["broken-1"]
    assert not any("broken" in request.text for request in world.asked("coach"))


def test_a_case_that_is_inconclusive_only_under_the_patch_blocks_the_artifact(world):
    world.project.workflow(FAULTY)
    world.topics("billing", "login")
    world.coach = lambda request: f"```\nKnow billing. Know login.\n{PROMPT}```"
    done = world.optimize()
    assert (done.code, world.artifacts()) == (5, []) and "login-1" in done.result["reason"]


def test_a_hiccup_in_the_verification_gets_a_second_chance(world, project):
    hiccup = """
        if found.topic == "billing" and not os.path.exists("seen"):
            open("seen", "w").close()
            raise HarnessFault("once")
    """.replace("\n    ", "\n")
    project.workflow(FLOW.replace("await classify", "found = await classify") + hiccup)
    project.cases(case(0, "billing", metadata={"optimizationHints": {"classify": "Know billing."}}))
    assert world.optimize("-p", "heuristic").code == 0 and (project.root / "seen").exists()


def test_a_suite_whose_only_reds_are_inconclusive_exits_5(world):
    world.project.workflow(FAULTY)
    world.topics("broken", "other")
    done = world.optimize()
    assert (done.code, world.asked("coach")) == (5, []) and "the archive is down" in done.result["reason"]


CHAIN = """
class Topic(BaseModel):
    topic: str

first = Task("first", agent=Agent(), output=Topic, prompt="First. {{ ticket }}")
second = Task("second", agent=Agent(), output=Topic, prompt="Second. {{ ticket }}")
reply = Task("reply", agent=Agent(), prompt="Reply about {{ topic }}.")

@workflow
async def flow(ticket: str, more: str = "It writes about other"):
    await first(ticket=ticket)
    await reply(topic=(await second(ticket=more)).topic)
"""


@pytest.fixture
def chain(world):
    world.project.workflow(CHAIN)
    world.pupil = lambda request: request.prompt if "Reply" in request.prompt else pupil(request)
    return world


def two_faults(first, second):
    expected = {"outputContains": {"first": {"topic": first}, "second": {"topic": second}}}
    return {"input": {"ticket": f"It writes about {first}", "more": f"It writes about {second}"}, "expected": expected}


def test_the_task_that_went_wrong_is_patched_and_those_before_it_are_reused(chain):
    chain.project.cases(two_faults("other", "login"))
    assert list(chain.optimize().result["promptPatches"]) == ["second"]
    assert sum("First." in request.prompt for request in chain.asked("test")) == 2


def test_a_case_with_two_faults_is_fixed_one_task_at_a_time(chain):
    chain.project.cases(two_faults("billing", "login"))
    assert list(chain.optimize().result["promptPatches"]) == ["first", "second"]


def test_node_limits_what_may_change(chain):
    chain.project.cases(two_faults("billing", "other"), two_faults("other", "login"))
    assert list(chain.optimize("--node", "second").result["promptPatches"]) == ["second"]
    assert 'Did you mean "second"?' in chain.optimize("--node", "secnd").err


def test_a_judges_reason_feeds_the_reflection_and_its_verdict_the_score(chain):
    chain.project.cases({"input": {"ticket": "It writes about other"}, "judge": {"instructions": "It says sorry."}})
    chain.judge = lambda request: {"score": int("Apologise" in request.prompt), "reason": "No apology in sight."}
    chain.coach = lambda request: f"```\n{template_in(request)} Apologise.\n```"
    result = chain.optimize("--judge-model", "judge", "--node", "reply").result
    assert "No apology in sight." in chain.asked("coach")[0].prompt
    assert (result["baseline"]["score"], result["optimized"]["score"], result["spend"]["judge"]["calls"]) == (0.1, 1, 3)


TABLE = "\n".join(f"Customer number {n} writes about {t} => {t}" for n, t in enumerate(("billing", "login")))


def test_an_unusable_proposal_costs_no_run_and_ten_end_the_search(world):
    replies = [
        ("```\nName the topic.\n```", "drops {{ ticket }}"),
        ("```\n{{ ticket }} {{ answer }}\n```", "uses {{ answer }}"),
        ("```\n{% if ticket %}\n```", "is not a valid template"),
        (f"```\n{TABLE}\n{PROMPT}```", "copies 2 cases"),
        (f"```\n{'Think hard. ' * 700}{PROMPT}```", "over the limit of 8,000"),
        (chat(f"Know billing. {PROMPT}", "length"), "was cut off"),
        (f"```\nKnow billing. {PROMPT}", "was cut off"),
        (f"<think>```\nKnow billing. {PROMPT}```", "holds only reasoning"),
        (chat(None, "length"), "was cut off"),
        ("\n".join(f"RULE: {row}" for row in TABLE.splitlines()), "copies 2 cases"),
    ]
    world.coach = lambda request: replies[len(world.asked("coach")) - 1][0]
    done = world.optimize()
    assert (done.code, len(world.asked("coach")), len(world.asked("test"))) == (1, 10, 4)
    assert {step["fate"] for step in done.result["lineage"][1:]} == {"rejected"}
    for (_, reason), step in zip(replies, done.result["lineage"][1:], strict=True):
        assert reason in step["note"] and reason in world.asked("coach")[-1].prompt
    assert "the last copies 2 cases" in done.result["reason"]


def test_a_model_that_cannot_write_the_template_out_is_asked_for_rules_to_add(world):
    def weak(request):
        topic = re.search(r'should be "(\w+)"', request.prompt)[1]
        rules = f"1. **RULE:** Know {topic}.\nRule: Mind {{{{ this.\nRULE: Unfini"
        return chat(rules, "length") if "RULE:" in request.prompt else "```\nName the topic.\n```"

    world.coach = weak
    result = world.optimize().result
    assert [step["fate"] for step in result["lineage"][1:]] == ["rejected", "rejected", "accepted", "accepted"]
    added = result["promptPatches"]["classify"]["prompt"].removeprefix(f"{PROMPT}\nAlso:\n").splitlines()
    assert sorted(added) == ["- Know billing.", "- Know login.", '- Mind {{ "{{" }} this.']
    assert "add none: {{ ticket }}" in world.asked("coach")[0].prompt and result["optimized"]["passed"] == 4


@pytest.mark.parametrize("reply", [Response("down", 500), Response("too long", 400)], ids=["500", "400"])
def test_an_optimizer_that_always_fails_stops_early(world, reply):
    world.coach = lambda request: reply
    done = world.optimize()
    assert (done.code, world.artifacts(), len(world.asked("test"))) == (5, [], 4) and len(world.asked("coach")) <= 5


def test_what_was_found_before_the_optimizer_failed_is_still_verified(world, monkeypatch):
    monkeypatch.setenv("SMITHERS_API_KEY", key := "sk-a1b2c3d4e5f6")
    world.coach = lambda request: coach(request) if len(world.asked("coach")) == 1 else Response(f"bad {key}", 401)
    done = world.optimize("--markdown", "review.md")
    assert (done.code, done.result["optimized"]["passed"]) == (0, 3) and "KEY_REJECTED" in done.result["notes"][-1]
    assert key not in done.out + done.err + world.project.read("review.md")
    assert key.encode() not in world.project.stored_bytes()


def test_the_heuristic_takes_patches_or_else_hints_and_calls_no_optimizer(chain):
    metadata = [
        {"promptPatches": {"first": "Know billing. {{ ticket }}"}, "optimizationHints": {"first": "Ignored."}},
        {"optimizationHints": {"second": ["Know login.", "Mind {{{ and {% and {#."]}},
        {"optimizationHints": {"second": "Know login."}},
        {"optimizationHints": {"reply": "This case passes."}},
    ]
    cases = [("billing", "other"), ("other", "login"), ("billing", "login"), ("other", "other")]
    chain.project.cases(*(two_faults(*each) | {"metadata": data} for each, data in zip(cases, metadata, strict=True)))
    result = chain.optimize("-p", "heuristic").result
    assert (list(result["promptPatches"]), chain.asked("coach")) == (["first", "second"], [])
    assert result["promptPatches"]["first"]["prompt"] == "Know billing. {{ ticket }}"
    assert chain.asked("test")[-2].prompt.endswith("other\n\nAlso:\n- Know login.\n- Mind {{{ and {% and {#.")


def test_the_heuristic_says_when_there_are_no_hints(world):
    done = world.optimize("-p", "heuristic")
    assert done.code == 1 and "optimizationHints" in done.result["reason"]


async def test_the_example_really_improves_from_python(project):
    copy_example(project.root)
    heard = []
    result = await optimize(provider="heuristic", on_progress=heard.append)
    assert (result.outcome, result.regressed) == ("kept", []) and len(result.fixed) >= 3
    assert result.spend["workflow"].calls == heard[-1].calls > 0


@pytest.mark.parametrize("flag", ["--no-include-input", "--no-include-output"])
def test_withheld_text_is_in_no_artifact_report_or_review(world, project, flag):
    said = "what a secret thing to say"
    world.pupil = lambda request: {"topic": said} if pupil(request)["topic"] == "other" else pupil(request)
    world.topics("billing", "login")
    secret = said if flag.endswith("output") else "Customer number 0 writes about billing"
    quoting = f"```\nKnow billing. Know login. Not: {secret}\n{PROMPT}```"
    world.coach = lambda request: f"It was {secret}.\n{coach(request)}" if world.asked("coach")[1:] else quoting
    done = project.cli(*world.arguments(flag, "--markdown", "review.md"))
    written = [path.read_text() for path in (project.root / ".smithers/optimizations").rglob("*.json")]
    assert (done.code, len(written)) == (0, 3)
    assert secret not in " ".join([done.out, done.err, project.read("review.md"), *written])


def test_the_review_keeps_outside_text_as_text(world, project):
    hostile = "</details> [x](http://a.invalid) \x1b[2J ````"
    world.coach = lambda request: f"{hostile}\n{coach(request)}"
    done = project.cli(*world.arguments("--markdown", "review.md"))
    review = project.read("review.md")
    outside_fences = re.sub(r"(?ms)^(`{3,})\w+\n.*?^\1$", "", review)
    assert "\x1b" not in review + done.out + done.err and "</details>" in review and "</details>" not in outside_fences
    assert "| Suite | 0.550 (2/4 pass) | 1.000 (4/4 pass) | +0.450 |" in review and "+Know billing." in review
    assert "+ Know billing." in done.out and "KEPT, UNCONFIRMED" in done.out


def test_an_edited_artifact_must_be_verified_again_and_is_never_confirmed(world, project):
    world.topics(*["billing"] * 25)
    artifact = world.optimize("-a", "art.json").result
    artifact["promptPatches"]["classify"]["prompt"] += "Be kind."
    project.write("art.json", json.dumps(artifact))
    refused, calls = project.cli("apply", "art.json", "--yes"), len(world.asked("test"))
    assert (artifact["confirmed"], refused.code) == (True, 4) and "UNVERIFIED" in refused.out
    again = project.cli("optimize", "--verify", "art.json", "-a", "art.json", "--format", "json").json["optimization"]
    assert (again["outcome"], again["confirmed"], len(world.asked("test")) - calls) == ("kept", False, 25)
    assert project.cli("apply", "art.json", "--yes").code == 0


def test_an_edit_to_a_result_that_was_not_kept_is_never_confirmed_either(world, project):
    world.topics(*["billing"] * 25)
    result = world.optimize("--min-improvement", 1).result
    result["promptPatches"]["classify"]["prompt"] += "Be kind."
    project.write("art.json", json.dumps(result))
    again = project.cli("optimize", "--verify", "art.json", "--min-improvement", 0.1)
    assert again.code == 0 and "may have seen every case" in again.out


def test_a_baseline_made_under_other_limits_is_not_taken_over(world, project):
    world.optimize("-a", "art.json")
    for flags, calls in (([], 4), (["--timeout", 900], 8), (["--tool-timeout-ms", 5], 8)):
        world.provider.requests.clear()
        assert (project.cli("optimize", "--verify", "art.json", *flags).code, len(world.asked("test"))) == (0, calls)
    assert "changed since" in world.optimize("--resume", "--timeout", 900).err


def test_a_prompt_with_a_key_in_it_is_refused_before_anything_is_spent(world, project):
    project.write(".env", "SHOP_TOKEN=tok-a1b2c3d4e5")
    project.write("classify.md", f"Sign with tok-a1b2c3d4e5. {PROMPT}")
    done = world.optimize()
    assert (done.code, world.provider.requests) == (4, []) and "holds a key" in done.err and "a1b2" not in done.err


def test_verifying_again_confirms_only_on_the_cases_that_were_held_out_from_the_start(world, project):
    world.topics(*["billing"] * 25)
    world.optimize("-a", "art.json")
    seeds = [project.cli("optimize", "--verify", "art.json", "--seed", seed).out for seed in (0, 1)]
    assert "KEPT, CONFIRMED" in seeds[0] and "may have seen every case" in seeds[1]


def test_an_upstream_patch_with_a_case_frozen_in_is_pointed_out_and_never_run(world, project):
    path = foreign_artifact(project)
    run, applied = project.eval("--optimization", path), project.cli("apply", path, "--yes")
    assert (run.code, applied.code, world.provider.requests) == (4, 4, []) and "drops {{ ticket }}" in run.err
    assert 'case first ("my card was eaten") is frozen' in applied.out

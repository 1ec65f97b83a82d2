"""The built-in scorers' values, and sampling."""

import hashlib
import subprocess
import sys

import pytest
from pydantic import BaseModel, TypeAdapter

from smithers_tui import scorers
from smithers_tui.engine.scoring.definition import Binding
from smithers_tui.scorers import Score, ScorerInput, delegation_run_score, scorer, weighted_score

EVENTS = [
    {"t": "RISK_FLAGGED", "node": "a"},
    {"t": "FINDING_REPORTED", "toParent": "a", "probe": "p"},
    {"t": "REPLAN_REQUESTED", "from": "a"},
    {"t": "EXEC_STARTED"},
    {"t": "GATE_FAILED", "node": "b"},
    {"t": "NODE_INVALIDATED", "node": "b"},
]
ESTIMATES = {
    "plan": [
        {"children": [{"id": "a", "estimate": {"tokens": 100, "costUsd": 3}}, {"id": "b", "estimate": {"minutes": 10}}]}
    ],
    "exec": [{"id": "a", "actual": {"tokens": 200, "costUsd": 3}}, {"id": "b", "actual": {"minutes": 2}}],
}
POLL = [{"question": "q", "answer": 4}, {"question": "r", "answer": True}, {"question": "s", "answer": "meh"}]
CHAIN = [
    (scorers.poc_judgment_scorer(), "poc-judgment", EVENTS, 0.25),
    (scorers.plan_solidity_scorer(), "plan-solidity", EVENTS, 0.85),
    (scorers.estimate_accuracy_scorer(), "estimate-accuracy", ESTIMATES, 0.475),
    (scorers.human_poll_scorer(), "human-poll", POLL, 0.875),
]


def of(some_scorer, output):
    return some_scorer(ScorerInput(output=output))


@pytest.mark.parametrize(("built_in", "id", "data", "value"), CHAIN, ids=[row[1] for row in CHAIN])
def test_the_chain_gives_the_values_of_smithers_from_the_output_or_else_the_context(built_in, id, data, value):
    assert built_in.id == id
    assert of(built_in, data).score == pytest.approx(value)
    assert built_in(ScorerInput(output="prose", context=data)).score == pytest.approx(value)
    for other in (None, "prose", 3, [], [1, None], {}, {"plan": 3, "exec": [{}], "events": "x"}, [{"t": []}]):
        assert of(built_in, other) == (1, of(built_in, other).reason, {"skipped": True})


@pytest.mark.parametrize(("took", "value"), [(350, 0.75), (0, 1), (100, 1), (1100, 0), (9000, 0)])
def test_latency(took, value):
    assert scorers.latency_scorer(target_ms=100, max_ms=1100)(ScorerInput(latency_ms=took)).score == value


@pytest.mark.parametrize(
    ("kinds", "value"),
    [
        ("RISK_FLAGGED FINDING_REPORTED REPLAN_REQUESTED", 1),
        ("PROBE_SPAWNED FINDING_REPORTED NODE_INVALIDATED", 1),
        ("RISK_FLAGGED FINDING_REPORTED NODE_REAFFIRMED", 0.9),
        ("RISK_FLAGGED REDELEGATED", 0.9),
        ("RISK_FLAGGED", 0.4),
        ("RISK_FLAGGED REPLAN_REQUESTED NODE_REAFFIRMED FINDING_REPORTED", 0.4),
        ("RISK_FLAGGED FINDING_REPORTED GATE_FAILED", 0.4),
        ("EXEC_STARTED", 0.75),
        ("GATE_FAILED", 0),
    ],
)
def test_poc_judgment_of_one_node(kinds, value):
    keys = {"PROBE_SPAWNED": "parent", "FINDING_REPORTED": "toParent", "REPLAN_REQUESTED": "from"}
    events = [{"t": kind, keys.get(kind, "node"): "a"} for kind in kinds.split()]
    about_a_probe = [{"t": "GATE_FAILED", "node": "p"}, {"t": "NOTED", "probe": "p"}]
    assert of(scorers.poc_judgment_scorer(), {"events": events + about_a_probe}).score == pytest.approx(value)


def test_plan_solidity_counts_only_after_execution_and_stops_at_zero():
    churn = [{"t": "REDELEGATED"}] * 13
    assert of(scorers.plan_solidity_scorer(), churn).score == 1
    assert of(scorers.plan_solidity_scorer(), [{"t": "EXEC_STARTED"}, *churn[:2]]).score == 0.84
    assert of(scorers.plan_solidity_scorer(), [{"t": "EXEC_STARTED"}, *churn]).score == 0


def test_estimates_take_the_last_entry_and_weigh_by_cost():
    def children(**estimates):
        return {"children": [{"id": id, "estimate": estimate} for id, estimate in estimates.items()]}

    data = {
        "plan": [children(a={"costUsd": 100}, b={"costUsd": 1}), children(a={"costUsd": 3, "tokens": 0}, c={})],
        "exec": [
            {"id": "b", "actual": {"costUsd": 1}},
            {"id": "b", "actual": {"costUsd": 5}},
            {"id": "a", "actual": {"costUsd": 3, "tokens": 0, "minutes": 9}},
        ],
    }
    assert of(scorers.estimate_accuracy_scorer(), data).score == pytest.approx((3 * 1 + 1 * 0.2) / 4)
    free = {"plan": [children(a={"costUsd": 0, "tokens": 1})], "exec": [{"id": "a", "actual": {"tokens": 2}}]}
    assert of(scorers.estimate_accuracy_scorer(), free).score == 0.5


def test_a_poll_ignores_what_is_no_rating():
    answers = [False, 1, 5, 0, 6, "5", None]
    assert of(scorers.human_poll_scorer(), [{"answer": answer} for answer in answers]).score == pytest.approx(1 / 3)


def test_schema_adherence():
    class Triage(BaseModel):
        amount: int

    own, given = scorers.schema_adherence_scorer(), scorers.schema_adherence_scorer(Triage)
    assert own(ScorerInput(output={"amount": 1}, output_schema=TypeAdapter(Triage))).score == 1
    missed = own(ScorerInput(output={"amount": "many"}, output_schema=Triage))
    assert missed.score == 0 and "amount" in missed.reason
    assert of(own, {"amount": 1}).skipped
    assert [of(given, text).score for text in ('{"amount": 1}', "one")] == [1, 0]


def test_eval_assertions():
    built_in = scorers.eval_assertions_scorer()
    assert of(built_in, {"assertions": [{"passed": True}]}).score == 1
    failed = of(built_in, {"assertions": [{"passed": True}, {"name": "status", "passed": "yes"}, 3]})
    assert failed[:2] == (0, "1 of 3 passed. Failed: status, #3")
    assert of(built_in, {"assertions": []}).skipped and of(built_in, "text").skipped


def test_weighted_scores_drop_skipped_parts_and_renormalise():
    whole = delegation_run_score(
        poc_judgment=0.25, plan_solidity=0.85, estimate_accuracy=0.475, tier_fit=1, human_poll=0
    )
    assert whole.score == pytest.approx(0.25 * 0.25 + 0.25 * 0.85 + 0.15 * 0.475 + 0.15)
    part = delegation_run_score(plan_solidity=Score(0.5), tier_fit=Score.skip(), human_poll=1)
    assert part.score == pytest.approx((0.25 * 0.5 + 0.2) / 0.45)
    assert delegation_run_score(tier_fit=Score.skip()).skipped
    for parts in ({"typo": 1}, {"a": float("nan")}, {"a": 2}):
        with pytest.raises(ValueError, match="weighted_score needs"):
            weighted_score(parts, {"a": 1})


def test_sampling_follows_the_hash_and_leaves_the_original_alone():
    def by_hand(number):
        return int(hashlib.sha256(f"run-{number} draft 2 1 tone".encode()).hexdigest()[:12], 16) / 2**48 < 0.1

    picked = [Binding("tone", "any", 0.1).samples(f"run-{number}", "draft", 2, 1) for number in range(2000)]
    assert picked == [by_hand(number) for number in range(2000)] and 150 < sum(picked) < 250
    assert [Binding("tone", "any", rate).samples("run", "draft", 0, 1) for rate in (0, 1)] == [False, True]
    built_in = scorers.toxicity_scorer()
    assert (built_in.sampled(0.1).rate, built_in.rate) == (0.1, 1)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: scorers.relevancy_scorer().sampled(10),
        lambda: scorers.relevancy_scorer().sampled(float("nan")),
        lambda: scorers.relevancy_scorer()(ScorerInput()),
        lambda: scorers.latency_scorer(2000, 2000),
        lambda: scorers.llm_judge("tone", " "),
        lambda: scorers.llm_judge("", "Polite."),
        lambda: scorers.llm_judge("tone", "Polite.", model=4),
        lambda: scorer("brevity"),
        lambda: scorer(timeout=0)(len),
    ],
)
def test_mistakes_are_refused_where_they_are_made(mistake):
    with pytest.raises((ValueError, TypeError)):
        mistake()


def test_importing_scorers_loads_no_heavy_library():
    program = "import sys, smithers_tui.scorers; print(*{'pydantic', 'sqlite3', 'aiohttp', 'litellm'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"

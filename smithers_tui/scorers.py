"""Scorers grade a task's output after it completes. They can neither delay nor fail a workflow.

draft = Task("draft", agent=agent, prompt="...", scorers={"on topic": relevancy_scorer().sampled(0.1)})
"""

from smithers_tui.engine.scoring.api import aggregate_scores, score_runs
from smithers_tui.engine.scoring.builtins import eval_assertions_scorer, latency_scorer, schema_adherence_scorer
from smithers_tui.engine.scoring.definition import Score, Scorer, ScorerInput, scorer
from smithers_tui.engine.scoring.delegation import (
    delegation_run_score,
    estimate_accuracy_scorer,
    human_poll_scorer,
    plan_solidity_scorer,
    poc_judgment_scorer,
    tier_fit_scorer,
    weighted_score,
)
from smithers_tui.engine.scoring.judged import faithfulness_scorer, llm_judge, relevancy_scorer, toxicity_scorer

__all__ = [
    "Score",
    "Scorer",
    "ScorerInput",
    "aggregate_scores",
    "delegation_run_score",
    "estimate_accuracy_scorer",
    "eval_assertions_scorer",
    "faithfulness_scorer",
    "human_poll_scorer",
    "latency_scorer",
    "llm_judge",
    "plan_solidity_scorer",
    "poc_judgment_scorer",
    "relevancy_scorer",
    "schema_adherence_scorer",
    "score_runs",
    "scorer",
    "tier_fit_scorer",
    "toxicity_scorer",
    "weighted_score",
]

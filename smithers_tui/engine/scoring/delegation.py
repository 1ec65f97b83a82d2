"""The five scorers of a delegation chain, and their weighted total. Each reads the output, else the context."""

import math
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from smithers_tui.engine.scoring.definition import Score, Scorer, ScorerInput
from smithers_tui.engine.scoring.judged import TIER_FIT, Evidence, JudgedScorer, Model

T = TypeVar("T")
Entry = dict[str, Any]
Part = Score | float | None

PENALTIES = {"NODE_INVALIDATED": 0.10, "REDELEGATED": 0.08, "GATE_FAILED": 0.05, "REPLAN_REQUESTED": 0.04}
MEASURES = ("tokens", "costUsd", "minutes")
RUN_WEIGHTS = {
    "poc-judgment": 0.25,
    "plan-solidity": 0.25,
    "estimate-accuracy": 0.15,
    "tier-fit": 0.15,
    "human-poll": 0.2,
}
_NAMING_KEYS = ("node", "parent", "toParent", "from")
_SUBJECT_KEYS = {"PROBE_SPAWNED": "parent", "FINDING_REPORTED": "toParent", "REPLAN_REQUESTED": "from"}


def _read(given: ScorerInput, reader: Callable[[Any], T]) -> T:
    return reader(given.output) or reader(given.context)


def _entries(value: Any, key: str) -> list[Entry]:
    """The objects of a list, which may stand alone or under `key`."""
    found = value.get(key) if isinstance(value, dict) else value
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _events(value: Any) -> list[Entry]:
    return [event for event in _entries(value, "events") if isinstance(event.get("t"), str)]


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf


def tier_fit_scorer(model: Model = None) -> Scorer:
    """Whether the model tier was right, given `{tier, brief, stats}`."""

    def described(value: Any) -> Entry:
        known = value if isinstance(value, dict) and value.get("tier") else {}
        return {key: known[key] for key in ("tier", "brief", "stats") if key in known}

    def evidence(given: ScorerInput) -> Evidence | Score:
        found = _read(given, described)
        return {"output": found} if found else Score.skip("No tier is named.")

    return JudgedScorer("tier-fit", TIER_FIT, evidence, model)


def human_poll_scorer() -> Scorer:
    """The mean of `[{question, answer}]`: yes is 1, no is 0, and a rating from 1 to 5 is spread between."""

    def marks(value: Any) -> list[float]:
        answers = [entry.get("answer") for entry in _entries(value, "poll") or _entries(value, "answers")]
        return [
            float(answer) if isinstance(answer, bool) else (answer - 1) / 4
            for answer in answers
            if isinstance(answer, bool) or (isinstance(answer, int | float) and 1 <= answer <= 5)
        ]

    def score(given: ScorerInput) -> Score:
        found = _read(given, marks)
        if not found:
            return Score.skip("No poll answer is a yes, a no or a rating.")
        return Score(fmean(found), f"Answers counted: {len(found)}.")

    return Scorer("human-poll", score)


def plan_solidity_scorer() -> Scorer:
    """1, less a penalty for each change of plan after execution began."""

    def score(given: ScorerInput) -> Score:
        kinds = [event["t"] for event in _read(given, _events)]
        if not kinds:
            return Score.skip("There are no events.")
        later = kinds[kinds.index("EXEC_STARTED") :] if "EXEC_STARTED" in kinds else []
        counts = {kind: later.count(kind) for kind in PENALTIES if kind in later}
        left = round(1 - sum(PENALTIES[kind] * count for kind, count in counts.items()), 2)
        changes = ", ".join(f"{count} {kind}" for kind, count in counts.items()) or "no change of plan"
        return Score(max(0.0, float(left)), f"After execution began: {changes}.", {"penalties": counts})

    return Scorer("plan-solidity", score)


class _Forecast(NamedTuple):
    accuracy: float
    cost: float | None


def _latest(entries: list[Entry], key: str) -> dict[str, Entry]:
    return {str(entry["id"]): entry[key] for entry in entries if "id" in entry and isinstance(entry.get(key), dict)}


def _forecasts(value: Any) -> dict[str, _Forecast]:
    children = [child for plan in _entries(value, "plan") for child in _entries(plan, "children")]
    actuals, found = _latest(_entries(value, "exec"), "actual"), {}
    for node, estimate in _latest(children, "estimate").items():
        pairs: list[Any] = [(estimate.get(measure), actuals.get(node, {}).get(measure)) for measure in MEASURES]
        if ratios := [min(pair) / max(pair) if any(pair) else 1.0 for pair in pairs if all(map(_is_amount, pair))]:
            cost = estimate.get("costUsd")
            found[node] = _Forecast(fmean(ratios), cost if _is_amount(cost) else None)
    return found


def estimate_accuracy_scorer() -> Scorer:
    """How near each node's last estimate came to its actual use, weighted by its estimated cost."""

    def score(given: ScorerInput) -> Score:
        nodes = _read(given, _forecasts)
        if not nodes:
            return Score.skip("No node has both an estimate and an actual.")
        usual = fmean([node.cost for node in nodes.values() if node.cost is not None] or [1.0])
        weights = [usual if node.cost is None else node.cost for node in nodes.values()]
        accuracy = {name: node.accuracy for name, node in nodes.items()}
        worst = min(accuracy, key=accuracy.__getitem__)
        reason = f"Nodes compared: {len(nodes)}. The furthest off is {worst}, at {accuracy[worst]:.2f}."
        return Score(fmean(list(accuracy.values()), weights if any(weights) else None), reason, {"nodes": accuracy})

    return Scorer("estimate-accuracy", score)


class _Call(NamedTuple):
    """How one planning node's call on risk turned out."""

    value: float
    weight: float
    story: str


def _call_of(kinds: list[str]) -> _Call:
    """`kinds` are the events about one node, in order."""
    bad = not {"NODE_INVALIDATED", "REDELEGATED", "GATE_FAILED"}.isdisjoint(kinds)
    if {"RISK_FLAGGED", "PROBE_SPAWNED"}.isdisjoint(kinds):
        return _Call(0.0, 3, "missed a risk") if bad else _Call(0.75, 1, "rightly flagged nothing")
    since_finding = kinds[kinds.index("FINDING_REPORTED") :] if "FINDING_REPORTED" in kinds else []
    if "REPLAN_REQUESTED" in since_finding or "NODE_INVALIDATED" in since_finding:
        return _Call(1.0, 1, "changed its plan after a finding")
    if "NODE_REAFFIRMED" in since_finding or (bad and not since_finding):
        return _Call(0.9, 1, "flagged a real risk")
    return _Call(0.4, 1, "raised a false alarm")


def poc_judgment_scorer() -> Scorer:
    """Whether planning nodes flagged the risks that turned out to matter, and only those."""

    def score(given: ScorerInput) -> Score:
        events = _read(given, _events)
        named = (event.get(key) for event in events for key in _NAMING_KEYS)
        about: dict[str, list[str]] = {str(node): [] for node in named if node is not None}
        for event in events:
            if (subject := event.get(_SUBJECT_KEYS.get(event["t"], "node"))) is not None:
                about[str(subject)].append(event["t"])
        probes = {str(event["probe"]) for event in events if "probe" in event}
        calls = {node: _call_of(kinds) for node, kinds in about.items() if node not in probes}
        if not calls:
            return Score.skip("No event names a planning node.")
        return Score(
            fmean([call.value for call in calls.values()], [call.weight for call in calls.values()]),
            "; ".join(f"{node} {call.story}" for node, call in calls.items()) + ".",
            {"nodes": {node: call.value for node, call in calls.items()}},
        )

    return Scorer("poc-judgment", score)


def weighted_score(parts: Mapping[str, Part], weights: Mapping[str, float]) -> Score:
    """The weighted mean of the parts. Those that are None or skipped drop out, and the rest share their weight."""
    if unweighted := [name for name in parts if not _is_amount(weights.get(name))]:
        raise ValueError(f"weighted_score needs a weight of 0 or more for: {', '.join(unweighted)}")
    scores = {
        name: part if isinstance(part, Score) else Score(part) for name, part in parts.items() if part is not None
    }
    counted = {name: part.score for name, part in scores.items() if not part.skipped and weights[name]}
    if outside := [name for name, value in counted.items() if not 0 <= value <= 1]:
        raise ValueError(f"weighted_score needs a score from 0 to 1 for: {', '.join(outside)}")
    if not counted:
        return Score.skip("No part applies.")
    reason = ", ".join(f"{name} {value:.2f}" for name, value in counted.items())
    return Score(fmean(list(counted.values()), [weights[name] for name in counted]), reason, {"parts": counted})


def delegation_run_score(
    *,
    poc_judgment: Part = None,
    plan_solidity: Part = None,
    estimate_accuracy: Part = None,
    tier_fit: Part = None,
    human_poll: Part = None,
) -> Score:
    """One score for a delegation run, from those of its five scorers that apply."""
    parts = (poc_judgment, plan_solidity, estimate_accuracy, tier_fit, human_poll)
    return weighted_score(dict(zip(RUN_WEIGHTS, parts, strict=True)), RUN_WEIGHTS)

"""The half of scoring that touches user code. It runs in a runner of its own, never in the workflow's."""

from __future__ import annotations

import asyncio
import functools
import json
import os
import time
from importlib import import_module
from typing import TYPE_CHECKING, Any, SupportsFloat

from smithers_tui.engine.errors import RunError
from smithers_tui.engine.scoring.definition import Binding, Score, Scorer, ScorerInput, bindings
from smithers_tui.engine.scoring.records import Material, Result
from smithers_tui.engine.secrets import mask_json, masked, unmask_json
from smithers_tui.engine.workflow.faults import failure_of, fault_of
from smithers_tui.engine.workflow.threads import call_user_function

if TYPE_CHECKING:
    from smithers_tui.engine.agents.agent import AnyAgent
    from smithers_tui.engine.runner.worker import Worker
    from smithers_tui.engine.scoring.judged import Evidence, JudgedScorer
    from smithers_tui.engine.workflow.attempt import Step

PULSE_SECONDS = 0.5
NICENESS = 10
TIMEOUT = "TIMEOUT"


async def scorers_by_node(worker: Worker) -> dict[str, tuple[Binding, ...]]:
    return {step.id: bindings(step.scorers_json) for step in worker.loadout.steps if step.scorers}


async def keep_pulse(worker: Worker) -> None:
    """Gives way to the workflow for the processor, and shows for ever that no scorer blocks the event loop."""
    os.nice(NICENESS)
    while True:
        worker.link.send(None)
        await asyncio.sleep(PULSE_SECONDS)


async def score(worker: Worker, ticket: int, node: str, binding: Binding, material: Material) -> None:
    """Sends the ticket and its `Result` at once, since the next scorer may block the loop or kill the process."""
    began, deadline = time.monotonic(), asyncio.timeout(binding.timeout)
    try:
        async with deadline:
            result = await _score(worker, node, binding, material)
    except BaseException as error:
        failure = failure_of(error)
        result = Result(code=failure.code, reason=masked(f"{failure.message}\n{failure.trace}".strip()))
        if deadline.expired():
            result = timed_out(binding)
        elif fault := fault_of(error):
            result = result._replace(code=fault.code)
    worker.link.send((ticket, result._replace(duration_ms=round((time.monotonic() - began) * 1000, 1))), now=True)


def timed_out(binding: Binding) -> Result:
    return Result(code=TIMEOUT, reason=f"The scorer took more than {binding.timeout:g} s.")


async def _score(worker: Worker, node: str, binding: Binding, material: Material) -> Result:
    step, scorer = _find(worker.loadout.steps, node, binding)
    input, output, ground_truth, context = (json.loads(unmask_json(text or "null")) for text in material[:4])
    given = ScorerInput(input, output, ground_truth, context, material.latency_ms, step.adapter)
    returned = await call_user_function(functools.partial(scorer.function, given), [])
    if scorer.judged and not isinstance(returned, Score):
        return await _ask_judge(worker, scorer, step.name, returned)
    return _checked(returned)


def _find(steps: list[Step], node: str, binding: Binding) -> tuple[Step, Any]:
    for step in steps:
        if step.id == node and any((other.id, other.name) == binding[:2] for other in bindings(step.scorers_json)):
            scorer: Scorer = step.scorers[binding.name]
            return step, scorer
    raise RunError("SCORER_CHANGED", "The scorer was renamed or removed after the run began.")


def _checked(returned: Any) -> Result:
    """A score outside 0 to 1 is an error, and is never clamped."""
    from smithers_tui.engine.workflow.values import to_json

    value, reason, meta = found = returned if isinstance(returned, Score) else Score(returned)
    if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= 1:
        shown = masked(repr(value))[:200]
        raise RunError("SCORE_INVALID", f"The scorer returned {shown}, not a number from 0 to 1 or a Score of one.")
    if not isinstance(reason, str | None) or not isinstance(meta, dict | None):
        raise RunError("SCORE_INVALID", "A Score's reason must be text, and its meta a dict.")
    meta_json = None if meta is None else mask_json(to_json(meta))
    return Result(1.0 if found.skipped else float(value), reason and masked(reason), meta_json, found.skipped)


async def _ask_judge(worker: Worker, scorer: JudgedScorer, name: str, evidence: Evidence) -> Result:
    from smithers_tui.engine.agents.agent import Agent
    from smithers_tui.engine.agents.prices import price_of
    from smithers_tui.engine.suite.cases import Rubric
    from smithers_tui.engine.suite.judge import judge

    models, agent = worker.models, _judge_of(worker, scorer)
    if isinstance(agent, Agent):
        endpoint = models.endpoint(agent)
        if worker.link.metered and price_of(endpoint, models.settings.prices) is None:
            problem = f"--max-cost needs a price for {endpoint.model}. Add it under [prices] in smithers.toml."
            raise RunError("PRICE_UNKNOWN", problem)
        if not endpoint.direct and not endpoint.missing_key:
            # On the loop, this import would pass for a scorer that blocks.
            await asyncio.to_thread(import_module, "smithers_tui.engine.agents.send_litellm")
    judged = {**evidence, "output": {name: evidence["output"]}}
    verdict = await judge(models, agent, Rubric(instructions=scorer.instructions, threshold=0), judged)
    reason = verdict.reason if verdict.raw is None else f"{verdict.reason}\nIts last reply: {verdict.raw}"
    code = verdict.fault.code if verdict.fault else None
    return Result(verdict.score, masked(reason), code=code, model=verdict.model or None, spend=verdict.usage)


@functools.cache
def _judge_of(worker: Worker, scorer: JudgedScorer) -> AnyAgent | None:
    """The scorer's own model, else the judge of judged cases. A name is read as `--judge-model` would be."""
    from smithers_tui.engine.agents.agent import Agent
    from smithers_tui.engine.agents.models import Models
    from smithers_tui.engine.suite.judge import choose_judge
    from smithers_tui.engine.workflow.tasks import Task

    models, model = worker.models, scorer.model
    if isinstance(model, str):
        models = Models(models.settings._replace(judge_provider=None, judge_model=model), worker.link)
    elif model is not None:
        actual = models.actual(model)
        return models.pinned(actual) if isinstance(actual, Agent) else actual
    agents = [step.agent for step in worker.loadout.steps if isinstance(step, Task)]
    return choose_judge(models, worker.loadout.workflow.judge, agents)

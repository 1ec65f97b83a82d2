"""The workload, for Inspect: `inspect_flow.py CASES AT_ONCE`. It writes its usual log."""

import os
import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import match
from inspect_ai.solver import solver

cases, at_once = map(int, sys.argv[1:])


@solver
def chain():
    async def solve(state, generate):
        text = state.input_text
        for prompt in ("Classify this ticket:", "Decide what to do about:", "Draft a reply to:"):
            state.output = await get_model().generate(f"{prompt} {text}")
            text = state.output.completion
        return state

    return solve


samples = [Sample(input=f"t{n}", target=f"t{n}") for n in range(cases)]
(log,) = eval(
    Task(dataset=samples, solver=chain(), scorer=match("exact")),
    model=f"openai/{os.environ['BENCH_MODEL']}",
    model_args={"responses_api": False},
    max_connections=at_once,
    display="none",
)
sys.exit(log.results.completed_samples != cases or log.results.scores[0].metrics["accuracy"].value != 1)

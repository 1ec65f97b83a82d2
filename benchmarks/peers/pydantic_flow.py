"""The workload, for pydantic-evals: `pydantic_flow.py openai|agent CASES AT_ONCE`. It stores nothing."""

import os
import sys

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

client_kind, cases, at_once = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
MODEL = os.environ["BENCH_MODEL"]

if client_kind == "agent":
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel

    agent = Agent(OpenAIChatModel(MODEL))

    async def ask(prompt: str) -> str:
        return (await agent.run(prompt)).output

else:
    from openai import AsyncOpenAI

    client = AsyncOpenAI()

    async def ask(prompt: str) -> str:
        reply = await client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": prompt}])
        return reply.choices[0].message.content


async def chain(text: str) -> str:
    text = await ask(f"Classify this ticket: {text}")
    text = await ask(f"Decide what to do about: {text}")
    return await ask(f"Draft a reply to: {text}")


dataset = Dataset(
    name="chain",
    cases=[Case(name=f"t{n}", inputs=f"t{n}", expected_output=f"t{n}") for n in range(cases)],
    evaluators=[EqualsExpected()],
)
report = dataset.evaluate_sync(chain, max_concurrency=at_once, progress=False)
sys.exit(sum(case.assertions["EqualsExpected"].value for case in report.cases) != cases)

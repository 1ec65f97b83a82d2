"""The workload, for smithers-tui."""

from smithers_tui import Agent, Task, workflow

agent = Agent()
classify = Task("classify", agent=agent, prompt="Classify this ticket: {{ text }}")
decide = Task("decide", agent=agent, prompt="Decide what to do about: {{ text }}")
draft = Task("draft", agent=agent, prompt="Draft a reply to: {{ text }}")


@workflow
async def chain(text: str) -> None:
    await draft(text=await decide(text=await classify(text=text)))

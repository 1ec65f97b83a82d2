"""A support desk for a shop: classify the ticket, look up its order, decide, and draft the reply."""

from pathlib import Path
from typing import Literal

import orders
import stand_ins
from pydantic import BaseModel

from smithers_tui import FunctionAgent, Task, task, workflow


class Triage(BaseModel):
    category: Literal["refund", "shipping", "account", "bug", "other"]
    order_id: str | None = None


class Decision(BaseModel):
    action: Literal["refund", "replace", "escalate", "answer"]
    reason: str


# A stand-in imitates a model with no key and no network. `--agent-model` puts a real one in its place.
agent = FunctionAgent(stand_ins.desk, stand_in=True)

classify = Task("classify", agent=agent, output=Triage, prompt=Path("prompts/classify.md"), retries=1)
look_up = task(id="lookup", retries=1, backoff=0.2)(orders.look_up)
decide = Task("decide", agent=agent, output=Decision, prompt=Path("prompts/decide.md"), retries=1)
draft = Task("draft", agent=agent, prompt=Path("prompts/draft.md"))


@workflow(judge=FunctionAgent(stand_ins.judge, stand_in=True))
async def support(ticket: str) -> None:
    if not ticket.strip():
        raise ValueError("the ticket is empty")
    triage = await classify(ticket=ticket)
    order = await look_up(triage.order_id) if triage.order_id else None
    decision = await decide(ticket=ticket, category=triage.category, order=order)
    await draft(ticket=ticket, decision=decision, order=order)

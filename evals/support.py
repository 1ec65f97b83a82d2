"""A support desk for a shop: classify the ticket, look up its order, decide, refund, and draft the reply."""

from pathlib import Path
from typing import Literal

import orders
import stand_ins
from pydantic import BaseModel

from smithers_tui import FunctionAgent, Task, approval, task, workflow
from smithers_tui.scorers import Score, ScorerInput, latency_scorer, llm_judge, schema_adherence_scorer, scorer


class Triage(BaseModel):
    category: Literal["refund", "shipping", "account", "bug", "other"]
    order_id: str | None = None


class Decision(BaseModel):
    action: Literal["refund", "replace", "escalate", "answer"]
    reason: str


@scorer
def cites_order(given: ScorerInput) -> Score:
    if given.context is None:
        return Score.skip("The ticket names no order.")
    number = str(given.context["id"])
    cited = number in given.output
    return Score(cited, f"The reply {'gives' if cited else 'leaves out'} the order number, {number}.")


# Scorers grade every output in the background, in evals and in real runs. They gate nothing.
draft_scorers = {
    "order number": cites_order,
    "speed": latency_scorer(target_ms=200, max_ms=5000),
    "helpful": llm_judge("helpfulness", "The reply is polite, and says what happens next.").sampled(0.5),
}

# A stand-in imitates a model with no key and no network. `--agent-model` puts a real one in its place.
agent = FunctionAgent(stand_ins.desk, stand_in=True)

classify = Task("classify", agent=agent, output=Triage, prompt=Path("prompts/classify.md"), retries=1)
look_up = task(id="lookup", retries=1, backoff=0.2)(orders.look_up)
decide = Task(
    "decide",
    agent=agent,
    output=Decision,
    prompt=Path("prompts/decide.md"),
    retries=1,
    scorers={"schema": schema_adherence_scorer()},
)
refund = task(id="refund", retries=2, side_effect=True)(orders.pay_back)
draft = Task("draft", agent=agent, prompt=Path("prompts/draft.md"), scorers=draft_scorers)


@workflow(judge=FunctionAgent(stand_ins.judge, stand_in=True))
async def support(ticket: str) -> None:
    if not ticket.strip():
        raise ValueError("the ticket is empty")
    triage = await classify(ticket=ticket)
    order = await look_up(triage.order_id) if triage.order_id else None
    decision = await decide(ticket=ticket, category=triage.category, order=order)
    if decision.action == "refund" and order:
        if order.total > 250:
            await approval("large-refund", title=f"Refund ${order.total} for order {order.id}?", summary=ticket)
        await refund(order.id, order.total)
    await draft(ticket=ticket, decision=decision, order=order, context=order)

"""The optimizer's model. These functions run inside a runner, through `invoke`, and import there what is heavy."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from smithers_tui.engine.errors import InvalidInput, RunError
from smithers_tui.engine.optimize.allowance import OPTIMIZER
from smithers_tui.engine.secrets import masked

if TYPE_CHECKING:
    from smithers_tui.engine.agents.agent import AnyAgent
    from smithers_tui.engine.runner.worker import Worker

_agents: dict[tuple[str | None, str | None], AnyAgent | None] = {}


class Advisor(NamedTuple):
    """Who would answer. An empty `label` means that no model is set up; `problem`, that the flags are wrong."""

    label: str = ""
    priced: bool = True
    missing_key: str | None = None
    problem: str | None = None


class Reply(NamedTuple):
    """`error` is the code of a refusal or a rejected request, which says nothing against the next one."""

    text: str = ""
    cut_off: bool = False
    error: str | None = None


def _agent(worker: Worker, provider: str | None, model: str | None) -> AnyAgent | None:
    from smithers_tui.engine.agents.roles import own_model, role_agent
    from smithers_tui.engine.workflow.tasks import Task

    if (provider, model) not in _agents:
        own = own_model(worker.models, [step.agent for step in worker.loadout.steps if isinstance(step, Task)])
        _agents[provider, model] = role_agent(worker.models, OPTIMIZER, provider, model, own)
    return _agents[provider, model]


async def describe(worker: Worker, provider: str | None, model: str | None) -> Advisor:
    from smithers_tui.engine.agents.agent import Agent
    from smithers_tui.engine.agents.prices import price_of
    from smithers_tui.engine.runner.loading import prepare_endpoint

    try:
        agent = _agent(worker, provider, model)
        if not isinstance(agent, Agent):
            return Advisor(worker.models.label(agent) if agent else "")
        endpoint = worker.models.endpoint(agent)
        prepare_endpoint(endpoint, inspect_only=True)
    except InvalidInput as error:
        return Advisor(problem=masked(str(error)))
    return Advisor(endpoint.label, price_of(endpoint, worker.models.settings.prices) is not None, endpoint.missing_key)


async def reflect(worker: Worker, provider: str | None, model: str | None, question: str) -> Reply:
    agent = _agent(worker, provider, model)
    assert agent
    try:
        call = await worker.models.ask(agent, [{"role": "user", "content": masked(question)}], purpose=OPTIMIZER)
    except RunError as error:
        return Reply(masked(str(error)), error=error.code)
    return Reply(masked(call.reply), call.cut_off)

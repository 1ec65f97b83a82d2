"""Puts a question to an agent: by reusing a recorded reply, calling its function, or through the gateway."""

from __future__ import annotations

import functools
import json
import time
from typing import TYPE_CHECKING, Any

from smithers_tui.engine import secrets
from smithers_tui.engine.agents.agent import Agent, AnyAgent, CliAgent, FunctionAgent
from smithers_tui.engine.agents.calls import Call, Message
from smithers_tui.engine.agents.clis import ask_cli
from smithers_tui.engine.agents.endpoints import Endpoint, ModelChoice, ModelSettings, agent_endpoint
from smithers_tui.engine.agents.gateway import Gateway, Meter
from smithers_tui.engine.errors import InvalidInput, ProviderFault
from smithers_tui.engine.workflow.threads import call_user_function
from smithers_tui.engine.workflow.values import to_json

if TYPE_CHECKING:
    from smithers_tui.engine.agents.conversation import Output
    from smithers_tui.engine.workflow.attempt import Scope


class PinnedAgent(Agent):
    """An agent whose endpoint is settled, so that `--agent-model` leaves it alone: a judge, for one."""

    def __init__(self, endpoint: Endpoint, **options: Any) -> None:
        super().__init__(**options)
        self.endpoint = endpoint


class Models:
    def __init__(self, settings: ModelSettings, meter: Meter) -> None:
        self.settings = settings
        self.gateway = Gateway(settings.prices, meter)
        self._endpoints: dict[ModelChoice, Endpoint] = {}

    def actual(self, agent: AnyAgent) -> AnyAgent:
        replaced = isinstance(agent, FunctionAgent) and agent.stand_in and self.settings.agent_model
        return Agent() if replaced else agent

    def endpoint(self, agent: Agent) -> Endpoint:
        if isinstance(agent, PinnedAgent):
            return agent.endpoint
        if agent.choice not in self._endpoints:
            self._endpoints[agent.choice] = agent_endpoint(agent.choice, self.settings)
        return self._endpoints[agent.choice]

    def pinned(self, agent: Agent) -> PinnedAgent:
        """An agent that names its model keeps it, so that trying another model does not change the judge."""
        settings = self.settings._replace(agent_model=None) if agent.choice.model else self.settings
        endpoint = agent_endpoint(agent.choice, settings)
        return PinnedAgent(endpoint, instructions=agent.instructions, timeout=agent.timeout, **agent.settings)

    def label(self, agent: AnyAgent) -> str:
        agent = self.actual(agent)
        return self.endpoint(agent).label if isinstance(agent, Agent) else agent.label

    async def ask(
        self,
        agent: AnyAgent,
        messages: list[Message],
        *,
        output: Output | None = None,
        hints: dict[str, Any] | None = None,
        scope: Scope | None = None,
        purpose: str = "workflow",
    ) -> Call:
        """`hints` are request settings of our own, dropped if the model rejects them."""
        agent, began = self.actual(agent), time.monotonic()
        sent = tuple(messages[-1:] if len(messages) > 1 and messages[-1]["role"] != "tool" else ())
        if isinstance(agent, FunctionAgent):
            call = await self._ask_function(agent, messages, scope, purpose)
        else:
            if system := "\n\n".join(filter(None, (agent.instructions, output.instructions if output else None))):
                if messages[0]["role"] == "system":
                    # Many chat templates reject a second one.
                    system, messages = f"{system}\n\n{messages[0]['content']}", messages[1:]
                messages = [{"role": "system", "content": system}, *messages]
                sent = sent if len(messages) > 2 else (messages[0],)
            if isinstance(agent, CliAgent):
                call = await ask_cli(agent, messages, self.gateway, scope, purpose)
            elif agent.tools and scope:
                # Many servers never call a tool while they hold the reply to a schema.
                request = {**agent.settings, "messages": messages, "tools": agent.tool_definitions}
                call = (await self._ask_model(agent, request, hints or {}, scope, purpose))._replace(from_code=True)
            else:
                hints = {**(output.hints if output else {}), **(hints or {})}
                call = await self._ask_model(agent, {**agent.settings, "messages": messages}, hints, scope, purpose)
        return call._replace(sent=sent, duration_ms=round((time.monotonic() - began) * 1000, 1))

    async def _ask_model(
        self, agent: Agent, request: dict[str, Any], hints: dict[str, Any], scope: Scope | None, purpose: str
    ) -> Call:
        try:
            endpoint = self.endpoint(agent)
        except InvalidInput as error:
            raise ProviderFault(str(error), code="MODEL_MISSING") from None
        if endpoint.api_key_env:
            secrets.learn(endpoint.api_key_env)
        if scope is None:
            return await self.gateway.complete(endpoint, request, hints, agent.timeout, purpose)
        key, earlier = scope.recall_call(json.dumps([endpoint.address, request, hints], default=repr))
        if earlier:
            return earlier._replace(tools=())
        scope.waiting_on = endpoint.label
        call = await self.gateway.complete(endpoint, request, hints, agent.timeout, purpose)
        # Not in a `finally`: after a timeout, the run needs to know that it was the provider's.
        scope.waiting_on = None
        return call._replace(reuse_key=key)

    async def _ask_function(
        self, agent: FunctionAgent, messages: list[Message], scope: Scope | None, purpose: str
    ) -> Call:
        prompt = "\n\n".join(message["content"] for message in messages)
        key, earlier = scope.recall_call(prompt) if scope and scope.call.step.declared else (None, None)
        if earlier and earlier.from_code:
            return earlier
        await self.gateway.permit(purpose)
        answer = await call_user_function(functools.partial(agent.function, prompt), scope.threads if scope else [])
        key = None if scope and scope.has_children else key
        return Call(agent.label, answer if isinstance(answer, str) else to_json(answer), reuse_key=key, from_code=True)

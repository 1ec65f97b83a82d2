"""A request on its way through the gateway, and the variants of it that the gateway may send."""

from __future__ import annotations

from typing import Any, NamedTuple

from smithers_tui.engine.agents.endpoints import Endpoint

FEW_TOKENS = {"max_tokens": 16}
# How the names of settings start that say where a request goes and as whom, rather than what it asks.
_ROUTING = ("extra_headers", "headers", "api_", "aws_", "azure_", "vertex_", "organization", "deployment_", "model_id")


class Ask(NamedTuple):
    endpoint: Endpoint
    request: dict[str, Any]
    timeout: float
    purpose: str

    @property
    def has_system(self) -> bool:
        return bool(self.request["messages"][0]["role"] == "system")

    def adding(self, settings: dict[str, Any]) -> Ask:
        return self._replace(request={**self.request, **settings}) if settings else self

    def without_system(self) -> Ask:
        """With the system message's text at the top of the first prompt."""
        if not self.has_system:
            return self
        system, first, *rest = self.request["messages"]
        return self.adding({"messages": [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]})

    def blameless(self) -> Ask:
        """A request of the same shape, by the same route, that any working model answers at once."""
        routing = {name: value for name, value in self.request.items() if name.startswith(_ROUTING)}
        system = [{"role": "system", "content": "Be brief."}] if self.has_system else []
        return self._replace(request={**routing, "messages": [*system, {"role": "user", "content": "Say OK."}]})

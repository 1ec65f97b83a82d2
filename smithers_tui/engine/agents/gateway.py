"""The one road to every model: builds the request, retries, reads the reply, and names what went wrong."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, Protocol

from smithers_tui.engine.agents.asks import FEW_TOKENS, Ask
from smithers_tui.engine.agents.calls import Call
from smithers_tui.engine.agents.endpoints import Endpoint, Price
from smithers_tui.engine.agents.health import REAL_FAILURES, Health
from smithers_tui.engine.agents.prices import spend_on
from smithers_tui.engine.agents.reading import read_reply
from smithers_tui.engine.agents.sending import SendError, Sent
from smithers_tui.engine.errors import ProviderFault, RunError
from smithers_tui.engine.secrets import masked
from smithers_tui.engine.workflow.faults import REMEDIES
from smithers_tui.engine.workflow.records import Spend

if TYPE_CHECKING:
    from smithers_tui.engine.agents.send_direct import DirectSend

MAX_DETAIL = 400
TRIES_WITH_HINTS = 3
PROVIDER_REMEDIES = {
    **REMEDIES,
    "MODEL_NOT_FOUND": "Check the model's name and the base URL, which usually ends in /v1.",
    "BAD_REPLY": "Check that the base URL is a model server's, then run the case again.",
    "PROVIDER_SETUP": "Put the provider's key and settings, as litellm names them, in the environment or .env.",
    "ENDPOINT_REFUSED": "Check the model's name, the key and the account's credit, then run the case again.",
    "PROVIDER_TIMEOUT": "Check that it is not stuck, or give a slow model's agent a longer timeout=.",
    "REPLY_TOO_LARGE": "Check that the base URL is a model server's.",
}


class Meter(Protocol):
    """Counts what is spent. `purpose` is "workflow", "judge", and so on."""

    async def permit(self, purpose: str) -> bool: ...

    def charge(self, purpose: str, spend: Spend) -> None: ...

    def throttled(self) -> bool:
        """Hears of a 429, and says whether the pace of the whole suite adapts to those."""


class Gateway:
    def __init__(self, prices: Mapping[str, Price], meter: Meter) -> None:
        self.prices = prices
        self.meter = meter
        self._health: dict[Endpoint, Health] = defaultdict(Health)
        self._direct: DirectSend | None = None

    def forget_outages(self) -> None:
        """A new batch of work gives every endpoint a new chance."""
        for health in self._health.values():
            health.succeeded()

    async def complete(
        self, endpoint: Endpoint, request: dict[str, Any], hints: dict[str, Any], timeout: float, purpose: str
    ) -> Call:
        """Raises `ProviderFault` when the provider is to blame, and `RunError` when the request or model is."""
        if variable := missing_key(endpoint):
            remedy = f"Set {variable} in the environment or in the project's .env."
            raise ProviderFault(f"{endpoint.label} needs {variable}", code="KEY_MISSING", remedy=remedy)
        await self.permit(purpose)
        try:
            return await self._assigning_blame(Ask(endpoint, request, timeout, purpose), hints)
        except SendError as error:
            code, message = error.code, f"{endpoint.label}: {safe_detail(str(error), endpoint.key)}"
        if code in REAL_FAILURES:
            raise RunError(code, message)
        remedy = _key_remedy(endpoint) if code == "KEY_REJECTED" else PROVIDER_REMEDIES[code]
        raise ProviderFault(message, code=code, remedy=remedy)

    async def permit(self, purpose: str) -> None:
        if not await self.meter.permit(purpose):
            raise ProviderFault("the budget is spent", code="BUDGET_SPENT", remedy="Raise the limit to go on.")

    async def _assigning_blame(self, ask: Ask, hints: dict[str, Any]) -> Call:
        """A plain 400 is the request's fault only if a blameless one is accepted.

        Many providers answer a wrong model name, a bad key or an empty account that way, and some models any
        system message.
        """
        health, began = self._health[ask.endpoint], time.monotonic()
        if known := health.known_fault():
            raise SendError(known.code, str(known))
        ask = ask.without_system() if health.rejects_system else ask
        try:
            return await self._with_retries(ask, hints)
        except SendError as error:
            if not error.unexplained or not (rejection := await self._rejection(ask.blameless())):
                raise
        if ask.has_system and not await self._rejection(ask.blameless().without_system()):
            health.rejects_system = True
            return await self._assigning_blame(ask, hints)
        # Anthropic has other statuses for the model and the key.
        code = "ACCOUNT_REFUSED" if ask.endpoint.provider == "anthropic" else "ENDPOINT_REFUSED"
        refusal = SendError(code, f"even a two-word prompt is rejected: {rejection}")
        health.lost(refusal, began)
        raise refusal

    async def _rejection(self, blameless: Ask) -> SendError | None:
        """Raises if a fault leaves it unknown."""
        try:
            await self._with_retries(blameless, FEW_TOKENS)
        except SendError as error:
            if error.code not in REAL_FAILURES:
                raise
            return error if error.unexplained else None
        return None

    async def _with_retries(self, ask: Ask, hints: dict[str, Any]) -> Call:
        health, began, errors = self._health[ask.endpoint], time.monotonic(), []
        offers, rejected = [offer for offer in _offers(hints, ask.request) if offer not in health.rejected_hints], []
        while True:
            if (pause := health.not_before - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            if health.silence.outlasts(ask.timeout):
                await health.silence.check(ask.timeout, partial(self._try, ask.blameless().adding(FEW_TOKENS)))
            try:
                call = await self._try(ask.adding(offers[0]), ask.timeout)
            except SendError as error:
                if offers[0] and (error.unexplained or error.code == "PROVIDER_SETUP"):
                    rejected.append(offers.pop(0))
                    continue
                errors.append(error.code)
                if error.status in (500, 501) and len(errors) >= TRIES_WITH_HINTS:
                    # Some local servers crash on a setting that they do not know.
                    offers = [{}]
                paced = error.code == "RATE_LIMITED" and self.meter.throttled()
                if (delay := health.delay(error, errors, began, paced=paced)) is None:
                    raise
                await asyncio.sleep(delay)
            else:
                health.succeeded()
                health.rejected_hints += [offer for offer in rejected if offer not in health.rejected_hints]
                return call

    async def _try(self, ask: Ask, timeout: float) -> Call:
        silence = self._health[ask.endpoint].silence
        silence.sent()
        try:
            sent = await self._send(ask.endpoint, ask.request, timeout)
        except SendError as error:
            if error.code != "PROVIDER_TIMEOUT":
                silence.broken()
            raise
        silence.broken()
        usage = spend_on(ask, sent, self.prices)
        self.meter.charge(ask.purpose, usage)
        reply = read_reply(sent.payload, after_tools=ask.request["messages"][-1]["role"] == "tool")
        return Call(ask.endpoint.label, reply.text, reply.cut_off, usage, tool_request=reply.request)

    async def _send(self, endpoint: Endpoint, request: dict[str, Any], timeout: float) -> Sent:
        if not endpoint.direct:
            from smithers_tui.engine.agents import send_litellm

            return await send_litellm.send(endpoint, request, timeout)
        if self._direct is None:
            from smithers_tui.engine.agents.send_direct import DirectSend

            self._direct = DirectSend()
        return await self._direct.send(endpoint, request, timeout)

    async def close(self) -> None:
        if self._direct:
            await self._direct.close()


def _offers(hints: dict[str, Any], request: dict[str, Any]) -> list[dict[str, Any]]:
    """Each set of our own settings to try, from all of them down to none."""
    ours = [(name, value) for name, value in hints.items() if name not in request][::-1]
    return [dict(chosen) for size in range(len(ours), -1, -1) for chosen in combinations(ours, size)]


def _key_remedy(endpoint: Endpoint) -> str:
    if endpoint.base_url and not endpoint.api_key_env:
        return "No key is sent to this base URL. Give it one: api_key_env, SMITHERS_API_KEY or SMITHERS_JUDGE_API_KEY."
    name = next(iter(endpoint.key_variables), f"the provider's key, usually {endpoint.provider.upper()}_API_KEY,")
    return f"Check {name} in the environment or the project's .env."


def missing_key(endpoint: Endpoint) -> str | None:
    """The variable that should hold this endpoint's key and does not."""
    if endpoint.base_url or endpoint.key_variables:
        return endpoint.missing_key
    from smithers_tui.engine.agents import send_litellm

    return send_litellm.missing_key(endpoint)


def safe_detail(detail: str, key: str | None = None) -> str:
    """Masked before it is shortened, so that no half of a key is left."""
    if key and len(key) > 3:
        detail = detail.replace(key, "[redacted]")
    detail = " ".join(masked(detail).split(maxsplit=MAX_DETAIL))
    return detail if len(detail) <= MAX_DETAIL else f"{detail[:MAX_DETAIL]}…"

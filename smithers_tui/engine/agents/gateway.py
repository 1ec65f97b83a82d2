"""The one road to every model: builds the request, retries, reads the reply, and names what went wrong."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from smithers_tui.engine.agents.calls import Call
from smithers_tui.engine.agents.endpoints import Endpoint, Price
from smithers_tui.engine.agents.health import Health
from smithers_tui.engine.agents.prices import MILLION, price_of
from smithers_tui.engine.agents.sending import SendError, Sent
from smithers_tui.engine.errors import ProviderFault, RunError
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.secrets import masked
from smithers_tui.engine.workflow.faults import REMEDIES
from smithers_tui.engine.workflow.records import Spend

if TYPE_CHECKING:
    from smithers_tui.engine.agents.send_direct import DirectSend

MAX_DETAIL = 400
_REMEDIES = {
    **REMEDIES,
    "MODEL_NOT_FOUND": "Check the model's name and the base URL, which usually ends in /v1.",
    "BAD_REPLY": "Check that the base URL is a model server's, then run the case again.",
}


class Meter(Protocol):
    """Counts what is spent. `purpose` is "workflow", "judge", and so on."""

    async def permit(self, purpose: str) -> bool: ...

    def charge(self, purpose: str, spend: Spend) -> None: ...


class Gateway:
    def __init__(self, prices: Mapping[str, Price], meter: Meter) -> None:
        self._prices = prices
        self._meter = meter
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
        if variable := endpoint.missing_key:
            remedy = f"Set {variable} in the environment or in the project's .env."
            raise ProviderFault(f"{endpoint.label} needs {variable}", code="KEY_MISSING", remedy=remedy)
        if not await self._meter.permit(purpose):
            raise ProviderFault("the budget is spent", code="BUDGET_SPENT", remedy="Raise the limit to go on.")
        health = self._health[endpoint]
        hints = {
            name: value for name, value in hints.items() if name not in request and name not in health.rejected_hints
        }
        try:
            try:
                return await self._with_retries(endpoint, {**request, **hints}, timeout, purpose)
            except SendError as error:
                if error.code != "REQUEST_REJECTED" or not hints:
                    raise
            call = await self._with_retries(endpoint, request, timeout, purpose)
            health.rejected_hints.update(hints)
            return call
        except SendError as error:
            code, message = error.code, f"{endpoint.label}: {_safe(str(error), endpoint)}"
        if code == "REQUEST_REJECTED":
            raise RunError(code, message)
        raise ProviderFault(message, code=code, remedy=_REMEDIES[code])

    async def _with_retries(self, endpoint: Endpoint, request: dict[str, Any], timeout: float, purpose: str) -> Call:
        health, began, tries = self._health[endpoint], time.monotonic(), 0
        if known := health.known_fault():
            raise SendError(known.code, str(known))
        while True:
            if (pause := health.not_before - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            tries += 1
            try:
                sent = await self._send(endpoint, request, timeout)
                usage = self._usage(endpoint, sent)
                self._meter.charge(purpose, usage)
                reply, cut_off = _read(sent.payload, endpoint)
            except SendError as error:
                delay = health.delay(error, tries, began)
                if delay is None:
                    raise
                await asyncio.sleep(delay)
            else:
                health.succeeded()
                return Call(endpoint.label, reply, cut_off, usage)

    async def _send(self, endpoint: Endpoint, request: dict[str, Any], timeout: float) -> Sent:
        if not endpoint.direct:
            from smithers_tui.engine.agents import send_litellm

            return await send_litellm.send(endpoint, request, timeout)
        if self._direct is None:
            from smithers_tui.engine.agents.send_direct import DirectSend

            self._direct = DirectSend()
        return await self._direct.send(endpoint, request, timeout)

    def _usage(self, endpoint: Endpoint, sent: Sent) -> Spend:
        usage = sent.payload.get("usage") if isinstance(sent.payload, dict) else None
        counts = [
            usage.get(name) if isinstance(usage, dict) else None for name in ("prompt_tokens", "completion_tokens")
        ]
        tokens_in, tokens_out = (count if type(count) is int and 0 <= count < 2**40 else 0 for count in counts)
        price = price_of(endpoint, self._prices)
        if price is None or (not tokens_in and any(price)):
            return Spend(1, tokens_in, tokens_out, unpriced_calls=1)
        listed = (tokens_in * price.input + tokens_out * price.output) / MILLION
        # litellm also knows the rates for cached and long prompts.
        return Spend(1, tokens_in, tokens_out, listed if endpoint.model in self._prices else sent.cost_usd or listed)

    async def close(self) -> None:
        if self._direct:
            await self._direct.close()


def _read(payload: Any, endpoint: Endpoint) -> tuple[str, bool]:
    """The reply's text, and whether it was cut off."""
    try:
        choice = payload["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content = message.get("content")
        refusal = message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
    except (LookupError, TypeError, AttributeError):
        raise SendError("BAD_REPLY", f"HTTP 200, but not a chat reply: {payload}") from None
    if refusal or finish in ("content_filter", "refusal"):
        reason = _safe(str(refusal or content or "no reason given"), endpoint)
        raise RunError("MODEL_REFUSED", f"{endpoint.label} refused: {reason}")
    if finish == "error":
        raise SendError("BAD_REPLY", f"HTTP 200, but the reply ended in an error: {choice}")
    if isinstance(content, str):
        return content, finish == "length"
    if finish == "length":
        raise RunError("REPLY_CUT_OFF", f"{endpoint.label} used up its tokens before answering; raise max_tokens")
    raise SendError(
        "BAD_REPLY", f"HTTP 200, but the reply's content is {dumps(content) if content is None else 'not text'}"
    )


def _safe(detail: str, endpoint: Endpoint) -> str:
    """Masked before it is shortened, so that no half of a key is left."""
    if (key := endpoint.key) and len(key) > 3:
        detail = detail.replace(key, "[redacted]")
    detail = " ".join(masked(detail).split())
    return detail if len(detail) <= MAX_DETAIL else f"{detail[:MAX_DETAIL]}…"

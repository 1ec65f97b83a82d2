"""The send for hosted providers. Importing this takes seconds, so only those who need it do.

litellm only translates here. Its exceptions file most surprises under one class, so the HTTP exchange beneath it
is watched instead, and judged by the same rules as the direct send's.
"""

import asyncio
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from copy import deepcopy
from typing import Any

import httpx

from smithers_tui.engine.agents.endpoints import PROVIDERS, Endpoint
from smithers_tui.engine.agents.sending import (
    CONNECT_SECONDS,
    SendError,
    Sent,
    connection_error,
    read_body,
    timeout_error,
)
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.workflow.faults import causes

# Left to itself, litellm fetches files from the web and loads any .env that it finds.
os.environ.update(
    LITELLM_OFFLINE_MODE="true",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_MODE="PRODUCTION",
)

import litellm
from aiohttp import ClientConnectorError, ConnectionTimeoutError
from litellm import exceptions
from litellm.litellm_core_utils.get_llm_provider_logic import declared_authenticating_provider, get_llm_provider
from litellm.utils import validate_environment

litellm.suppress_debug_info = True
logging.getLogger("LiteLLM").disabled = True

_NO_KEY = "no-key"
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_WIRE: ContextVar["_Wire | None"] = ContextVar("smithers_wire", default=None)
_httpx_send = httpx.AsyncClient.send


class _Wire:
    """The HTTP side of one call. After a failure it sends nothing more, so litellm cannot retry on its own."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.failure: SendError | None = None
        self.response: httpx.Response | None = None

    async def exchange(self, client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> httpx.Response:
        if self.failure:
            raise self.failure
        self._withhold_foreign_keys(request)
        request.extensions["timeout"] = httpx.Timeout(None, connect=CONNECT_SECONDS).as_dict()
        try:
            # A redirect would carry the key to a host that it was not meant for.
            self.response = await _httpx_send(client, request, **{**options, "follow_redirects": False})
            body = await self.response.aread()
        except Exception as error:
            unreached = any(isinstance(cause, ClientConnectorError | ConnectionTimeoutError) for cause in causes(error))
            self.failure = connection_error(error, reached=not unreached)
            raise self.failure from None
        try:
            read_body(self.response.status_code, self.response.headers, body)
        except SendError as error:
            self.failure = error
            raise
        return self.response

    def _withhold_foreign_keys(self, request: httpx.Request) -> None:
        """Where a provider has no key of its own, litellm reaches for OpenAI's."""
        foreign = _values(name for provider in PROVIDERS.values() for name in provider.keys) - _own_keys(self.endpoint)
        for name in _KEY_HEADERS:
            if request.headers.get(name, "").removeprefix("Bearer ").strip() in foreign:
                del request.headers[name]


async def _watched_send(client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> httpx.Response:
    wire = _WIRE.get()
    return await (wire.exchange if wire else _httpx_send)(client, request, **options)


httpx.AsyncClient.send = _watched_send  # type: ignore[method-assign,assignment]


def _values(variables: Iterable[str]) -> set[str]:
    return {os.environ.get(name, "").strip() for name in variables} - {""}


def _own_keys(endpoint: Endpoint) -> set[str]:
    if endpoint.base_url or endpoint.key_variables:
        return _values(endpoint.key_variables)
    _, provider, found, _ = get_llm_provider(endpoint.model)
    provider = provider.removeprefix("text-completion-")
    names = PROVIDERS[provider].keys if provider in PROVIDERS else (f"{provider.upper()}_API_KEY",)
    return _values(names) | ({found} if found else set())


def check_model(endpoint: Endpoint) -> None:
    if endpoint.provider in litellm.provider_list:
        return
    try:
        get_llm_provider(endpoint.model)
    except exceptions.BadRequestError:
        raise InvalidInput(
            f'No provider serves the model "{endpoint.model}". Write it as provider/name, as in '
            f"anthropic/claude-fable-5, or as openai/{endpoint.model} with a base URL."
        ) from None


def missing_key(endpoint: Endpoint) -> str | None:
    """The variable that a provider outside `PROVIDERS` lacks, where one key is all that it needs."""
    # Whatever stops litellm here stops the call too, which then says why.
    with suppress(Exception):
        # Merely asking litellm about some providers starts a sign-in over the network.
        if not declared_authenticating_provider(endpoint.model) and not _own_keys(endpoint):
            names: list[str] = validate_environment(endpoint.model)["missing_keys"]
            if len(names) == 1 and names[0].endswith(("_API_KEY", "_API_TOKEN")):
                return names[0]
    return None


def _key_for(endpoint: Endpoint) -> str | None:
    """None leaves litellm to look for one, which at a base URL would find the provider's own."""
    # A provider's other variables may belong in another header, as Anthropic's token does.
    return next(iter(_values(endpoint.key_variables[:1])), _NO_KEY if endpoint.base_url else None)


async def send(endpoint: Endpoint, request: dict[str, Any], timeout: float) -> Sent:
    wire = _Wire(endpoint)
    token = _WIRE.set(wire)
    try:
        async with asyncio.timeout(timeout):
            response = await litellm.acompletion(
                # litellm rewrites messages and schemas in place.
                **deepcopy(request),
                model=endpoint.model,
                api_base=endpoint.base_url,
                api_key=_key_for(endpoint),
                timeout=timeout + CONNECT_SECONDS,
                max_retries=0,
            )
    except TimeoutError:
        raise timeout_error(timeout) from None
    except Exception as error:
        raise wire.failure or _translation_error(error, wire.response) from None
    finally:
        _WIRE.reset(token)
    return Sent(response.model_dump(warnings=False), response._hidden_params.get("response_cost"))


def _translation_error(error: Exception, response: httpx.Response | None) -> SendError:
    """litellm could not write the request, or could not read a 200 reply."""
    if response is not None:
        return SendError("BAD_REPLY", f"HTTP 200, but not a chat reply: {response.text}")
    detail = str(getattr(error, "message", error)).partition("Traceback (most")[0]
    if isinstance(error, exceptions.UnsupportedParamsError):
        return SendError("REQUEST_REJECTED", detail.partition(" To drop these")[0])
    return SendError("PROVIDER_SETUP", detail)

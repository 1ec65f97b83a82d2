"""The send for hosted providers. Importing this takes seconds, so only those who need it do.

litellm only translates here. Its exceptions file most surprises under one class, so the HTTP exchange beneath it
is watched instead, and judged by the same rules as the direct send's.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterable, Iterable
from contextlib import aclosing, suppress
from contextvars import ContextVar
from copy import deepcopy
from typing import Any

import httpx

from smithers_tui.engine.agents.endpoints import PROVIDERS, Endpoint
from smithers_tui.engine.agents.reading import check_ending, native_ending
from smithers_tui.engine.agents.sending import (
    CONNECT_SECONDS,
    Body,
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
    # Its Rust client would go unwatched.
    LITELLM_RUST="false",
)

import litellm
from aiohttp import ClientConnectorError, ConnectionTimeoutError
from litellm import exceptions
from litellm.litellm_core_utils.get_llm_provider_logic import declared_authenticating_provider, get_llm_provider
from litellm.types.router import GenericLiteLLMParams, LiteLLM_Params
from litellm.types.utils import Choices, Message, ModelResponse
from litellm.utils import validate_environment

litellm.suppress_debug_info = True
logging.getLogger("LiteLLM").disabled = True
# The first call would build these. Built now, they are ready in every runner that is forked later.
for _model in (Message, Choices, ModelResponse, GenericLiteLLMParams, LiteLLM_Params):
    _model.model_rebuild()

_NO_KEY = "no-key"
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_WIRE: ContextVar["_Wire | None"] = ContextVar("smithers_wire", default=None)
_httpx_send, _httpx_blocking_send = httpx.AsyncClient.send, httpx.Client.send


class _Tokenizer:
    """litellm loads one for most providers' first call, at a third of a second and 45 MB, and seldom uses it."""

    def __getattr__(self, name: str) -> Any:
        # The module's own loader, which also puts the real one in this one's place.
        return getattr(litellm.main.__getattr__("encoding"), name)


vars(litellm.main).setdefault("encoding", _Tokenizer())


async def _receive(chunks: AsyncIterable[bytes]) -> bytes:
    body = Body()
    async for chunk in chunks:
        if not body.take(chunk):
            break
    return body.whole()


class _Wire:
    """The HTTP side of one call. After a failure it sends nothing more, so litellm cannot retry on its own."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.failure: SendError | None = None
        self.response: httpx.Response | None = None
        self.ending = ""

    async def exchange(self, client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> httpx.Response:
        if self.failure:
            raise self.failure
        self.vet(request)
        request.extensions["timeout"] = httpx.Timeout(None, connect=CONNECT_SECONDS).as_dict()
        try:
            # A redirect would carry the key to a host that it was not meant for.
            response = await _httpx_send(client, request, **{**options, "follow_redirects": False, "stream": True})
            async with aclosing(response):
                # httpx has no public way to limit a body and still keep it.
                response._content = await _receive(response.aiter_bytes())
            self.ending = native_ending(read_body(response.status_code, response.headers, response.content))
        except SendError as error:
            self.failure = error
            raise
        except Exception as error:
            unreached = any(isinstance(cause, ClientConnectorError | ConnectionTimeoutError) for cause in causes(error))
            self.failure = connection_error(error, reached=not unreached)
            raise self.failure from None
        self.response = response
        return response

    def vet(self, request: httpx.Request) -> None:
        if is_detour(self.endpoint, request.url):
            raise PermissionError(f"{request.url.host} is not this model's endpoint, so it is not contacted")
        # Where a provider has no key of its own, litellm reaches for OpenAI's.
        foreign = _values(name for provider in PROVIDERS.values() for name in provider.keys) - _own_keys(self.endpoint)
        for name in _KEY_HEADERS:
            if request.headers.get(name, "").removeprefix("Bearer ").strip() in foreign:
                del request.headers[name]


def is_detour(endpoint: Endpoint, url: httpx.URL) -> bool:
    """Even offline, litellm looks models up on Hugging Face, and at Ollama's usual port when told of another."""
    if endpoint.base_url:
        return url.netloc != httpx.URL(endpoint.base_url).netloc
    return url.host == "huggingface.co" and endpoint.provider != "huggingface"


async def _watched_send(client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> httpx.Response:
    wire = _WIRE.get()
    return await (wire.exchange if wire else _httpx_send)(client, request, **options)


def _vetted_send(client: httpx.Client, request: httpx.Request, **options: Any) -> httpx.Response:
    if wire := _WIRE.get():
        wire.vet(request)
    return _httpx_blocking_send(client, request, **options)


httpx.AsyncClient.send = _watched_send  # type: ignore[method-assign,assignment]
httpx.Client.send = _vetted_send  # type: ignore[method-assign,assignment]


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
                # A workflow may use litellm itself; its cache and its loggers are not for our calls.
                caching=False,
                **{"no-log": True},
            )
    except TimeoutError:
        raise timeout_error(timeout) from None
    except Exception as error:
        check_ending({wire.ending})
        raise wire.failure or _translation_error(error, wire.response) from None
    finally:
        _WIRE.reset(token)
    payload = response.model_dump(warnings=False)
    for choice in payload["choices"]:
        choice["native_finish_reason"] = wire.ending
    return Sent(payload, response._hidden_params.get("response_cost"))


def _translation_error(error: Exception, response: httpx.Response | None) -> SendError:
    """litellm could not write the request, or could not read a 200 reply."""
    if response is not None:
        return SendError("BAD_REPLY", f"HTTP 200, but not a chat reply: {response.text}")
    detail = str(getattr(error, "message", error)).partition("Traceback (most")[0]
    if isinstance(error, exceptions.BadRequestError):
        return SendError("REQUEST_REJECTED", detail.partition(" To drop these")[0])
    return SendError("PROVIDER_SETUP", detail)

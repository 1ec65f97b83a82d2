"""The send for hosted providers. Importing this takes seconds, so only those who need it do."""

import asyncio
import logging
import os
from typing import Any

from smithers_tui.engine.agents.endpoints import Endpoint
from smithers_tui.engine.agents.sending import CONNECT_SECONDS, SendError, Sent, status_error
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.workflow.faults import causes, fault_of

# Left to itself, litellm fetches files from the web and loads any .env that it finds.
os.environ.update(
    LITELLM_OFFLINE_MODE="true",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_MODE="PRODUCTION",
)

import litellm
from litellm import exceptions
from litellm.litellm_core_utils.get_llm_provider_logic import get_llm_provider

litellm.suppress_debug_info = True
logging.getLogger("LiteLLM").disabled = True

_CONNECTION = ("CONNECTION_REFUSED", "CONNECTION_RESET", "CONNECTION_FAILED", "DNS_FAILED", "TLS_FAILED")
_NEVER_CONNECTED = {"ConnectError", "ConnectTimeout", "ClientConnectorError", "ConnectionTimeoutError"}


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


async def send(endpoint: Endpoint, request: dict[str, Any], timeout: float) -> Sent:
    # With no key at all, litellm would send the provider's own to the base URL.
    key = (endpoint.key or "no-key") if endpoint.base_url or endpoint.api_key_env else None
    try:
        async with asyncio.timeout(timeout):
            response = await litellm.acompletion(
                **{**request, "messages": [dict(message) for message in request["messages"]]},
                model=endpoint.model,
                api_base=endpoint.base_url,
                api_key=key,
                timeout=timeout + CONNECT_SECONDS,
                max_retries=0,
            )
    except TimeoutError:
        raise SendError("PROVIDER_TIMEOUT", f"no reply within {timeout:g} s") from None
    except Exception as error:
        raise _send_error(error) from None
    return Sent(response.model_dump(warnings=False), response._hidden_params.get("response_cost"))


def _send_error(error: Exception) -> SendError:
    """litellm files most surprises under one class, so the causes decide."""
    chain = list(causes(error))
    detail = str(getattr(error, "message", error)).partition("Traceback (most")[0]
    if isinstance(error, exceptions.AuthenticationError):
        return SendError("KEY_REJECTED", detail)
    for cause in chain[1:]:
        if type(cause).__name__ == "HTTPStatusError" or type(cause).__name__ == "MaskedHTTPStatusError":
            response = cause.response  # type: ignore[attr-defined]
            return status_error(response.status_code, response.text or detail, response.headers)
    fault = fault_of(chain[-1])
    reached = not any(kind.__name__ in _NEVER_CONNECTED for cause in chain for kind in type(cause).__mro__)
    if not reached or (len(chain) > 1 and fault and fault.code in _CONNECTION):
        code = fault.code if fault and fault.code in _CONNECTION else "CONNECTION_FAILED"
        return SendError(code, "the connection broke" if reached else "cannot connect", reached=reached)
    if isinstance(error, exceptions.UnsupportedParamsError):
        return SendError("REQUEST_REJECTED", detail)
    return SendError("BAD_REPLY", detail)

"""What the two sends have in common: what an HTTP reply means.

A failure is named from its status and from the typed fields of its body, never from the words of its message.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from smithers_tui.engine import limits
from smithers_tui.engine.workflow.faults import fault_of

CONNECT_SECONDS = 4.0
_BY_STATUS = {
    **dict.fromkeys((400, 413, 422), "REQUEST_REJECTED"),
    **dict.fromkeys((401, 403, 407), "KEY_REJECTED"),
    **dict.fromkeys((408, 409, 423, 424, 425, 498, 499), "PROVIDER_DOWN"),
    402: "ACCOUNT_REFUSED",
    429: "RATE_LIMITED",
}
# What an error's typed fields say, where the HTTP status would mislead or leave the blame open.
_NAMES = {
    "KEY_REJECTED": "api_key_invalid invalid_api_key authentication_error",
    "ACCOUNT_REFUSED": "insufficient_quota billing_hard_limit_reached billing_not_active billing_error budget_exceeded "
    "exceeded_current_quota_error failed_precondition",
    "MODEL_NOT_FOUND": "model_not_found model_decommissioned invalid_model",
    "RATE_LIMITED": "rate_limit_exceeded rate_limit_error servicequotaexceededexception",
    "PROVIDER_DOWN": "overloaded_error",
    "MODEL_REFUSED": "content_filter content_policy_violation",
    "REQUEST_REJECTED": "context_length_exceeded exceed_context_size_error request_too_large string_above_max_length",
}
_BY_NAME = {name: code for code, names in _NAMES.items() for name in names.split()}
_TYPED_FIELDS = ("type", "code", "status", "reason", "error_type")
_SIGNS_OF_A_REPLY = (("finish_reason",), ("text",), *(("message", key) for key in ("content", "tool_calls", "refusal")))


class Sent(NamedTuple):
    """A 200 reply in the OpenAI chat format, not yet checked, and its cost if the send knows it."""

    payload: Any
    cost_usd: float | None = None


class SendError(Exception):
    """One request failed. `code` is that of a fault or of a real failure; `named` says that the provider typed it."""

    def __init__(
        self,
        code: str,
        detail: str,
        *,
        status: int = 0,
        retry_after: float | None = None,
        reached: bool = True,
        named: bool = False,
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status
        self.retry_after = retry_after
        self.reached = reached
        self.named = named

    @property
    def unexplained(self) -> bool:
        """A rejection that may be due to the request, to a setting that we added, or to the endpoint's set-up."""
        return self.code == "REQUEST_REJECTED" and not self.named


def connection_error(error: BaseException, *, reached: bool) -> SendError:
    if reached:
        return SendError("CONNECTION_RESET", f"the connection broke ({type(error).__name__})")
    fault = fault_of(error)
    named = fault and fault.code in ("CONNECTION_REFUSED", "DNS_FAILED", "TLS_FAILED", "OUT_OF_RESOURCES")
    return SendError(fault.code if fault and named else "CONNECTION_FAILED", "cannot connect", reached=False)


def timeout_error(timeout: float) -> SendError:
    return SendError("PROVIDER_TIMEOUT", f"no reply within {timeout:g} s")


class Body(bytearray):
    """A reply as it arrives."""

    @property
    def overflows(self) -> bool:
        return len(self) > limits.VALUE_BYTES

    def take(self, chunk: bytes) -> bool:
        """Whether there is room for more."""
        self.extend(chunk)
        return not self.overflows

    def whole(self) -> bytes:
        if self.overflows:
            raise SendError("REPLY_TOO_LARGE", f"the reply is over {limits.megabytes(limits.VALUE_BYTES)}")
        return bytes(self)


def read_body(status: int, headers: Mapping[str, str], body: bytes) -> Any:
    """The JSON of a successful reply. Anything else raises `SendError`."""
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        document = None
    choice = at(document, "choices", 0)
    if status >= 300:
        raise _error(status, headers, document, body)
    if document is None:
        raise SendError("BAD_REPLY", f"HTTP {status}, but not JSON: {body.decode(errors='replace')}")
    # A router has sent its 200 by the time that the model behind it fails.
    for holder in (document, choice):
        if at(holder, "error"):
            raise _error(status, headers, holder, body)
    # Checked here, since litellm fills in a missing finish reason.
    if isinstance(choice, dict) and not any(at(choice, *path) for path in _SIGNS_OF_A_REPLY):
        raise SendError("BAD_REPLY", f"HTTP {status}, but the model never began: no content and no finish reason")
    return document


def _error(status: int, headers: Mapping[str, str], document: Any, body: bytes) -> SendError:
    top = at(document, 0) or document
    error = at(top, "error")
    # Google lists details; OpenRouter has metadata; Bedrock types its errors in a header.
    details = at(error, "details")
    found = (error, top, at(error, "metadata"), *(details if isinstance(details, list) else ()))
    parts = [part for part in found if isinstance(part, dict)]
    names = [str(part.get(field)) for part in parts for field in _TYPED_FIELDS]
    names.append(headers.get("x-amzn-errortype", "").partition(":")[0])
    named = next(filter(None, (_BY_NAME.get(name.lower()) for name in names)), None)
    if at(error, "metadata", "flagged_input"):
        named = "MODEL_REFUSED"
    text, inner = body.decode(errors="replace"), at(error, "code")
    meant = inner if status < 300 and type(inner) is int and 400 <= inner < 600 else status
    if meant < 300 or (meant == 400 and text.lstrip().startswith("<")):
        code = "BAD_REPLY"
    else:
        code = _BY_STATUS.get(meant, "PROVIDER_DOWN" if meant >= 500 else "MODEL_NOT_FOUND")
    said = (*(part.get("message") for part in parts), error)
    message = next((words for words in said if words and isinstance(words, str)), text)
    delay = _retry_after(headers, next((str(part["retryDelay"]) for part in parts if "retryDelay" in part), ""))
    return SendError(named or code, f"HTTP {status}: {message}", status=meant, retry_after=delay, named=bool(named))


def at(value: Any, *path: str | int) -> Any:
    """What lies at this path of a JSON value, or None."""
    for step in path:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[step] if isinstance(value, list) and step < len(value) else None
    return value


def _retry_after(headers: Mapping[str, str], in_body: str) -> float | None:
    """Seconds to wait, from milliseconds, seconds, Google's "2s" or a date."""
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    delay = headers.get("retry-after") or in_body
    with suppress(ValueError):
        return max(0.0, float(delay.removesuffix("s")))
    with suppress(ValueError, OverflowError):
        # An HTTP date is in UTC, even in the old form that does not say so.
        date = parsedate_to_datetime(delay)
        return max(0.0, (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return None

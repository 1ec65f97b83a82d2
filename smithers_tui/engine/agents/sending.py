"""What the two sends have in common: what an HTTP reply means.

A failure is named from its status and from the typed fields of its body, never from the words of its message.
"""

import json
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from smithers_tui.engine.workflow.faults import fault_of

CONNECT_SECONDS = 4.0
_BY_STATUS = {
    **dict.fromkeys((400, 413, 422), "REQUEST_REJECTED"),
    **dict.fromkeys((401, 403, 407), "KEY_REJECTED"),
    **dict.fromkeys((408, 409, 424, 425, 498, 499), "PROVIDER_DOWN"),
    402: "ACCOUNT_REFUSED",
    429: "RATE_LIMITED",
}
# What an error's `type`, `code`, `status` or `reason` says, where the HTTP status would mislead.
_BY_NAME = {
    **dict.fromkeys(("api_key_invalid", "invalid_api_key", "authentication_error"), "KEY_REJECTED"),
    **dict.fromkeys(("insufficient_quota", "billing_hard_limit_reached", "billing_not_active"), "ACCOUNT_REFUSED"),
    **dict.fromkeys(("billing_error", "exceeded_current_quota_error", "failed_precondition"), "ACCOUNT_REFUSED"),
    **dict.fromkeys(("model_not_found", "model_decommissioned", "invalid_model"), "MODEL_NOT_FOUND"),
    "rate_limit_exceeded": "RATE_LIMITED",
}


class Sent(NamedTuple):
    """A 200 reply in the OpenAI chat format, not yet checked, and its cost if the send knows it."""

    payload: Any
    cost_usd: float | None = None


class SendError(Exception):
    """One request failed. `code` is a fault's code, or `REQUEST_REJECTED` when the request itself is at fault."""

    def __init__(
        self, code: str, detail: str, *, status: int = 0, retry_after: float | None = None, reached: bool = True
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status
        self.retry_after = retry_after
        self.reached = reached


def connection_error(error: BaseException, *, reached: bool) -> SendError:
    if reached:
        return SendError("CONNECTION_RESET", f"the connection broke ({type(error).__name__})")
    fault = fault_of(error)
    named = fault and fault.code in ("CONNECTION_REFUSED", "DNS_FAILED", "TLS_FAILED", "OUT_OF_RESOURCES")
    return SendError(fault.code if fault and named else "CONNECTION_FAILED", "cannot connect", reached=False)


def timeout_error(timeout: float) -> SendError:
    return SendError("PROVIDER_TIMEOUT", f"no reply within {timeout:g} s")


def read_body(status: int, headers: Mapping[str, str], body: bytes) -> Any:
    """The JSON of a 200 reply. Anything else raises `SendError`."""
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        document = None
    if status == 200 and document is not None:
        return document
    text = body.decode(errors="replace")
    if status == 200:
        raise SendError("BAD_REPLY", f"HTTP 200, but not JSON: {text}")
    parts = _error_parts(document)
    names = (str(part.get(field)).lower() for part in parts for field in ("type", "code", "status", "reason"))
    code = next((_BY_NAME[name] for name in names if name in _BY_NAME), None)
    code = code or _BY_STATUS.get(status, "PROVIDER_DOWN" if status >= 500 else "MODEL_NOT_FOUND")
    if status == 400 and text.lstrip().startswith("<"):
        code = "BAD_REPLY"
    delay = headers.get("retry-after") or next((part["retryDelay"] for part in parts if "retryDelay" in part), "")
    message = next((part["message"] for part in parts if isinstance(part.get("message"), str)), text)
    raise SendError(code, f"HTTP {status}: {message}", status=status, retry_after=_seconds(str(delay)))


def _error_parts(document: Any) -> list[dict[str, Any]]:
    """The objects that may describe an error: its own, the whole body, and Google's list of details."""
    top = document[0] if isinstance(document, list) and document else document
    error = top.get("error") if isinstance(top, dict) else None
    details = error.get("details") if isinstance(error, dict) else None
    return [part for part in (error, top, *(details if isinstance(details, list) else ())) if isinstance(part, dict)]


def _seconds(delay: str) -> float | None:
    """How long to wait, from "2", "2s" or a date."""
    try:
        return max(0.0, float(delay.removesuffix("s")))
    except ValueError:
        try:
            return max(0.0, parsedate_to_datetime(delay).timestamp() - time.time())
        except ValueError:
            return None

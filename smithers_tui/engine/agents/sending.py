"""What the two sends have in common: how they fail."""

import time
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

CONNECT_SECONDS = 4.0


class Sent(NamedTuple):
    """A 200 reply in the OpenAI chat format, not yet checked, and its cost if the send knows it."""

    payload: Any
    cost_usd: float | None = None


class SendError(Exception):
    """One request failed. `code` is a fault's code, or `REQUEST_REJECTED` when the request itself is at fault."""

    def __init__(self, code: str, detail: str, *, retry_after: float | None = None, reached: bool = True) -> None:
        super().__init__(detail)
        self.code = code
        self.retry_after = retry_after
        self.reached = reached


def status_error(status: int, body: str, headers: Any) -> SendError:
    if status in (401, 402, 403, 407):
        code = "KEY_REJECTED"
    elif status == 429:
        code = "RATE_LIMITED"
    elif status in (400, 413, 422):
        code = "REQUEST_REJECTED"
    elif status >= 500 or status in (408, 409, 425, 499):
        code = "PROVIDER_DOWN"
    else:
        code = "MODEL_NOT_FOUND"
    return SendError(code, f"HTTP {status}: {body}", retry_after=_retry_after(headers or {}))


def _retry_after(headers: Any) -> float | None:
    """Seconds to wait, from a header that holds either a number or a date."""
    value = headers.get("retry-after")
    try:
        return max(0.0, float(value))
    except (TypeError, ValueError):
        try:
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        except (TypeError, ValueError):
            return None

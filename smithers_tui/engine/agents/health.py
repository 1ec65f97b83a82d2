"""When to try an endpoint again, and when to stop trying: the one retry policy for model calls.

A suite must ride out a hiccup, yet end in seconds when its endpoint is dead. So calls to one endpoint share
what they learn: the longer it has failed with no success, the fewer tries the next call gets.
"""

import random
import time
from typing import Any

from smithers_tui.engine.agents.sending import SendError

BACKOFF_SECONDS = (0.25, 0.5, 1.0, 2.0)
TRIES_WHILE_OTHERS_SUCCEED = 12
TRIES_WHILE_PACED = 60
MAX_RETRY_AFTER_SECONDS = 60.0
UNREACHABLE_SECONDS = 6.0
PROBE_SECONDS = 5.0
LOSSES_BEFORE_ONE_TRY = 2
LOSSES_BEFORE_NO_TRY = 5
REAL_FAILURES = ("REQUEST_REJECTED", "MODEL_REFUSED", "REPLY_CUT_OFF")
_FINAL = ("KEY_REJECTED", "ACCOUNT_REFUSED", "MODEL_NOT_FOUND", "PROVIDER_SETUP", "TLS_FAILED")


class Health:
    def __init__(self) -> None:
        self.not_before = 0.0
        self.rejected_hints: list[dict[str, Any]] = []
        self._last_success = 0.0
        self._losses = 0
        self._last_error: SendError | None = None
        self._next_probe = 0.0

    def known_fault(self) -> SendError | None:
        """Why a new call should not even be sent. Now and then one is let through, to see."""
        if self._losses < LOSSES_BEFORE_NO_TRY:
            return None
        if time.monotonic() < self._next_probe:
            return self._last_error
        self._next_probe = time.monotonic() + PROBE_SECONDS
        return None

    def succeeded(self) -> None:
        self._last_success = time.monotonic()
        self._losses = 0

    def delay(self, error: SendError, tries: int, began: float, *, paced: bool = False) -> float | None:
        """Seconds until the next try of a call that began at `began`, or None to give it up.

        Retry-After holds back every call to the endpoint. When the suite is `paced` to the provider's limit, a 429 is
        how that limit is found, so it holds back only the call that got it, and that call keeps trying.
        """
        if error.code in REAL_FAILURES:
            self._losses = 0
            return None
        now, alive = time.monotonic(), self._last_success > began
        if paced and alive and tries < TRIES_WHILE_PACED and (error.retry_after or 0) <= MAX_RETRY_AFTER_SECONDS:
            return (error.retry_after or BACKOFF_SECONDS[0]) * random.uniform(1, 1.25)
        if self._is_hopeless(error, tries, alive) or (
            not error.reached and not alive and now - began > UNREACHABLE_SECONDS
        ):
            if not alive:
                self._losses += 1 if error.reached else LOSSES_BEFORE_NO_TRY
                self._last_error, self._next_probe = error, now + PROBE_SECONDS
            return None
        if error.retry_after and paced:
            return error.retry_after * random.uniform(1, 1.25)
        if error.retry_after:
            self.not_before = max(self.not_before, now + error.retry_after)
        return BACKOFF_SECONDS[min(tries, len(BACKOFF_SECONDS)) - 1] * random.uniform(0.75, 1.25)

    def _is_hopeless(self, error: SendError, tries: int, alive: bool) -> bool:
        if error.code in _FINAL or (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS:
            return True
        if error.code == "PROVIDER_TIMEOUT":
            return tries >= (2 if self._losses == 0 else 1)
        if alive:
            return tries >= TRIES_WHILE_OTHERS_SUCCEED
        return tries > len(BACKOFF_SECONDS) or self._losses >= LOSSES_BEFORE_ONE_TRY

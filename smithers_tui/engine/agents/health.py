"""When to try an endpoint again, and when to stop trying: the one retry policy for model calls.

A suite must ride out a hiccup, yet end in seconds when its endpoint is dead. So calls to one endpoint share
what they learn: the longer it has failed with no success, the fewer tries the next call gets.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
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
KNOCKS = 3
KNOCK_SECONDS = 30.0
REAL_FAILURES = ("REQUEST_REJECTED", "MODEL_REFUSED", "REPLY_CUT_OFF", "TOOL_CALL_INVALID")
_FINAL = ("KEY_REJECTED", "ACCOUNT_REFUSED", "MODEL_NOT_FOUND", "PROVIDER_SETUP", "REPLY_TOO_LARGE")


class Silence:
    """Tells a server that answers nothing from a slow model, without ever cutting a call short.

    Once nothing has come back for a call's whole timeout, however many cancelled calls that spans, the server gets
    a tiny request. If it ignores that too, calls fail at once, and it is tried again a timeout later.
    """

    def __init__(self) -> None:
        self._since: float | None = None
        self._knocking: asyncio.Task[None] | None = None
        self._next_knock = 0.0

    def sent(self) -> None:
        self._since = self._since or time.monotonic()

    def broken(self) -> None:
        self._since, self._next_knock = None, 0.0

    def outlasts(self, seconds: float) -> bool:
        return self._since is not None and time.monotonic() - self._since >= seconds

    async def check(self, timeout: float, knock: Callable[[float], Awaitable[object]]) -> None:
        """`knock(seconds)` sends the tiny request. All waiting calls share it, and it outlives any of them."""
        if self._knocking is None or (self._knocking.done() and time.monotonic() >= self._next_knock):
            self._knocking = asyncio.create_task(self._knock(timeout, knock))
        await asyncio.shield(self._knocking)
        if self.outlasts(timeout):
            detail = f"it takes requests but has answered none in {timeout:g} s, not even a two-word prompt"
            raise SendError("PROVIDER_TIMEOUT", detail)

    async def _knock(self, timeout: float, knock: Callable[[float], Awaitable[object]]) -> None:
        for _ in range(KNOCKS):
            with suppress(SendError):
                await knock(min(timeout, KNOCK_SECONDS))
            if not self.outlasts(timeout):
                return
        self._next_knock = time.monotonic() + max(timeout, PROBE_SECONDS)


class Health:
    def __init__(self) -> None:
        self.not_before = 0.0
        self.rejected_hints: list[dict[str, Any]] = []
        self.rejects_system = False
        self.silence = Silence()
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
        self.silence.broken()

    def lost(self, error: SendError, began: float) -> None:
        """A call is given up. The longer a timeout took, the longer until another call is spent on a look."""
        now = time.monotonic()
        self._losses += 1 if error.reached else LOSSES_BEFORE_NO_TRY
        self._last_error = error
        self._next_probe = now + max(PROBE_SECONDS, now - began if error.code == "PROVIDER_TIMEOUT" else 0)

    def delay(self, error: SendError, codes: list[str], began: float, *, paced: bool = False) -> float | None:
        """Seconds until the next try of a call that began at `began` and has met `codes`, or None to give it up.

        Retry-After holds back every call to the endpoint. When the suite is `paced` to the provider's limit, a 429 is
        how that limit is found, so it holds back only the call that got it, and that call keeps trying.
        """
        if error.code in REAL_FAILURES:
            if not error.unexplained:
                self._losses = 0
            return None
        now, alive, tries = time.monotonic(), self._last_success > began, len(codes)
        if paced and alive and tries < TRIES_WHILE_PACED and (error.retry_after or 0) <= MAX_RETRY_AFTER_SECONDS:
            return (error.retry_after or BACKOFF_SECONDS[0]) * random.uniform(1, 1.25)
        if self._is_hopeless(error, codes, alive) or (
            not error.reached and not alive and now - began > UNREACHABLE_SECONDS
        ):
            if not alive:
                self.lost(error, began)
            return None
        if error.retry_after and paced:
            return error.retry_after * random.uniform(1, 1.25)
        if error.retry_after:
            self.not_before = max(self.not_before, now + error.retry_after)
        return BACKOFF_SECONDS[min(tries, len(BACKOFF_SECONDS)) - 1] * random.uniform(0.75, 1.25)

    def _is_hopeless(self, error: SendError, codes: list[str], alive: bool) -> bool:
        if error.code in _FINAL or (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS:
            return True
        if error.code == "PROVIDER_TIMEOUT":
            return codes.count(error.code) >= (2 if self._losses == 0 else 1)
        if alive:
            return len(codes) >= TRIES_WHILE_OTHERS_SUCCEED
        return len(codes) > len(BACKOFF_SECONDS) or self._losses >= LOSSES_BEFORE_ONE_TRY

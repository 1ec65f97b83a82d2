"""A runner's end of its socket. It is the journal of each run and the meter of the gateway."""

import asyncio
import os
import signal
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from smithers_tui.engine.runner.protocol import (
    Answers,
    Charged,
    Commit,
    Decoder,
    Permit,
    Saturated,
    TaskStarted,
    Throttled,
    encode,
)
from smithers_tui.engine.workflow.attempt import Scope
from smithers_tui.engine.workflow.records import Attempt, Spend, now_ms

PULSE_SECONDS = 0.05
STALL_SECONDS = 0.15
SATURATION_SECONDS = 0.3
SATURATED = 0.8


class Link(asyncio.Protocol):
    def __init__(self, receive: Callable[[Any], None], loop: asyncio.AbstractEventLoop) -> None:
        self.metered = False
        self.adaptive = False
        self._receive = receive
        self._decoder = Decoder()
        self._unsent: list[object] = []
        self._flush_due = False
        self._asked: deque[tuple[float, asyncio.Future[bool]]] = deque()
        self._loop = loop
        self._pulse: asyncio.TimerHandle | None = None
        self._pulse_at = 0.0
        self._loop_stalled_at = 0.0
        self._store_stalled_at = 0.0
        self._measured = (0.0, 0.0)
        self.jobs = 0
        self._shared_at = 0.0

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        os.killpg(0, signal.SIGKILL)

    def data_received(self, data: bytes) -> None:
        for message in self._decoder.feed(data):
            if not isinstance(message, Answers):
                self._receive(message)
                continue
            now = time.monotonic()
            for value in message.values:
                asked_at, future = self._asked.popleft()
                if (
                    now - asked_at > STALL_SECONDS
                    and now - self._pulse_at < STALL_SECONDS
                    and self._loop_stalled_at < asked_at
                ):
                    self._store_stalled_at = now
                if not future.done():
                    future.set_result(value)

    def send(self, message: object, *, now: bool = False) -> None:
        """Messages leave together at the end of this turn of the loop, unless user code may block it first."""
        self._unsent.append(message)
        if now:
            self._flush()
        elif not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def mention(self, message: object) -> None:
        """News that can wait for the next message or pulse, and so need not wake the supervisor by itself."""
        self._unsent.append(message)

    def _flush(self) -> None:
        self._flush_due = False
        if self._unsent:
            self._transport.write(encode(*self._unsent))
            self._unsent.clear()

    def ask(self, message: object) -> asyncio.Future[bool]:
        future = self._loop.create_future()
        self._asked.append((time.monotonic(), future))
        self.send(message)
        return future

    async def permit(self, purpose: str) -> bool:
        return not self.metered or await self.ask(Permit(purpose))

    def charge(self, purpose: str, spend: Spend) -> None:
        self.send(Charged(purpose, spend))

    def throttled(self) -> bool:
        if self.adaptive:
            self.send(Throttled())
        return self.adaptive

    def count_job(self, change: int) -> None:
        """While there are jobs, a pulse notices whenever the event loop has been held up."""
        if max(self.jobs, self.jobs + change) > 1:
            self._shared_at = time.monotonic()
        self.jobs += change
        if self.jobs and self._pulse is None:
            self._pulse_at = time.monotonic()
            self._pulse = self._loop.call_later(PULSE_SECONDS, self._beat)

    def _beat(self) -> None:
        now = time.monotonic()
        if now - self._pulse_at > STALL_SECONDS:
            self._loop_stalled_at = now
        if now - self._measured[0] > SATURATION_SECONDS:
            before, self._measured = self._measured, (now, time.process_time())
            if self.jobs > 1 and self._measured[1] - before[1] > SATURATED * (now - before[0]):
                self.send(Saturated())
        self._flush()
        self._pulse_at = now
        self._pulse = self._loop.call_later(PULSE_SECONDS, self._beat) if self.jobs else None

    def stalled_since(self, moment: float) -> bool:
        now = time.monotonic()
        if self._loop_stalled_at > moment or now - self._pulse_at > STALL_SECONDS:
            return self.jobs > 1 or self._shared_at > moment
        return self._store_stalled_at > moment or (bool(self._asked) and now - self._asked[0][0] > STALL_SECONDS)


class RunJournal:
    def __init__(self, link: Link, key: int) -> None:
        self._link = link
        self._key = key

    def started(self, scope: Scope) -> None:
        call, step = scope.call, scope.call.step
        started = TaskStarted(
            self._key, call.key, step.id, step.name, call.iteration, scope.attempt, step.retries + 1, now_ms()
        )
        self._link.send(started, now=True) if step.runs_user_code else self._link.mention(started)

    def commit(self, attempt: Attempt) -> Awaitable[object]:
        return self._link.ask(Commit(self._key, attempt))

    def stalled_since(self, moment: float) -> bool:
        return self._link.stalled_since(moment)

"""Carries one runner's messages between a socket in this process and the runner on a worker."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from smithers_tui.engine.cluster.bundle import Bundle
from smithers_tui.engine.cluster.members import Member, Members, WorkerLost
from smithers_tui.engine.cluster.paths import Roots
from smithers_tui.engine.cluster.unsent import unless_unsent
from smithers_tui.engine.runner.protocol import PID, Decoder, Finished, Load, Loaded, LoadFailed, encode

# Less than the grace that a run has after its deadline, so a worker's silence is never taken for a case's.
SILENT_SECONDS = 2.5
SETTLE_SECONDS = 0.3


class Relay:
    """`ticket` stands for the runner's pid here, since two workers may use the same one.

    `models` is shared by relays: the models that each request first loaded with, which every worker must match.
    """

    def __init__(self, ticket: int, bundle: Bundle, models: dict[bool, list[str]]) -> None:
        self.exit_code: int | None = None
        self._ticket = ticket
        self._bundle = bundle
        self._models = models
        self._cut_off = False
        self._asked_at: float | None = None

    @property
    def lost(self) -> bool:
        """From any thread."""
        asked_at = self._asked_at
        return self._cut_off or (asked_at is not None and time.monotonic() - asked_at > SILENT_SECONDS)

    async def run(self, channel: socket.socket, members: Members, litellm: bool) -> None:
        """Whoever calls this closes `channel`, which tells the supervisor that the runner has ended."""
        messages = _messages(channel)
        if first := await anext(messages, None):
            self._request: Load = first[0]
            member, pid = await self._start(members, litellm)
            try:
                await self._carry(channel, messages, member, pid)
            except WorkerLost:
                self._cut_off = True
            finally:
                member.runners -= 1

    async def _start(self, members: Members, litellm: bool) -> tuple[Member, int]:
        while True:
            member = await members.least_busy()
            member.runners += 1
            try:
                self._roots = Roots(self._request.root, await member.root_of(self._bundle))
                return member, await member.call("start", self._roots.outbound(self._request), litellm)
            except WorkerLost as error:
                members.problem = str(error)

    async def _carry(
        self, channel: socket.socket, messages: AsyncIterator[list[Any]], member: Member, pid: int
    ) -> None:
        sending = asyncio.create_task(self._send(messages, member, pid))
        receiving = asyncio.create_task(self._receive(channel, member, pid))
        try:
            await asyncio.wait((sending, receiving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            sending.cancel()
            receiving.cancel()
            await asyncio.gather(sending, receiving, return_exceptions=True)
        self.exit_code = await member.call("end", pid)

    async def _send(self, messages: AsyncIterator[list[Any]], member: Member, pid: int) -> None:
        async for batch in messages:
            await member.call("write", pid, encode(*map(self._roots.outbound, batch)))

    async def _receive(self, channel: socket.socket, member: Member, pid: int) -> None:
        loop, decoder = asyncio.get_running_loop(), Decoder()
        await loop.sock_sendall(channel, PID.pack(self._ticket))
        while True:
            self._asked_at = time.monotonic()
            data = await member.call("read", pid)
            self._asked_at = None
            if data == b"":
                break
            if heard := [self._checked(self._roots.inbound(message), member) for message in decoder.feed(data or b"")]:
                await loop.sock_sendall(channel, encode(*heard))
        # When a whole machine goes down, its runners may die a moment before their worker. No case is to blame.
        await asyncio.sleep(SETTLE_SECONDS)

    def _checked(self, message: Any, member: Member) -> Any:
        if isinstance(message, Finished):
            return unless_unsent(message, self._roots)
        if isinstance(message, LoadFailed):
            where = f"That was on the Dask worker {member.address}, which has only the files that git tracks."
            return message._replace(message=f"{message.message}\n{where}")
        if isinstance(message, Loaded):
            # Each worker may well have its own server for the same model.
            found = [label.partition(" at ")[0] for label in (*message.info.models, message.info.judge) if label]
            if found != (first := self._models.setdefault(self._request.judged, found)):
                return LoadFailed(
                    f"The Dask worker {member.address} would use {', '.join(found)}, and another uses "
                    f"{', '.join(first)}. Give them the same settings, or name the model with --agent-model.",
                    [],
                )
        return message


async def _messages(channel: socket.socket) -> AsyncIterator[list[Any]]:
    """What the supervisor says, as much at a time as has arrived."""
    loop, decoder = asyncio.get_running_loop(), Decoder()
    with suppress(ConnectionError):
        while data := await loop.sock_recv(channel, 1 << 22):
            if batch := list(decoder.feed(data)):
                yield batch

"""A Dask cluster in place of the nursery. The supervisor gets the same sockets, and hears the same messages.

Dask's client and every relay run on one event loop, in a thread of their own.
"""

import asyncio
import logging
import socket
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import count

from smithers_tui.engine.cluster.bundle import Bundle
from smithers_tui.engine.cluster.members import Members
from smithers_tui.engine.cluster.relay import Relay
from smithers_tui.engine.errors import SmithersError, Stopped

CONNECT_SECONDS = 5.0


class Cluster:
    def __init__(self, address: str, stop: threading.Event) -> None:
        self._members = Members(address)
        self._bundle: Bundle | None = None
        self._models: dict[bool, list[str]] = {}
        self._relays: dict[int, Relay] = {}
        self._tickets = count(1)
        self._litellm = False
        self._failure = SmithersError(f"Cannot start a runner on the Dask cluster at {address}.")
        # Dask logs to stderr, across the TUI, what is handled and explained here.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        connected: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, args=(connected,), name="smithers-cluster", daemon=True)
        self._thread.start()
        try:
            while not wait([connected], 0.02).done:
                if stop.is_set():
                    raise Stopped("Stopped before anything ran.")
            connected.result()
        except BaseException:
            self.close()
            raise

    def _run(self, connected: Future[None]) -> None:
        async def attend() -> None:
            try:
                await self._members.connect(CONNECT_SECONDS)
            except SmithersError as error:
                connected.set_exception(error)
            else:
                connected.set_result(None)
                await self._members.follow()

        async def serve() -> None:
            attending = asyncio.create_task(attend())
            await self._closing.wait()
            attending.cancel()
            with suppress(Exception):
                await self._members.close()

        # Calls that were cut short by a lost worker end in errors that nobody is left to collect.
        self._loop.set_exception_handler(lambda *_: None)
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    @property
    def usable(self) -> bool:
        """If not, a new connection gives every worker another chance."""
        return self._members.sound and self._thread.is_alive()

    @property
    def size(self) -> int:
        return max(1, len(self._members.living))

    def use(self, bundle: Bundle) -> None:
        """Runners that start from now on get this version of the project."""
        self._bundle, self._models = bundle, {}

    def fork(self) -> socket.socket:
        assert self._bundle
        ours, theirs = socket.socketpair()
        if self._closing.is_set():
            theirs.close()
            return ours
        theirs.setblocking(False)
        ticket = next(self._tickets)
        relay = self._relays[ticket] = Relay(ticket, self._bundle, self._models)
        asyncio.run_coroutine_threadsafe(self._relay(relay, theirs), self._loop)
        return ours

    async def _relay(self, relay: Relay, channel: socket.socket) -> None:
        with channel:
            try:
                await relay.run(channel, self._members, self._litellm)
            except SmithersError as error:
                self._failure = error

    def lost(self, pid: int) -> bool:
        """Whether the runner's worker is gone or silent, so that its cases are not to blame."""
        return self._relays[pid].lost

    def kill(self, pid: int) -> None:
        """The closing of its socket is what ends the runner."""
        del self._relays[pid]

    def exit_code(self, pid: int) -> int | None:
        return self._relays.pop(pid).exit_code

    def preload_litellm(self) -> None:
        self._litellm = True

    def failure(self) -> SmithersError:
        return self._failure

    def close(self) -> None:
        if self._thread.is_alive() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join(1.5)

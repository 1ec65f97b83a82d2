"""The workers of a cluster, as this process knows them: which are alive, and which should take the next runner."""

import asyncio
import os
import time
from importlib.metadata import version
from typing import Any

from distributed import Client

from smithers_tui.engine.cluster.bundle import Bundle
from smithers_tui.engine.cluster.host import Host
from smithers_tui.engine.errors import InvalidInput, SmithersError

ROLL_CALL_SECONDS = 0.25
VACANT_SECONDS = 20.0
UNFIT_SECONDS = 3.0
ANSWER_SECONDS = 30.0
SET_UP_SECONDS = 100.0
_KEPT = "Any cases that have finished are kept: add --resume to continue."


class WorkerLost(Exception):
    """The worker has left the cluster, or does not answer."""


class Member:
    """One worker. Once `gone`, it stays so; one that Dask restarts is a new member."""

    def __init__(self, client: Any, address: str) -> None:
        self.address = address
        self.runners = 0
        self.gone = asyncio.Event()
        self._client = client
        self._host: Any = None
        self._roots: dict[str, str] = {}
        self._setting_up = asyncio.Lock()

    async def root_of(self, bundle: Bundle) -> str:
        """Where the worker has this version of the project, which is sent only once."""
        async with self._setting_up:
            if self._host is None:
                self._host = await self._answer(self._new_host(), SET_UP_SECONDS)
            if bundle.digest not in self._roots:
                self._roots[bundle.digest] = await self.call("put_project", *bundle, seconds=SET_UP_SECONDS)
        return self._roots[bundle.digest]

    async def _new_host(self) -> Any:
        key = f"smithers-{os.urandom(8).hex()}"
        # The actor lives as long as its future does.
        self._future = self._client.submit(Host, version("smithers-tui"), key=key, actor=True, workers=[self.address])
        with self._client.as_current():
            return await self._future

    async def call(self, method: str, *arguments: Any, seconds: float = ANSWER_SECONDS) -> Any:
        async def ask() -> Any:
            with self._client.as_current():
                return await getattr(self._host, method)(*arguments)

        return await self._answer(ask(), seconds)

    async def _answer(self, question: Any, seconds: float) -> Any:
        """Dask waits for ever for the actor of a dead worker to come back, so that is watched for here."""
        asking, leaving = asyncio.ensure_future(question), asyncio.ensure_future(self.gone.wait())
        try:
            await asyncio.wait((asking, leaving), timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not asking.cancelled() and asking.exception() is None:
                return asking.result()
            self.gone.set()
            error = asking.exception() if asking.done() and not asking.cancelled() else None
            raise WorkerLost(f"{self.address}: {f'{type(error).__name__}: {error}' if error else 'no answer'}")
        finally:
            asking.cancel()
            leaving.cancel()


class Members:
    """`problem` is what went wrong with the last worker that could not start a runner."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.problem = ""
        self.connected = False
        self._members: dict[str, Member] = {}
        self._client: Any = None

    @property
    def living(self) -> list[Member]:
        return [member for member in list(self._members.values()) if not member.gone.is_set()]

    @property
    def sound(self) -> bool:
        return self.connected and len(self.living) == len(self._members)

    async def connect(self, seconds: float) -> None:
        try:
            self._client = Client(self.address, asynchronous=True, set_as_default=False, timeout=seconds)  # type: ignore[no-untyped-call]
            await self._client
            await self._call_roll()
        except Exception as error:
            raise InvalidInput(
                f"--scheduler: no Dask scheduler answers at {self.address} ({str(error).rstrip('.')}). "
                "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
            ) from None
        self.connected = True

    async def follow(self) -> None:
        """Until the scheduler is lost, and every worker with it."""
        try:
            while True:
                await asyncio.sleep(ROLL_CALL_SECONDS)
                await asyncio.wait_for(self._call_roll(), ANSWER_SECONDS)
        except Exception:
            self.connected = False
            for member in self._members.values():
                member.gone.set()

    async def _call_roll(self) -> None:
        present = await self._client.nthreads()
        for address in self._members.keys() - present.keys():
            self._members.pop(address).gone.set()
        for address in present.keys() - self._members.keys():
            self._members[address] = Member(self._client, address)

    async def least_busy(self) -> Member:
        """Waits a while if there is none, since Dask may be restarting one."""
        began = time.monotonic()
        while not (living := self.living):
            if not self.connected:
                raise SmithersError(f"The Dask scheduler at {self.address} no longer answers. {_KEPT}")
            if time.monotonic() - began > (UNFIT_SECONDS if self._members else VACANT_SECONDS):
                why = f" The last one failed, {self.problem}." if self.problem else ""
                raise SmithersError(
                    f"The Dask cluster at {self.address} has no worker that can run cases.{why} "
                    f"Start one with `dask worker {self.address}`, where smithers-tui is installed. {_KEPT}"
                )
            await asyncio.sleep(ROLL_CALL_SECONDS)
        return min(living, key=lambda member: member.runners)

    async def close(self) -> None:
        if self._client:
            await self._client.close(timeout=1)

"""The part that lives on a Dask worker, as an actor: copies of the project, a nursery, and its runners' sockets.

Dask drops the actor when its client leaves, however that happens, and everything here then goes with it.
"""

import asyncio
import os
import shutil
import tempfile
import weakref
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from distributed import get_worker

from smithers_tui.engine.cluster.bundle import unpack
from smithers_tui.engine.runner.nursery import Nursery
from smithers_tui.engine.runner.protocol import PID, Load, encode

PULSE_SECONDS = 0.5


class _Pipe(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Host:
    def __init__(self, wanted: str) -> None:
        if (found := version("smithers-tui")) != wanted:
            raise RuntimeError(f"it has smithers-tui {found}, and this machine has {wanted}")
        self._folder = Path(tempfile.mkdtemp(prefix="smithers-", dir=get_worker().local_directory)).resolve()
        self._nursery = Nursery()
        self._pipes: dict[int, _Pipe] = {}
        weakref.finalize(self, _clean_up, self._nursery, self._pipes, self._folder)

    async def put_project(self, name: str, archive: bytes) -> str:
        """Returns the root of the copy."""
        await asyncio.to_thread(unpack, archive, self._folder / name)
        return str(self._folder / name)

    async def start(self, request: Load, litellm: bool) -> int:
        """A new runner, in this worker's own environment. Returns its pid."""
        if litellm:
            self._nursery.preload_litellm()
        pipe = _Pipe(*await asyncio.open_connection(sock=self._nursery.fork(), limit=1 << 22))
        try:
            pid: int = PID.unpack(await pipe.reader.readexactly(PID.size))[0]
        except (asyncio.IncompleteReadError, ConnectionError):
            raise self._nursery.failure() from None
        self._pipes[pid] = pipe
        pipe.writer.write(encode(request._replace(environment=dict(os.environ))))
        return pid

    async def write(self, pid: int, data: bytes) -> None:
        self._pipes[pid].writer.write(data)

    async def read(self, pid: int) -> bytes | None:
        """Empty at the runner's end. None, if it has said nothing for a while, shows that this worker is alive."""
        try:
            async with asyncio.timeout(PULSE_SECONDS):
                return await self._pipes[pid].reader.read(1 << 23)
        except TimeoutError:
            return None
        except ConnectionError:
            return b""

    async def end(self, pid: int) -> int | None:
        """Kills the runner, if it still lives, and returns its exit code."""
        pipe = self._pipes.pop(pid)
        try:
            return await asyncio.to_thread(self._nursery.exit_code, pid)
        finally:
            pipe.writer.close()


def _clean_up(nursery: Nursery, pipes: dict[int, _Pipe], folder: Path) -> None:
    for pid in pipes:
        nursery.kill(pid)
    nursery.close()
    shutil.rmtree(folder, ignore_errors=True)

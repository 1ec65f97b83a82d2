"""The supervisor's end of one runner. Nothing here blocks, so a runner that hangs cannot hang its supervisor."""

import signal
from contextlib import suppress
from typing import Any

from smithers_tui.engine.runner.protocol import PID, Decoder, Load, encode
from smithers_tui.engine.runner.source import RunnerSource


class Runner:
    """`keys` are the runs that it holds. A `retiring` one gets no more: it may harbour a task that never ended."""

    def __init__(self, nursery: RunnerSource, request: Load) -> None:
        self._nursery = nursery
        self._socket = nursery.fork()
        self._socket.setblocking(False)
        self._decoder = Decoder()
        self._unsent = bytearray(encode(request))
        self._queued: list[object] = []
        self.pid: int | None = None
        self.closed = False
        self.retiring = False
        self.served = 0
        self.keys: set[int] = set()
        self.flush()

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent or self._queued)

    def send(self, message: object) -> None:
        self._queued.append(message)

    def flush(self) -> None:
        if self._queued:
            self._unsent += encode(*self._queued)
            self._queued.clear()
        with suppress(BlockingIOError, ConnectionError):
            while self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]

    def receive(self) -> list[Any]:
        try:
            data = self._socket.recv(1 << 20)
        except BlockingIOError:
            return []
        except ConnectionError:
            data = b""
        self.closed = not data
        if data and self.pid is None:
            self.pid, data = PID.unpack_from(data)[0], data[PID.size :]
        return list(self._decoder.feed(data))

    def kill(self) -> None:
        if self.pid is None and not self.closed:
            self.receive()
        self._socket.close()
        if self.pid:
            self._nursery.kill(self.pid)
            self.pid = None

    def cause_of_death(self) -> str:
        self._socket.close()
        if self.pid is None:
            raise self._nursery.failure()
        code, self.pid = self._nursery.exit_code(self.pid), None
        if code is None or code >= 0:
            return "exited" if code is None else f"exited with code {code}"
        name = signal.strsignal(-code) or f"signal {-code}"
        return "was killed, perhaps for lack of memory" if -code == signal.SIGKILL else f"died ({name.lower()})"

"""A thread-free process that pays for the imports once, then forks a runner whenever it is asked.

It never imports user code. When its owner's end of the socket closes, however that happens, it kills every
runner and whatever they started. This module must stay quick to import: the command line starts the nursery
before anything else, so that its imports overlap with the nursery's.
"""

import os
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Self

from smithers_tui.engine.errors import SmithersError
from smithers_tui.engine.runner.launching import Launched

_REQUEST, _REPLY = struct.Struct("!ci"), struct.Struct("!i")
_FORK, _REAP, _PRELOAD = b"f", b"r", b"l"
_PACKAGE = "smithers_tui.engine"
_early: list[Launched] = []


def start_early() -> None:
    """Only before any thread or other work. The next `Nursery` takes it over; if none does, it ends with its owner."""
    # System libraries on macOS are not safe to load in a fork, and a fork would lack any stream that is closed.
    may_fork = sys.platform == "linux" and all((sys.stdin, sys.stdout, sys.stderr))
    _early.append(Launched(serve, fork=may_fork))


class Nursery:
    """The owner's handle. The process starts at once, and imports while the owner does other things."""

    def __init__(self) -> None:
        self._asking = threading.Lock()
        self._start()

    def _start(self) -> None:
        self._process = _early.pop() if _early else Launched(serve)
        self._socket = self._process.socket
        self._preloaded = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fork(self) -> socket.socket:
        """Our end of a new runner's socket. Nothing waits here: the runner's pid is the first thing on it."""
        if not self._process.alive:
            self.close()
            self._start()
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):
            socket.send_fds(self._socket, [_REQUEST.pack(_FORK, 0)], [theirs.fileno()])
        return ours

    def kill(self, pid: int) -> None:
        """Ends a runner and its children. Until it is reaped, its pid cannot pass to another process."""
        _kill(pid)
        self._ask(_REAP, pid)

    def exit_code(self, pid: int) -> int | None:
        """How a runner that has died came to its end: a negative number for a signal."""
        _kill(pid)
        with self._asking, suppress(OSError, struct.error):
            self._ask(_REAP, -pid)
            code: int = _REPLY.unpack(self._socket.recv(_REPLY.size, socket.MSG_WAITALL))[0]
            return code
        return None

    def preload_litellm(self) -> None:
        """Later runners will be born with litellm imported."""
        if not self._preloaded:
            self._preloaded = True
            self._ask(_PRELOAD, 0)

    def _ask(self, action: bytes, pid: int) -> None:
        with suppress(OSError):
            self._socket.sendall(_REQUEST.pack(action, pid))

    def failure(self) -> SmithersError:
        """Why no runner was born."""
        return SmithersError(f"Cannot start a runner process: {self._process.last_words() or 'it was killed'}")

    def close(self) -> None:
        """Call this once every runner has been killed."""
        self._process.close()


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def serve(descriptor: int) -> None:
    import gc

    gc.disable()
    control = socket.socket(fileno=descriptor)
    worker = import_module(f"{_PACKAGE}.runner.worker")
    worker.warm_up()
    with open(os.devnull, "wb") as null:  # noqa: PTH123
        os.dup2(null.fileno(), sys.stderr.fileno())
    children: set[int] = set()
    with suppress(OSError):
        while (received := socket.recv_fds(control, _REQUEST.size, 1))[0]:
            action, pid = _REQUEST.unpack(received[0])
            if action == _FORK:
                gc.freeze()
                if (pid := os.fork()) == 0:
                    try:
                        control.close()
                        os.setsid()
                        gc.enable()
                        worker.main(received[1][0])
                    finally:
                        os._exit(1)
                os.close(received[1][0])
                children.add(pid)
            elif action == _REAP and abs(pid) in children:
                children.remove(abs(pid))
                code = os.waitstatus_to_exitcode(os.waitpid(abs(pid), 0)[1])
                if pid < 0:
                    control.sendall(_REPLY.pack(code))
            elif action == _REAP and pid < 0:
                control.sendall(_REPLY.pack(-signal.SIGKILL))
            elif action == _PRELOAD:
                import_module(f"{_PACKAGE}.agents.send_litellm")
    for pid in children:
        _kill(pid)
    os._exit(0)

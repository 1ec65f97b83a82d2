"""Starts the nursery's process: in a new interpreter, or sooner, as a fork of a command that has done nothing yet."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from subprocess import Popen

Serve = Callable[[int], None]
_INHERITED_BELOW = 1024


class Launched:
    """`socket` is our end of the one that `serve` was given. The process has a session of its own."""

    def __init__(self, serve: Serve, *, fork: bool = False) -> None:
        self.socket, theirs = socket.socketpair()
        errors, their_errors = os.pipe()
        self._errors = os.fdopen(errors, errors="replace")
        self._child: Popen[bytes] | _Fork
        with theirs, os.fdopen(their_errors, "wb"):
            self._child = (_Fork if fork else _interpreter)(serve, theirs.fileno(), their_errors)

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def last_words(self) -> str:
        """Ends it, and gives the last line of its stderr."""
        self._child.kill()
        return self._errors.read().strip().rpartition("\n")[2]

    def close(self) -> None:
        self.socket.close()
        self._child.kill()
        self._child.wait()
        self._errors.close()


def _interpreter(serve: Serve, descriptor: int, errors: int) -> "Popen[bytes]":
    import subprocess

    program = f"import sys; sys.path[:] = {_paths()!r}; from {serve.__module__} import serve; serve({descriptor})"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", program],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=errors,
        pass_fds=[descriptor],
        start_new_session=True,
    )


def _paths() -> list[str]:
    """The runner sees the packages that this process sees, though not the folder that it was started in."""
    return [path for path in sys.path if path]


class _Fork:
    """As much of `Popen` as is used here."""

    def __init__(self, serve: Serve, descriptor: int, errors: int) -> None:
        self._reaped = False
        self._pid = os.fork() or _serve_as_if_new(serve, descriptor, errors)

    def poll(self) -> bool | None:
        self._reaped = self._reaped or bool(os.waitpid(self._pid, os.WNOHANG)[0])
        return self._reaped or None

    def kill(self) -> None:
        if not self._reaped:
            os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> None:
        self._reaped = self._reaped or bool(os.waitpid(self._pid, 0))


def _serve_as_if_new(serve: Serve, descriptor: int, errors: int) -> NoReturn:
    """A workflow must find the same process around it, however its runner came to be."""
    try:
        os.setsid()
        null = os.open(os.devnull, os.O_RDWR)
        for stream, target in enumerate((null, null, errors)):
            os.dup2(target, stream)
        os.closerange(3, descriptor)
        os.closerange(descriptor + 1, _INHERITED_BELOW)
        sys.argv, sys.path[:], sys.modules["__main__"] = ["-c"], _paths(), ModuleType("__main__")
        serve(descriptor)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)

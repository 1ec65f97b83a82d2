"""A small process that runs one command for a runner, and ends whatever that command started.

It lives in a session of its own and holds one end of a socket. When the other end closes, however the runner
came to its end, it kills the command and its descendants. It reads one `Order` and writes `Ending`s, each a line
of JSON: one when the command ends, and another if what it left running is later denied the network.

Keepers are forked from one process per runner, since a new interpreter would cost far more than most commands.
"""

from __future__ import annotations

import errno
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from smithers_tui.engine.jsontext import utf8
from smithers_tui.engine.tools.orders import ALL_DEAD, Ending, Order
from smithers_tui.engine.tools.output import Capture

LINUX = sys.platform == "linux"
if LINUX:
    from smithers_tui.engine.tools import confinement, network


class _Over(Exception):
    """Carries a problem and its detail."""


class Keeper:
    def __init__(self, order: Order, lifeline: socket.socket) -> None:
        self._order = order
        self._lifeline = lifeline
        self._output, self._errors = Capture(order.max_bytes), Capture(order.max_bytes)
        self._streams: dict[int, Capture] = {}
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._code: int | None = None
        self._childless = False

    def keep(self) -> None:
        wake, woken = socket.socketpair()
        wake.setblocking(False)
        signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        self._watch(woken.fileno(), lambda: self._reap(woken))
        self._watch(self._lifeline.fileno(), sys.exit)
        try:
            self._start()
            deadline = time.monotonic() + self._order.timeout
            while self._code is None:
                if (left := deadline - time.monotonic()) <= 0:
                    raise _Over("timeout", "")
                self._turn(min(left, 3600))
            self._tell(Ending(code=self._code, lingering=not self._childless))
            while not self._childless:
                self._turn(3600)
        except _Over as over:
            self._kill_all()
            self._tell(Ending(*over.args))
        finally:
            self._kill_all()

    def _start(self) -> None:
        """The rules bind only the thread that takes them on, so this process stays free to enforce them."""
        failures: list[_Over] = []

        def launch() -> None:
            problem = "resources"
            try:
                with tempfile.TemporaryFile() as stdin:
                    stdin.write(utf8(self._order.stdin))
                    stdin.seek(0)
                    problem = "unconfined"
                    self._confine()
                    problem = "resources"
                    self._launch(stdin)
            except FileNotFoundError as error:
                failures.append(_Over("missing", str(error.filename)))
            except (OSError, ValueError) as error:
                invalid = not isinstance(error, OSError) or error.errno == errno.E2BIG
                failures.append(_Over("invalid" if invalid else problem, str(error)))

        if LINUX:
            confinement.adopt_orphans()
        thread = threading.Thread(target=launch)
        thread.start()
        thread.join()
        if failures:
            raise failures[0]

    def _confine(self) -> None:
        if self._order.writable:
            confinement.confine_writes(self._order.writable)
        if self._order.offline:
            gate = network.Gate(confinement.confine_network())
            self._watch(gate.listener.fileno(), lambda: _unless_denied(gate.answer_call))
            self._watch(gate.resolver.fileno(), lambda: _unless_denied(gate.answer_query))

    def _launch(self, stdin: IO[bytes]) -> None:
        order = self._order
        self._process = subprocess.Popen(
            order.command,
            cwd=order.folder,
            env=order.environment,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if order.separate_errors else subprocess.STDOUT,
            process_group=0,
        )
        for stream, capture in ((self._process.stdout, self._output), (self._process.stderr, self._errors)):
            if stream:
                os.set_blocking(stream.fileno(), False)
                self._streams[stream.fileno()] = capture
                self._watch(stream.fileno(), self._drain)

    def _watch(self, descriptor: int, handler: Callable[[], object]) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, select.POLLIN)

    def _turn(self, seconds: float) -> None:
        for descriptor, events in self._poll.poll(seconds * 1000):
            if events & select.POLLIN or descriptor == self._lifeline.fileno():
                self._handlers[descriptor]()
            if events & select.POLLHUP:
                self._poll.unregister(descriptor)

    def _drain(self) -> None:
        for descriptor, capture in self._streams.items():
            with suppress(BlockingIOError):
                capture.add(os.read(descriptor, 1 << 20))

    def _reap(self, woken: socket.socket) -> None:
        woken.recv(4096)
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if self._process and child[0] == self._process.pid and self._code is None:
                    self._code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            # Only Linux hands orphans to us, so elsewhere the keeper stays until the run ends.
            self._childless = LINUX

    def _tell(self, ending: Ending) -> None:
        self._drain()
        ending = ending._replace(output=self._output.text, size=self._output.size, errors=self._errors.text)
        self._lifeline.sendall(json.dumps(ending).encode() + b"\n")

    def _kill_all(self) -> None:
        # Once the command is reaped, its group's number may pass to a stranger, so Linux goes by parentage alone.
        if self._process and not self._childless and (self._code is None or not LINUX):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        while LINUX and not self._childless and (children := _children()):
            for child in children:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
        self._childless = True


def _unless_denied(answer: Callable[[], None]) -> None:
    try:
        answer()
    except network.Denied as denied:
        raise _Over("denied", str(denied)) from None


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((status / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.name))
    return found


def _keep(lifeline: socket.socket) -> None:
    os.setsid()
    with suppress(SystemExit):
        if (line := lifeline.makefile("rb").readline()).endswith(b"\n"):
            Keeper(Order(*json.loads(line)), lifeline).keep()
    lifeline.sendall(ALL_DEAD)


def serve() -> None:
    """Forks a keeper for each lifeline that arrives on stdin."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=sys.stdin.fileno())
    while received := socket.recv_fds(requests, 1, 1)[1]:
        with socket.socket(fileno=received[0]) as lifeline:
            if os.fork() == 0:
                try:
                    requests.close()
                    _keep(lifeline)
                finally:
                    os._exit(0)

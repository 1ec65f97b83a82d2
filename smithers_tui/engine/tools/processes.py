"""Runs another program under a keeper, so that it cannot outlive its task's run or its runner."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from smithers_tui.engine.errors import HarnessFault, RunError
from smithers_tui.engine.secrets import masked
from smithers_tui.engine.tools.orders import ALL_DEAD, Ending, Order
from smithers_tui.engine.workflow.attempt import SCOPE, Scope
from smithers_tui.engine.workflow.faults import REMEDIES, fault_of

# Taken before a workflow adds its own folders: the keeper is not confined, and must import nothing that a tool wrote.
_PATHS = [path for path in sys.path if path]
_KEY_NAME = re.compile(r"(KEY|TOKEN|SECRET)$|^LITELLM_|^VERTEXAI_CREDENTIALS$", re.IGNORECASE)
ALLOW_NETWORK = "Pass --allow-network, or stub the task."
_FAULTS = {
    "denied": ("TOOL_NETWORK_DISABLED", "the network is off, and the command tried to {}", ALLOW_NETWORK),
    "missing": ("PROGRAM_MISSING", "cannot find {}", REMEDIES["PROGRAM_MISSING"]),
    "unconfined": ("SANDBOX_UNAVAILABLE", "the kernel cannot confine commands here ({})", ALLOW_NETWORK),
    "resources": ("OUT_OF_RESOURCES", "the command could not be run: {}", REMEDIES["OUT_OF_RESOURCES"]),
}
_KEEPER_DIED = Ending("resources", "the process that kept it died")


def environment_without_keys() -> dict[str, str]:
    """Less any variable that is named like a key, or that holds one under another name."""
    return {
        name: value
        for name, value in os.environ.items()
        if not _KEY_NAME.search(name) and (name.upper().endswith("PASSWORD") or not _holds_key(value))
    }


def _holds_key(value: str) -> bool:
    held = re.findall(r"\[redacted (\w+)\]", masked(value))
    return any(not name.upper().endswith("PASSWORD") for name in held)


def fault_from(problem: str, detail: str) -> HarnessFault:
    code, message, remedy = _FAULTS[problem]
    return HarnessFault(message.format(detail), code=code, remedy=remedy)


async def run_command(order: Order) -> Ending:
    """How the command exited or timed out. Inside a task, what it leaves running lives until the run ends."""
    keeper, scope, ending = _Keeper(), SCOPE.get(), Ending()
    try:
        ending = await keeper.carry_out(order)
    finally:
        if scope and ending.lingering:
            scope.run.cleanup.push_async_callback(_dismiss_late, keeper, scope)
        else:
            await keeper.dismiss()
    if ending.problem == "invalid":
        raise RunError("COMMAND_INVALID", f"the command cannot be run: {ending.detail}")
    if ending.problem in _FAULTS:
        raise fault_from(ending.problem, ending.detail)
    return ending


async def _dismiss_late(keeper: "_Keeper", scope: Scope) -> None:
    if (ending := await keeper.dismiss()) and ending.problem in _FAULTS:
        scope.run.note(fault_of(fault_from(ending.problem, ending.detail), scope.id))


class _KeeperSource:
    """The process that forks this runner's keepers. It starts with the first command, and ends with the runner."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._asking = threading.Lock()

    def fork(self) -> socket.socket:
        """Our end of a new keeper's lifeline."""
        ours, theirs = socket.socketpair()
        with self._asking, theirs:
            if self._process is None or self._process.poll() is not None:
                self._start()
            with suppress(ConnectionError):
                socket.send_fds(self._requests, [b"k"], [theirs.fileno()])
        return ours

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair()
        program = f"import sys; sys.path[:] = {_PATHS!r}; from {__package__}.keeper import serve; serve()"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-c", program], stdin=theirs.fileno(), env=environment_without_keys()
            )


_SOURCE = _KeeperSource()


class _Keeper:
    def __init__(self) -> None:
        self._lifeline = _SOURCE.fork()
        self._lifeline.setblocking(False)
        self._unread = bytearray()

    async def carry_out(self, order: Order) -> Ending:
        with suppress(ConnectionError):
            await asyncio.get_running_loop().sock_sendall(self._lifeline, json.dumps(order).encode() + b"\n")
        return await self._next() or _KEEPER_DIED

    async def dismiss(self) -> Ending | None:
        """Returns once everything is dead, with whatever the keeper still had to say."""
        with self._lifeline:
            with suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
            last = None
            while ending := await self._next():
                last = ending
        return last if self._unread == ALL_DEAD else _KEEPER_DIED

    async def _next(self) -> Ending | None:
        with suppress(ConnectionError):
            while b"\n" not in self._unread:
                if not (data := await asyncio.get_running_loop().sock_recv(self._lifeline, 1 << 20)):
                    return None
                self._unread += data
            line, _, self._unread = self._unread.partition(b"\n")
            return Ending(*json.loads(line))
        return None

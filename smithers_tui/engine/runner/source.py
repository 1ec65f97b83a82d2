"""Where runners come from: a `Nursery` on this machine, or a cluster."""

import socket
from typing import Protocol

from smithers_tui.engine.errors import SmithersError


class RunnerSource(Protocol):
    """`Nursery` says what each of these means."""

    def fork(self) -> socket.socket: ...

    def kill(self, pid: int) -> None: ...

    def exit_code(self, pid: int) -> int | None: ...

    def preload_litellm(self) -> None: ...

    def failure(self) -> SmithersError: ...

    def close(self) -> None: ...

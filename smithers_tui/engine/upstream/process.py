"""Upstream's process, which must not outlive the runner that started it, however that ends."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from smithers_tui.engine.upstream.install import environment

# Its input ends when the runner dies. Asked first, upstream stops its detached agents and records the cancellation.
_GUARD = 'read _; kill -s TERM "$1"; sleep 1; kill -s KILL -- "-$1"; rm -rf "$2"'


@contextmanager
def guarded(command: list[str], folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """Its stdout goes to `answer` in the folder, and its stderr to `printed`."""
    with (folder / "printed").open("ab") as printed, (folder / "answer").open("wb") as answer:
        process = subprocess.Popen(command, env=environment(), stdout=answer, stderr=printed, start_new_session=True)
    watching = ["/bin/sh", "-c", _GUARD, "sh", str(process.pid), str(folder)]
    with process, subprocess.Popen(watching, stdin=subprocess.PIPE, start_new_session=True) as guard:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            guard.kill()

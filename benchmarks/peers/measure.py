"""Times a command from start to exit, and finds the peak memory of all its processes together."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

SAMPLE_SECONDS = 0.1
# Reading a process's PSS takes milliseconds, so samples are spaced out to leave the cores to the tool.
SAMPLING_SHARE = 0.03


class Measured(NamedTuple):
    """`stolen` is the share of the cores' time that a virtual machine's host gave to others."""

    seconds: float
    megabytes: float
    stolen: float


def measure(command: list[str], folder: Path, environment: dict[str, str]) -> Measured:
    """Memory is the sum of PSS, which counts once a page that forked processes share. That needs Linux."""
    log, ended, peak = folder / "output.log", threading.Event(), 0

    def sample(root: psutil.Process) -> None:
        nonlocal peak
        cost = 0.0
        while not ended.wait(max(SAMPLE_SECONDS, cost / SAMPLING_SHARE)):
            cost = time.thread_time()
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (root, *root.children(recursive=True))))
            cost = time.thread_time() - cost

    with log.open("w") as output:
        stolen, began = psutil.cpu_times().steal, time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as process:
            sampler = threading.Thread(target=sample, args=(psutil.Process(process.pid),), daemon=True)
            sampler.start()
        seconds = time.perf_counter() - began
    ended.set()
    sampler.join()
    if process.returncode:
        raise RuntimeError(f"it exited {process.returncode}:\n{log.read_text()[-2000:]}")
    return Measured(seconds, peak / 1e6, (psutil.cpu_times().steal - stolen) / seconds / os.cpu_count())

"""What the benchmarks of the CLI and TUI share: a three-call workflow, and the real app in a real pseudo-terminal."""

import fcntl
import json
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from pathlib import Path

SMITHERS = str(Path(sys.executable).with_name("smithers"))
FLOW = """
from pathlib import Path
from smithers_tui import Agent, Task, workflow

agent = Agent()
first, second, third = (Task(name, agent=agent, prompt=Path(f"{name}.md")) for name in ("first", "second", "third"))

@workflow
async def chain(word: str) -> None:
    await third(word=await second(word=await first(word=word)))
"""
_CONTROL = re.compile(rb"\x1b\[[0-9;?<>=]*[ -/]*[@-~]")


def case(number, word=None, expected=None):
    expects = {"outputContains": {"third": {"text": expected or f"w{number}"}}}
    return json.dumps({"id": f"case{number}", "input": {"word": word or f"w{number}"}, "expected": expects}) + "\n"


def make_project(folder, cases):
    folder = Path(folder)
    (folder / "evals").mkdir(parents=True)
    (folder / "chain.py").write_text(FLOW)
    for name in ("first", "second", "third"):
        (folder / f"{name}.md").write_text(f"Repeat the last word, {name} time: {{{{ word }}}}")
    (folder / "evals/chain.jsonl").write_text("".join(map(case, range(cases))))
    return folder


def environment(provider, send="direct"):
    where = (
        {"SMITHERS_BASE_URL": provider.url}
        if send == "direct"
        else {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "x"}
    )
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | where | {"SMITHERS_MODEL": "openai/bench", "TERM": "xterm-256color", "LANG": "C.UTF-8"}


def timed(folder, env, *arguments, codes=(0,)):
    began = time.perf_counter()
    done = subprocess.run([SMITHERS, *map(str, arguments)], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode in codes, done.stdout[-2000:] + done.stderr[-2000:]
    return time.perf_counter() - began


def summary(seconds):
    return f"{statistics.median(seconds) * 1000:.0f} ms (worst of {len(seconds)}: {max(seconds) * 1000:.0f})"


class Terminal:
    """Times are until the bytes that draw some text have been written to the terminal."""

    def __init__(self, descriptor):
        self._descriptor = descriptor

    def send(self, keys):
        os.write(self._descriptor, keys.encode())

    def drain(self, seconds):
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            if select.select([self._descriptor], [], [], left)[0]:
                os.read(self._descriptor, 1 << 16)

    def until(self, pattern, began=None, seconds=300):
        began, seen = began or time.perf_counter(), b""
        while not re.search(pattern.encode(), _CONTROL.sub(b"", seen)):
            left = began + seconds - time.perf_counter()
            assert left > 0 and select.select([self._descriptor], [], [], left)[0], f"never saw {pattern}"
            seen = seen[-20_000:] + os.read(self._descriptor, 1 << 16)
        return time.perf_counter() - began

    def after(self, action, pattern):
        self.drain(0.001)
        began = time.perf_counter()
        self.send(action) if isinstance(action, str) else action()
        return self.until(pattern, began)


@contextmanager
def terminal(folder, env, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 36, 120, 0, 0))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        [SMITHERS, *map(str, arguments)], cwd=folder, env=env, start_new_session=True, **streams
    ) as process:
        try:
            yield Terminal(ours)
        finally:
            process.terminate()
            while process.poll() is None:
                Terminal(ours).drain(0.05)
            os.close(ours), os.close(theirs)

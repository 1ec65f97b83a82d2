"""Large suites, large outputs, and `--concurrency auto`. Name parts to run only those: auto, size, output."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers.provider import serving
from workload import SMITHERS, environment, make_project, terminal, timed

LARGE = 100_000
BIG = """
from smithers_tui import task, workflow

@task
def write(words: int) -> dict:
    return {"text": "lorem ipsum " * words + "cat " + "dolor sit a " * words}

@workflow
async def big(words: int) -> None:
    await write(words)
"""


def auto():
    for limit, admits in (
        ({"max_concurrent": 20}, 20 / 0.2),
        ({"per_second": 150}, 150),
        ({"max_concurrent": 90}, 90 / 0.2),
    ):
        with tempfile.TemporaryDirectory() as scratch, serving(0.2, **limit) as provider:
            seconds = timed(make_project(scratch, round(admits * 7)), environment(provider), "eval", "-j", "auto")
            counts = provider.counts()
            share = counts.answered / seconds / admits
            print(
                f"auto, {limit}: all passed at {share:.0%} of capacity; {counts.refused / counts.answered:.1%} refused"
            )


def peak(folder, env, *arguments):
    """Seconds, and the most memory that the command's own process held; its runners hold only the cases under way."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [SMITHERS, *arguments], cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def size():
    for cases in (1000, 10_000, LARGE):
        with tempfile.TemporaryDirectory() as scratch, serving() as provider:
            folder, env = make_project(scratch, cases), environment(provider)
            print(f"{cases:,} cases:", peak(folder, env, "eval", "-j", "32"))
            assert provider.counts().answered == 3 * cases
            if cases == LARGE:
                browse(folder, env)


def browse(folder, env):
    with terminal(folder, env, "tui", "-j", 32) as screen:
        screen.until("PASS 100%")
        print(f"TUI, opening the stored run: {screen.after(chr(13), 'case20 '):.2f} s")
        print(f"TUI, from R to the first result: {screen.after('R', r'#2.* [1-9][0-9]*/100,000'):.2f} s")
        presses = []
        for number in range(1, 201):
            screen.drain(0.05)
            presses.append(screen.after("j", f"▌[A-Z]+ +case{number} "))
        p95 = statistics.quantiles(presses, n=20)[-1]
        print(f"TUI, a key while it runs: median {statistics.median(presses) * 1000:.0f} ms, p95 {p95 * 1000:.0f} ms")


def output():
    with tempfile.TemporaryDirectory() as scratch:
        folder, words = Path(scratch), 5_000_000 // 24
        (folder / "big.py").write_text(BIG)
        (folder / "many.jsonl").write_text('{"input": {"words": 2083}}\n' * 20_000)
        print("20,000 cases with 50 KB outputs:", peak(folder, None, "eval", "big.py", "-c", "many.jsonl", "-j", "8"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "big.py").write_text(BIG)
        expected = {"outputContains": {"write": {"text": "lorem ipsum " * words + "dog " + "dolor sit a " * words}}}
        cases = [
            {"id": "small", "input": {"words": 1}},
            {"id": "huge", "input": {"words": words}, "expected": expected},
        ]
        (folder / "one.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
        with terminal(folder, None, "tui", "big.py", "-c", "one.jsonl") as screen:
            screen.until("exit 1")
            screen.after("k", "1 assertion passed"), screen.drain(0.5)
            print(f"TUI, the diff of a 5 MB output: {screen.after('j', 'dog') * 1000:.0f} ms")
            screen.after("]", "Arguments"), screen.drain(0.5)
            print(f"TUI, its Output tab: {screen.after(']', 'lorem ipsum') * 1000:.0f} ms")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("auto", "size", "output"):
        {"auto": auto, "size": size, "output": output}[part]()

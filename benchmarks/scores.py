"""Measures the figures of docs/scorers.md: `python benchmarks/scores.py [--rows N]`. It calls no model."""

import argparse
import asyncio
import json
import os
import platform
import random
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from smithers_tui.engine.runner.nursery import Nursery
from smithers_tui.engine.store.database import Store
from smithers_tui.tui.app import SmithersApp
from smithers_tui.tui.launch import Launch

SMITHERS = [sys.executable, "-m", "smithers_tui"]
EVAL = ["eval", "flow.py", "--cases", "cases.jsonl", "--format", "json"]
REPEATS = 5
MONTH_MS = 30 * 86_400_000
WORKFLOW = """
import asyncio, os, time
from smithers_tui import task, workflow
from smithers_tui.scorers import scorer

async def blocks(given):
    time.sleep(600)

def spins(given):
    while True:
        pass

KINDS = dict(
    quick=lambda given: 1, hangs=lambda given: time.sleep(600),
    blocks=blocks, spins=spins, crashes=lambda given: os._exit(1)
)
KIND = os.environ["KIND"]

@task(scorers={KIND: scorer(id=KIND)(KINDS[KIND])} if KIND in KINDS else None)
async def work(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "done"

@workflow
async def main(seconds: float):
    await work(seconds)
"""


def timed(arguments, kind="none", repeats=REPEATS):
    """The median wall and processor seconds of a command, and its last output."""
    walls, cpus = [], []
    for _ in range(repeats):
        began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run([*SMITHERS, *arguments], env=os.environ | {"KIND": kind}, check=True, capture_output=True)
        walls.append(time.perf_counter() - began)
        cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used)
    return statistics.median(walls), statistics.median(cpus), done.stdout


def fill(rows):
    """Four scorers on two tasks over 30 days. No two scores are equal, which is the worst case for the median."""
    pick, start, text = random.Random(0), time.time_ns() // 10**6 - MONTH_MS, json.dumps("lorem ipsum " * 10)
    columns = "run_id, node_id, scorer_id, scorer_name, score, scored_at_ms, reason, input_json, output_json"
    insert = f"insert into _smithers_scorers ({columns}, source, workflow) values ({'?, ' * 9}'live', 'flow.py')"

    def row(n):
        scorer, node = f"scorer-{n % 4}", ("decide", "draft")[n // 4 % 2]
        return f"run-{n // 8:08}", node, scorer, scorer, pick.random(), start + n * MONTH_MS // rows, text, text, text

    with Store(Path.cwd()) as store, store.writing():
        store.execute_many(insert, map(row, range(rows)))


def aggregates(rows):
    for flags in (["--aggregate"], ["--by", "node,workflow,day"]):
        wall, cpu, out = timed(["scores", *flags, "--format", "json"])
        assert sum(found["count"] for found in json.loads(out)["scores"]) == rows
        print(f"scores {' '.join(flags)}, {rows:,} rows: {wall:.2f} s ({cpu:.2f} s of processor time)")


async def screen():
    """How late the app's event loop is for a 5 ms timer, from when the screen is up until its scores are read."""
    with Nursery() as nursery:
        app = SmithersApp(Launch.checked({}), nursery)
        async with app.run_test(size=(120, 36)) as pilot:
            await pilot.pause()
            began = time.perf_counter()
            page, pauses = await app.show("scores"), []
            shown = time.perf_counter() - began
            while page.found is None:
                before = time.perf_counter()
                await asyncio.sleep(0.005)
                pauses.append(time.perf_counter() - before - 0.005)
            took = time.perf_counter() - began
    usual, worst = statistics.median(pauses) * 1000, max(pauses) * 1000
    print(f"Scores screen: up in {shown:.2f} s, full in {took:.2f} s; late by {usual:.1f} ms, at most {worst:.0f}")


def write_cases(count, seconds):
    Path("cases.jsonl").write_text(f'{{"input": {{"seconds": {seconds}}}}}\n' * count)


def isolation():
    write_cases(200, 0.01)
    for kind in ("none", "quick", "hangs", "blocks", "spins", "crashes"):
        durations, exits = [], []
        for _ in range(3):
            report = Path(".smithers/evals/cases.json")
            report.unlink(missing_ok=True)
            quiet = subprocess.DEVNULL
            process = subprocess.Popen([*SMITHERS, *EVAL], env=os.environ | {"KIND": kind}, stdout=quiet, stderr=quiet)
            while not report.exists():
                assert process.poll() is None or report.exists()
                time.sleep(0.02)
            began = time.perf_counter()
            process.send_signal(signal.SIGINT)
            process.wait()
            exits.append(time.perf_counter() - began)
            written = json.loads(report.read_text())
            assert written["summary"]["passed"] == 200
            durations.append(written["durationMs"] / 1000)
        print(f"200 cases, scorer {kind}: {statistics.median(durations):.2f} s; Ctrl-C takes {max(exits):.2f} s")


def overhead():
    write_cases(1, 0)
    for kind in ("none", "quick"):
        print(f"One-case eval, scorer {kind}: {timed(EVAL, kind)[0]:.2f} s")
    write_cases(5000, 0)
    timed([*EVAL, "-j", "32"], repeats=1)
    wall, _, out = timed(["score", "flow.py", "--again", "--format", "json"], "quick", repeats=3)
    print(f"smithers score: {json.loads(out)['scoring']['scored'] / wall:,.0f} scores a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")

    def large_store():
        fill(rows)
        aggregates(rows)
        asyncio.run(screen())

    for part in (large_store, isolation, overhead):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("smithers.toml").touch()
            Path("flow.py").write_text(WORKFLOW)
            part()


if __name__ == "__main__":
    main()

"""Kills a parallel, looping workflow at random points, and checks what its resumes make of it."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

FLOW = """
import asyncio, os
from smithers_tui import current_task, task, workflow

@task
async def work(lane: int, step: int, value: int) -> int:
    this = current_task()
    with open(f"{this.run_id}.log", "a") as log:
        log.write(f"{lane} {step} {this.idempotency_key} {os.getpid()}\\n")
    await asyncio.sleep(0.002 * ((lane + step) % 3))
    return (value * 31 + lane + step) % 10007

@workflow
async def flow(steps: int):
    async def lane(number):
        value = 1
        for step in range(steps):
            value = await work(number, step, value)
        return value
    return await asyncio.gather(*map(lane, range(3)))
"""
STEPS = 12


def up(folder, *arguments):
    command = [sys.executable, "-m", "smithers_tui", "up", *arguments, "--format", "json"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def start(folder, run_id):
    return up(folder, "flow.py", "--run-id", run_id, "--input", json.dumps({"steps": STEPS}))


def starts(folder, run_id):
    log = folder / f"{run_id}.log"
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def query(folder, sql, *parameters):
    with closing(sqlite3.connect(folder / ".smithers/store/smithers.db")) as store:
        return store.execute(sql, parameters).fetchall()


def finished(folder, run_id):
    sql = (
        "select args_json, result_json from attempts join runs on key = run_key where run_id = ? and state = 'finished'"
    )
    return [
        (str(json.loads(a)["lane"]), str(json.loads(a)["step"]), result) for a, result in query(folder, sql, run_id)
    ]


def outputs(process):
    output = json.loads(process.communicate()[0])["run"]["output"]
    return output["output"], sorted(row["value"] for row in output["work"])


def is_gone(pid):
    """In a container with no init, an orphan that has died stays listed as a zombie."""
    try:
        os.kill(int(pid), 0)
        return sys.platform == "linux" and Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (ProcessLookupError, FileNotFoundError):
        return True


def crash_and_resume(folder, kills, seed):
    """Each kill is of the command or of its runner. Returns how many runs it took to place them all mid-run."""
    (folder / "flow.py").write_text(FLOW)
    undisturbed, rng, runs = outputs(start(folder, "calm")), random.Random(seed), 0
    while kills:
        runs += 1
        run_id, kept = f"run{runs}", []
        process, seen = start(folder, run_id), 0
        while kills and len(kept) < 3 * STEPS - 12:
            target = seen + rng.randint(1, 9)
            while len(lines := starts(folder, run_id)) < target and process.poll() is None:
                time.sleep(0.0005)
            time.sleep(rng.random() * 0.002)
            runner = int(lines[-1][3])
            with suppress(ProcessLookupError):
                if process.poll() is None:
                    os.kill(rng.choice([process.pid, runner]), signal.SIGKILL)
            process.communicate()
            while not is_gone(runner):
                time.sleep(0.005)
            kept, seen = check(folder, run_id, kept, seen), len(starts(folder, run_id))
            kills -= len(kept) < 3 * STEPS
            process = up(folder, "--resume", "--run-id", run_id)
        assert outputs(process) == undisturbed
        assert len(check(folder, run_id, kept, seen)) == 3 * STEPS
        keys = {(lane, step, key) for lane, step, key, _ in starts(folder, run_id)}
        assert len(keys) == 3 * STEPS, "a task's idempotency key changed"
    return runs


def check(folder, run_id, kept, seen):
    now, started = finished(folder, run_id), {(lane, step) for lane, step, *_ in starts(folder, run_id)[seen:]}
    assert query(folder, "pragma integrity_check") == [("ok",)]
    assert set(kept) <= set(now), "a result was lost"
    assert len({task[:2] for task in now}) == len(now), "a task finished twice"
    assert started.isdisjoint(task[:2] for task in kept), "a finished task ran again"
    return now

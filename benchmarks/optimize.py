"""What `smithers optimize` gains for its calls, beside the gepa library, and how often it takes noise for a gain.

    python benchmarks/optimize.py BANKING77_FOLDER [one-task] [three-tasks] [noise] [--seeds N] [--first-seed N]

All of it is simulated; see optimize_simulation.py. The command is run as a user would run it, over HTTP.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, stdev

import optimize_library as library
from optimize_simulation import Banking, Server

PARTS = ("one-task", "three-tasks", "noise")


def smithers(folder, *arguments, **environment):
    command = [sys.executable, "-m", "smithers_tui", *map(str, arguments), "--format", "json"]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    document = json.loads(done.stdout or sys.exit(done.stderr))
    assert "code" not in document, document
    return next(iter(document.values()))


def optimize(server, problem, seed, calls, model="task"):
    """The artifact, or the result that was not kept. The server's own count must agree with it."""
    server.calls.clear()
    with tempfile.TemporaryDirectory() as folder:
        problem.write(Path(folder))
        flags = ("-c", "train.jsonl", "-m", "reflect", "--max-calls", calls, "--seed", seed, "-j", 4)
        model_at = {"SMITHERS_MODEL": f"openai/{model}", "SMITHERS_BASE_URL": server.url}
        result = smithers(folder, "optimize", "flow.py", *flags, **model_at)
    assert result["spend"]["workflow"]["calls"] == server.calls[model] <= calls, (result["spend"], server.calls)
    return result


def report(name, scores, note=""):
    error = stdev(scores) / len(scores) ** 0.5 if len(scores) > 1 else 0
    print(f"  {name:<52} {fmean(scores):.3f} ± {error:.3f}  {note}", flush=True)


def compare(server, seeds, tasks, intents):
    problems = {seed: server.banking.problem(seed, tasks, intents) for seed in seeds}
    print(f"{len(tasks)} task(s), seeds {seeds[0]} to {seeds[-1]}: test accuracy, mean ± standard error")
    report("seed prompt", [problem.accuracy({}) for problem in problems.values()])
    for validation, minibatch in ((100, 3), (40, 10)):
        for calls in (1200 * len(tasks), 2400 * len(tasks)):
            scores = [
                library.as_it_comes(server.banking, p, s, calls, validation, minibatch) for s, p in problems.items()
            ]
            report(f"gepa, validation {validation}, minibatch {minibatch}, {calls} calls", scores)
    for calls in (600 * len(tasks), 1200 * len(tasks)):
        scores = [library.with_plugs(server.banking, problem, seed, calls) for seed, problem in problems.items()]
        report(f"gepa's loop with a sampler of failures, {calls} calls", scores)
    for calls in (600 * len(tasks), 1200 * len(tasks)):
        began, scores, results = time.monotonic(), [], []
        for seed, problem in problems.items():
            results.append(result := optimize(server, problem, seed, calls))
            patches = {node: patch["prompt"] for node, patch in result["promptPatches"].items()}
            scores.append(problem.accuracy(patches if result["outcome"] == "kept" else {}))
        proposals = fmean(result["spend"]["optimizer"]["calls"] for result in results)
        pace = f"{proposals:.0f} optimizer calls and {(time.monotonic() - began) / len(seeds):.0f} s a seed"
        report(f"smithers optimize, {calls} calls", scores, f"{verdicts(results)}; {pace}")


def verdicts(results):
    kept = sum(result["outcome"] == "kept" for result in results)
    return f"{kept} of {len(results)} kept, {sum(result['confirmed'] for result in results)} confirmed"


def noise(server, seeds):
    """Two intents, so that half of the answers are right and as many cases as possible flip."""
    results = []
    for seed in seeds:
        server.coin.seed(seed)
        results.append(optimize(server, server.banking.problem(seed, intents=2, cases=100), seed, 300, "coin"))
    verified = sum(result["optimized"] is not None for result in results)
    print(f"a model that answers at random, 100 cases, 300 calls: {verified} reached the gate; {verdicts(results)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, help="10, and 40 for noise")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    server = Server(Banking(given.data))
    for part in given.parts or PARTS:
        seeds = range(given.first_seed, given.first_seed + (given.seeds or (40 if part == "noise" else 10)))
        if part == "noise":
            noise(server, seeds)
        else:
            compare(server, seeds, *{"one-task": (["classify"], 10), "three-tasks": (["one", "two", "three"], 5)}[part])


if __name__ == "__main__":
    main()

"""Times every command, and the Python API where there is one, on a small and a large input. Prints a Markdown table.

    python benchmarks/features.py [--cases N] [PART...]

Each figure is one whole process, from start to exit. Memory is that of all its processes together, sampled ten
times a second, so it says little of a command that is quicker than that.
Models are simulated on loopback and answer at once. All but one of the 10,000 real runs are copies of that one.
"""

import argparse
import json
import logging
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import optimize_support as simulated
from peers.measure import measure
from peers.provider import serving
from provider import Provider
from workload import FLOW, SMITHERS, case, environment, make_project

HEADER = """
from pathlib import Path
from pydantic import BaseModel
from smithers_tui import *
from smithers_tui.scorers import *
from smithers_tui.tools import *
"""
EXPORTS = "--junit out.xml --markdown out.md --html out.html"
JUDGED = {"id": "judged", "input": {"word": "w"}, "judge": {"instructions": "It repeats the word."}}
STEPS = """
@task
async def step(number: int, words: int) -> dict:
    return {"number": number, "text": "lorem ipsum " * words + Path("word").read_text() + " dolor sit a" * words}

@workflow
async def steps(tasks: int = 1, words: int = 1):
    for number in range(tasks):
        await step(number, words)
    await approval("go", title="Go on?")
    await wait_for_event("paid")
"""
TOOLS = """
@task
async def work(tool: str):
    for _ in range(20 if tool == "bash" else 1):
        await {"read": read, "grep": grep, "edit": edit, "bash": bash}[tool](*ARGUMENTS[tool])

ARGUMENTS = {"read": ["p0/m0.py"], "grep": [r"def name_7\\b"], "edit": ["p0/m0.py", "name_7(", "x("], "bash": ["true"]}

@workflow
async def flow(tool: str):
    await work(tool)
"""


class Bench:
    """One project. `rows` gets each command's measurement, by its name."""

    def __init__(self, folder, provider):
        self.folder, self.env, self.rows = folder, environment(provider), {}

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def time(self, name, command, code=0):
        """`code` is the exit code to expect, or several, as in "0|1"."""
        checked = [
            "sh",
            "-c",
            f'"$@"; code=$?; case $code in {code}) ;; *) exit $((code + 100)) ;; esac',
            "sh",
            *command,
        ]
        found = measure(checked, self.folder, self.env)
        print(f"{name or command[1]}: {found.seconds:.2f} s, {found.megabytes:.0f} MB", file=sys.stderr)
        if name:
            self.rows[name] = found

    def cli(self, name, arguments, code=0):
        self.time(name and f"`{name}`", [SMITHERS, *shlex.split(arguments)], code)

    def api(self, call):
        program = f"import asyncio\nfrom smithers_tui import *\nfrom smithers_tui.scorers import *\nfound = {call}\n"
        program += "asyncio.iscoroutine(found) and asyncio.run(found)"
        self.time(f"Python `{call.partition('(')[0]}`", [sys.executable, "-c", program])

    def sql(self, query, *parameters):
        with closing(sqlite3.connect(self.folder / ".smithers/store/smithers.db")) as store, store:
            return store.execute(query, parameters).fetchall()


def suite(bench, cases):
    """cases, of 3 calls each"""
    make_project(bench.folder, cases)
    judge = """@workflow(judge=FunctionAgent(lambda prompt: '{"score": 1, "reason": "It does."}'))"""
    flow = HEADER + FLOW.replace("@workflow", judge)
    bench.write("chain.py", flow)
    lines = [case(number, expected="other" * (number % 10 == 0)) for number in range(cases - 1)]
    bench.write("evals/chain.jsonl", "".join([*lines, json.dumps(JUDGED)]))
    bench.write("smithers.toml", "[defaults]\nconcurrency = 32\n")
    bench.cli("eval --dry-run", "eval --dry-run")
    bench.cli("eval", "eval --report main.json --run-label main", 1)
    bench.api("run_suite()")
    bench.cli("eval --baseline, with all exports", f"eval --baseline main.json {EXPORTS}")
    bench.cli("compare, stored runs", "compare 1 2")
    bench.cli("compare, reports", "compare main.json .smithers/evals/chain.json")
    bench.cli("compare, reports, with all exports", f"compare main.json .smithers/evals/chain.json {EXPORTS}")
    for index in (1, 2):
        bench.cli("", f"eval --shard {index}/2 --report {index}.json", "0|1")
    bench.cli("merge", "merge 1.json 2.json --report all.json", 1)
    bench.cli("merge, with all exports", f"merge 1.json 2.json --report all.json {EXPORTS}", 1)
    bench.time(
        "`pytest --smithers --tb=no`", [sys.executable, "-m", "pytest", "--smithers", "-q", "--tb=no", "evals"], 1
    )
    bench.cli("baseline", "baseline main")
    bench.cli("mark", "mark eval-chain-main-judged right")
    bench.cli("accept", "accept case0 --yes")
    bench.cli("prune", "prune --keep 1")
    scored = 'agent=agent, scorers={"speed": latency_scorer(target_ms=1, max_ms=99)} if name == "third" else {},'
    bench.write("chain.py", flow.replace("agent=agent,", scored))
    bench.cli("score", f"score chain.py --limit {cases}")
    bench.api(f"score_runs('chain.py', limit={cases})")
    bench.cli("scores", "scores")
    bench.cli("scores --aggregate", "scores --aggregate")
    bench.api("aggregate_scores()")
    bench.cli("init", "init")


def output(bench, size):
    """bytes of output"""
    bench.write("steps.py", HEADER + STEPS)
    given, words = {"words": size // 24}, size // 24
    expected = {"outputContains": {"step": {"text": "lorem ipsum " * words + "cat" + " dolor sit a" * words}}}
    script = {"approvals": {"go": True}, "events": {"paid": 1}}
    bench.write("evals/steps.jsonl", json.dumps({"id": "big", "input": given, "expected": expected, **script}))
    bench.write("word", "cat")
    bench.cli("", "eval --report main.json")
    bench.write("word", "dog")
    bench.cli("eval --baseline, with all exports", f"eval --baseline main.json {EXPORTS}", 1)
    bench.cli("compare, reports, with all exports", f"compare main.json .smithers/evals/steps.json {EXPORTS}")
    bench.cli("accept", "accept big --yes")
    bench.cli("up", f"up steps.py --run-id r --input '{json.dumps(given)}'", 3)
    bench.cli("inspect", "inspect r")


def tasks(bench, count):
    """tasks in a run"""
    bench.write("steps.py", HEADER + STEPS)
    bench.write("word", "cat")
    bench.cli("up", f"up steps.py --run-id r --input '{json.dumps({'tasks': count})}'", 3)
    bench.cli("up --resume", "up --resume --run-id r", 3)
    bench.cli("approve", "approve r", 3)
    bench.cli("signal", "signal r paid")
    bench.cli("inspect", "inspect r")
    bench.cli("capture", "capture r --cases evals/steps.jsonl")
    bench.cli("eval, of that case", "eval")
    bench.api(f"run('steps.py', {{'tasks': {count}}}, run_id='p')")
    for call in ("resume('p')", "approve('p')", "signal('p', 'paid')"):
        bench.api(call)


def runs(bench, count):
    """real runs, all waiting"""
    bench.write("steps.py", HEADER + STEPS)
    bench.cli("", """up steps.py --run-id r --input '{"tasks": 0}'""", 3)
    kept = "workflow_path, status, input_json, output_json, faults_json, usage_json, waits_json, started_at_ms"
    numbers = "with recursive n(i) as (select 1 union all select i + 1 from n where i + 1 < ?)"
    bench.sql(f"{numbers} insert into runs (uid, run_id, {kept}) select i, 'r' || i, {kept} from n, runs", count)
    bench.cli("ps", "ps")
    bench.cli("up --resume, with none due", "up --resume")
    bench.cli("deny", "deny r1", 1)
    bench.cli("cancel", "cancel r2", 2)
    bench.api("deny('r3')")
    bench.api("cancel('r4')")
    bench.cli("prune", "prune")


def tools(bench, files):
    """files of 5 KB in the project"""
    source = "".join(f"def name_{number}(value):\n    return value + {number}\n\n\n" for number in range(110))
    for number in range(files):
        bench.write(f"p{number // 50}/m{number}.py", source)
    bench.write(".gitignore", "".join(f"*.ext{number}\n" for number in range(100)))
    bench.write("flow.py", HEADER + TOOLS)
    named = {"read": "read", "grep": "grep", "edit": "edit, in a scratch copy", "bash": "20 bash calls, with --root"}
    bench.write("evals/tools.jsonl", "\n".join(json.dumps({"id": tool, "input": {"tool": tool}}) for tool in named))
    for tool, name in named.items():
        bench.cli(f"eval: {name}", f"eval flow.py --case {tool}" + " --root ." * (tool == "bash"))


def optimize(bench, cases):
    """cases to optimize for"""
    topics = ("billing", "login", "refunds", "other")
    bench.write("flow.py", HEADER + simulated.FLOW)
    bench.write("classify.md", simulated.PROMPT)
    bench.write("evals/topics.jsonl", "\n".join(json.dumps(simulated.case(n, topics[n % 4])) for n in range(cases)))
    with closing(Provider()) as models:
        models.answer = lambda request: (simulated.coach if request.model == "coach" else simulated.pupil)(request)
        bench.env = environment(models)
        bench.cli("optimize", "optimize flow.py --model coach -j 8 --artifact better.json")
        bench.api("optimize('flow.py', model='coach', concurrency=8)")
    bench.cli("apply", "apply better.json --yes")


def cluster(bench, cases):
    """cases, of 3 calls each"""
    from distributed import LocalCluster

    make_project(bench.folder, cases)
    subprocess.run("git init -q && git add .", shell=True, cwd=bench.folder, check=True)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, env=bench.env, silence_logs=logging.CRITICAL, **loopback) as dask:
        bench.cli("eval --scheduler, less the cluster's memory", f"eval -j 32 --scheduler {dask.scheduler_address}")
    bench.cli("eval", "eval -j 32")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=10_000, help="the size of the large suite")
    parser.add_argument("parts", nargs="*", help="suite, output, tasks, runs, tools, optimize or cluster")
    asked = parser.parse_args()
    sizes = {suite: (10, asked.cases), output: (1000, 5_000_000), tasks: (10, 10_000), runs: (10, 10_000)}
    sizes |= {tools: (10, 10_000), optimize: (8, 400), cluster: (10, 1000)}
    print("| Input | Command | Small | Large | Large, peak memory |\n|---|---|--:|--:|--:|")
    with serving() as provider:
        for part, (few, many) in sizes.items():
            if part.__name__ in (asked.parts or [part.__name__]):
                small, large = (_measured(part, size, provider) for size in (few, many))
                for index, (name, found) in enumerate(large.items()):
                    what = "" if index else f"{few:,} or {many:,} {part.__doc__}"
                    memory = f"{found.megabytes:.0f} MB" if found.megabytes else ""
                    print(f"| {what} | {name} | {small[name].seconds:.2f} s | {found.seconds:.2f} s | {memory} |")


def _measured(part, size, provider):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), provider)
        (bench.folder / ".smithers").mkdir()
        part(bench, size)
        return bench.rows


if __name__ == "__main__":
    main()

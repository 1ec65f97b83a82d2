"""smithers-tui beside its peers, on one workload and one loopback provider. Prints a Markdown table.

    python benchmarks/peers.py --cache FOLDER

Each case is three chained model calls and one assertion. A run counts only if every case passes and the provider
answered exactly three requests for each. Peers are installed under the cache folder on first use; promptfoo needs
Node.js 22.22 or later on PATH. A star marks a run during which the host of a virtual machine took over 2% of its time.
"""

import argparse
import os
import platform
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from peers.measure import Measured, measure
from peers.provider import Provider, serving
from peers.tools import MODEL, TOOLS, Job

CALLS = 3
MAX_RUNS = 15
MAX_STOLEN = 0.02


class Column(NamedTuple):
    cases: int
    at_once: int
    latency: float = 0

    @property
    def title(self) -> str:
        if self.cases == 1:
            return "1 case"
        ideal = -(-self.cases // self.at_once) * CALLS * self.latency
        provider = f"{self.latency * 1000:.0f} ms provider (ideal {ideal:.1f} s)" if ideal else "instant provider"
        return f"{self.cases:,} cases, {self.at_once} at once, {provider}"


COLUMNS = {"one": Column(1, 1), "many": Column(1000, 32), "slow": Column(500, 64, 0.2)}


def run_once(name: str, column: Column, provider: Provider, cache: Path, homes: Path) -> Measured:
    """The tool gets none of our environment, so it has no key or address but the provider's."""
    (home := homes / name).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        command, variables = TOOLS[name].prepare(Job(cache, Path(folder), provider.url, column.cases, column.at_once))
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "BENCH_MODEL": MODEL,
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": "sk-benchmark-0000",
        }
        provider.counts()
        measured = measure(list(map(str, command)), Path(folder), environment | variables)
    if (answered := provider.counts().answered) != column.cases * CALLS:
        raise RuntimeError(f"{name} made {answered} requests, not {column.cases * CALLS}")
    return measured


def cells(tools: list[str], column: Column, cache: Path, homes: Path, seconds: float) -> list[str]:
    """The tools take turns, so that each meets the same machine. One stops when its runs have taken `seconds`."""
    runs: dict[str, list[Measured]] = {tool: [] for tool in tools}
    with serving(column.latency) as provider:
        for _ in range(MAX_RUNS):
            for tool in (tool for tool in tools if sum(run.seconds for run in runs[tool]) < seconds):
                runs[tool].append(run_once(tool, column, provider, cache, homes))
    print(column.title, file=sys.stderr)
    return [cell(tool, runs[tool], column) for tool in tools]


def cell(name: str, runs: list[Measured], column: Column) -> str:
    """The median of the undisturbed runs; if there are none, of all, with a star."""
    times = (f"{run.seconds:.2f}{'*' * (run.stolen > MAX_STOLEN)}" for run in runs)
    print(f"  {name}: {' '.join(times)}", file=sys.stderr)
    calm = [run for run in runs if run.stolen <= MAX_STOLEN]
    seconds, megabytes, _ = (statistics.median(values) for values in zip(*(calm or runs), strict=True))
    memory = f", {megabytes:.0f} MB" if column.cases > 1 else ""
    return f"{seconds:.{2 if seconds < 10 else 1}f} s{'' if calm else '*'}{memory}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="where the peers are installed")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--max-cases", type=int, default=sys.maxsize, help="for a quick check that everything runs")
    parser.add_argument("--seconds", type=float, default=30, help="how long to repeat each tool on each column")
    given = parser.parse_args()
    columns = [COLUMNS[name]._replace(cases=min(COLUMNS[name].cases, given.max_cases)) for name in given.columns]
    tools, cache = given.tools, given.cache.resolve()
    titles = [TOOLS[name].title.format(TOOLS[name].install(cache)) for name in tools]
    with tempfile.TemporaryDirectory() as homes:
        # Untimed: it compiles bytecode, and sets up whatever a tool keeps in its home folder.
        with serving() as provider:
            for tool in tools:
                run_once(tool, COLUMNS["one"], provider, cache, Path(homes))
        found = [cells(tools, column, cache, Path(homes), given.seconds) for column in columns]
    head = ["", *(column.title for column in columns)]
    for row in (head, ["---"] * len(head), *zip(titles, *found, strict=True)):
        print(f"| {' | '.join(row)} |")
    print(f"\n{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}.")


if __name__ == "__main__":
    main()

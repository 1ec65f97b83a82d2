"""smithers-tui beside its peers, on one workload and one loopback provider. Prints a Markdown table.

    python benchmarks/peers.py --cache FOLDER

Each case is three chained model calls and one assertion. A run counts only if every case passes and the provider
answered exactly three requests for each. Peers are installed under the cache folder on first use; promptfoo needs
Node.js 22.22 or later on PATH.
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
from peers.tools import MODEL, TOOLS, Job, Tool

CALLS = 3
MAX_RUNS = 5
REPEAT_SECONDS = 15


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


def run_once(tool: Tool, column: Column, provider: Provider, cache: Path, home: str) -> Measured:
    """The tool gets none of our environment, so it has no key or address but the provider's."""
    with tempfile.TemporaryDirectory() as folder:
        command, variables = tool.prepare(Job(cache, Path(folder), provider.url, column.cases, column.at_once))
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "BENCH_MODEL": MODEL,
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": "sk-benchmark-0000",
        }
        provider.counts()
        measured = measure(list(map(str, command)), Path(folder), environment | variables)
    if (answered := provider.counts().answered) != column.cases * CALLS:
        raise RuntimeError(f"it made {answered} requests, not {column.cases * CALLS}")
    return measured


def cell(tool: Tool, column: Column, cache: Path, home: str) -> str:
    """The median of up to `MAX_RUNS`: no more are begun once they have taken `REPEAT_SECONDS`."""
    runs: list[Measured] = []
    with serving(column.latency) as provider:
        while len(runs) < MAX_RUNS and sum(run.seconds for run in runs) < REPEAT_SECONDS:
            runs.append(run_once(tool, column, provider, cache, home))
    seconds, megabytes = (statistics.median(values) for values in zip(*runs, strict=True))
    memory = f", {megabytes:.0f} MB" if column.cases > 1 else ""
    print(f"  {column.title}: {' '.join(f'{run.seconds:.2f}' for run in runs)} s{memory}", file=sys.stderr)
    return f"{seconds:.{2 if seconds < 10 else 1}f} s{memory}"


def row(tool: Tool, columns: list[Column], cache: Path) -> list[str]:
    title = tool.title.format(tool.install(cache))
    print(title, file=sys.stderr)
    with tempfile.TemporaryDirectory() as home:
        try:
            # Untimed: it compiles bytecode, and sets up whatever the tool keeps in its home folder.
            with serving() as provider:
                run_once(tool, COLUMNS["one"], provider, cache, home)
            return [title, *(cell(tool, column, cache, home) for column in columns)]
        except RuntimeError as error:
            print(f"  Failed: {error}", file=sys.stderr)
            return [title, *["failed"] * len(columns)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="where the peers are installed")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--max-cases", type=int, default=sys.maxsize, help="for a quick check that everything runs")
    given = parser.parse_args()
    columns = [COLUMNS[name]._replace(cases=min(COLUMNS[name].cases, given.max_cases)) for name in given.columns]
    rows = [row(TOOLS[name], columns, given.cache.resolve()) for name in given.tools]
    for cells in (["", *(column.title for column in columns)], ["---"] * (len(columns) + 1), *rows):
        print(f"| {' | '.join(cells)} |")
    print(f"\n{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}.")
    return any("failed" in cells for cells in rows)


if __name__ == "__main__":
    sys.exit(main())

"""What the Python API shares: a suite's result, and the way that async callers drive a supervisor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from smithers_tui.engine.compare.gate import Gate
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store import results
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.results import CaseResult, Tally, Verdict

T = TypeVar("T")


@dataclass(frozen=True)
class SuiteResult:
    project: Project
    run: SuiteRun
    baseline: Gate | None = None

    @property
    def summary(self) -> Tally:
        return self.run.tally

    @property
    def passed(self) -> bool:
        return (self.baseline or self.run.tally).verdict == Verdict.PASS

    @property
    def report_path(self) -> Path | None:
        return self.project.root / self.run.report_path if self.run.report_path else None

    def results(self) -> Iterator[CaseResult]:
        """Each case in order, read from the store as it is needed."""
        with Store(self.project.root) as store:
            yield from results.case_results(store, self.run.id)


async def supervised(work: Callable[[Supervisor], T]) -> T:
    """Does the work in a thread. Cancelling stops it, and keeps what it has finished."""
    import asyncio

    supervisor = Supervisor()

    def run() -> T:
        with supervisor:
            return work(supervisor)

    running = asyncio.ensure_future(asyncio.to_thread(run))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        supervisor.stop.set()
        await asyncio.gather(running, return_exceptions=True)
        raise

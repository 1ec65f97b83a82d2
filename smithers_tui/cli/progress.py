"""A suite run's progress on stderr: a live bar in a terminal, and an occasional line elsewhere."""

import sys
import time
from collections import Counter
from typing import TYPE_CHECKING, Self

from smithers_tui.cli import output
from smithers_tui.engine.suite import events
from smithers_tui.engine.suite.results import Tally, Verdict
from smithers_tui.text.lines import line, literal
from smithers_tui.text.results import tally_spans

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 10


class ProgressBar:
    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._verdicts: Counter[str | None] = Counter()
        self._total = 0
        self._said_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()

    def __call__(self, batch: list[events.Event]) -> None:
        for event in batch:
            if isinstance(event, events.SuiteStarted):
                self._total, self._verdicts = event.run.tally.total, event.run.tally.by_verdict()
                self._begin(event.run.suite)
            elif isinstance(event, events.CaseFinished):
                self._verdicts[event.row.verdict] += 1
                self._update()
            elif isinstance(event, events.SuiteEnded):
                self._end()

    def _begin(self, suite: str) -> None:
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn(literal(suite), style="bold", markup=False),
                progress.BarColumn(bar_width=24),
                progress.MofNCompleteColumn(),
                progress.TextColumn("{task.description}", markup=False),
                progress.TimeElapsedColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task("", total=self._total)
            self._bar.start()
            self._update()

    def _update(self) -> None:
        tally = Tally(self._total, *(self._verdicts[verdict] for verdict in Verdict))
        if self._bar:
            self._bar.update(self._task, completed=tally.done, description=line(*tally_spans(tally)).plain)
        elif time.monotonic() - self._said_at > QUIET_SECONDS:
            self._said_at = time.monotonic()
            output.show([line(f"{tally.done}/{tally.total}  ", *tally_spans(tally))], err=True)

    def _end(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None

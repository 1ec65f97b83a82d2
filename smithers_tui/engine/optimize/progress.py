"""What an optimization tells those who listen: each time, all that there is to show."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple

from smithers_tui.engine.optimize.allowance import WORKFLOW
from smithers_tui.engine.optimize.pool import Candidate
from smithers_tui.engine.suite.results import Tally
from smithers_tui.engine.workflow.records import NO_SPEND, Spend


class Phase(StrEnum):
    BASELINE = "baseline"
    REFLECTING = "reflecting"
    TRYING = "trying"
    VERIFYING = "verifying"


class Progress(NamedTuple):
    """`tally` is of the cases that are being run now. `candidates` are copies."""

    phase: Phase = Phase.BASELINE
    tally: Tally = Tally()
    spending: Mapping[str, Spend] = {}
    candidates: tuple[Candidate, ...] = ()

    @property
    def calls(self) -> int:
        """The workflow's, which `--max-calls` limits."""
        return self.spending.get(WORKFLOW, NO_SPEND).calls


Watcher = Callable[[Progress], None]
"""Is called in the engine's thread."""

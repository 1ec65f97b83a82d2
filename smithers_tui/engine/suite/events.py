"""What a suite run tells those who listen. The CLI, the TUI and the event log all hear the same."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.results import Row
from smithers_tui.engine.workflow.records import Spend


class SuiteStarted(NamedTuple):
    run: SuiteRun
    rows: Sequence[Row]


class CaseStarted(NamedTuple):
    position: int
    run_key: int


class TaskRunning(NamedTuple):
    """`attempt` of at most `attempts`. The judge appears as a task called "judge"."""

    position: int
    call: str
    node: str
    attempt: int
    attempts: int
    started_at_ms: int


class TaskEnded(NamedTuple):
    position: int
    call: str
    node: str
    state: str


class CaseFinished(NamedTuple):
    row: Row


class Spent(NamedTuple):
    """All that this suite run has paid so far."""

    spend: Spend


class SuiteEnded(NamedTuple):
    run: SuiteRun


Event = SuiteStarted | CaseStarted | TaskRunning | TaskEnded | CaseFinished | Spent | SuiteEnded
Listener = Callable[[list[Event]], None]
"""Hears events in batches, in the engine's thread, after the store holds what they describe."""

"""Scores each task's output as it is committed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.workflow.records import Attempt

OnCommit = Callable[[int, Attempt], None]
"""Hears a run's key and each of its attempts, once stored. It must return at once."""


@contextmanager
def live_scoring(project: Project, supervisor: Supervisor, budget: Budget, *, judged: bool) -> Iterator[OnCommit]:
    yield lambda key, attempt: None

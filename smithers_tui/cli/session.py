"""The start of every command that runs workflows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from smithers_tui.cli import output

if TYPE_CHECKING:
    from smithers_tui.engine.runner.supervisor import Supervisor


@contextmanager
def supervising() -> Iterator[Supervisor]:
    """Enter this before importing the engine: the runners' imports then overlap with ours."""
    from smithers_tui.engine.runner.nursery import Nursery

    with Nursery() as nursery:
        from smithers_tui.engine.runner.supervisor import Supervisor

        supervisor = Supervisor(nursery)
        with output.stopping_on_signals(supervisor.stop.set), supervisor:
            yield supervisor

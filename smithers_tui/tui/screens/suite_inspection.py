"""What a suite's files show without running it: its size, its plan, or why it is invalid."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from smithers_tui.engine.errors import InvalidInput, SmithersError, Stopped
from smithers_tui.engine.project import SETTINGS_FILE
from smithers_tui.engine.runner.supervisor import BrokenWorkflow, Supervisor
from smithers_tui.engine.suite.case_file import load_cases
from smithers_tui.engine.suite.discovery import NoWorkflow, Suite
from smithers_tui.engine.suite.plan import make_plan
from smithers_tui.text.lines import Line
from smithers_tui.text.plans import note_lines, plan_lines
from smithers_tui.tui.workbench import Flags

if TYPE_CHECKING:
    from smithers_tui.tui.app import SmithersApp


def _stamps(paths: Iterable[Path]) -> dict[Path, int | None]:
    return {path: path.stat().st_mtime_ns if path.exists() else None for path in paths}


@dataclass
class Inspection:
    """It holds while the case file is as in `counted`, and the workflow's files as in `loaded`."""

    counted: dict[Path, int | None]
    loaded: dict[Path, int | None] | None = None
    cases: int | None = None
    plan: list[Line] = field(default_factory=list)
    notes: list[Line] = field(default_factory=list)
    error: SmithersError | None = None

    @property
    def invalid(self) -> SmithersError | None:
        return None if isinstance(self.error, NoWorkflow) else self.error

    @property
    def line(self) -> int | None:
        """Of the case file, if the error is there."""
        return self.error.line if isinstance(self.error, InvalidInput) else None


class Inspections(dict[str, Inspection]):
    """By suite. `changed` is called in the app's thread whenever one has learned something."""

    def __init__(self, app: "SmithersApp", changed: Callable[[], object]) -> None:
        self._app = app
        self._changed = changed

    def count(self, suite: Suite) -> None:
        stamp = _stamps([suite.cases])
        if suite.name not in self or self[suite.name].counted != stamp:
            self[suite.name] = found = Inspection(stamp)
            self._app.run_worker(partial(self._count, suite, found), thread=True, group="count")

    def _count(self, suite: Suite, found: Inspection) -> None:
        try:
            found.cases = len(load_cases(suite.cases, self._app.project.show(suite.cases)).entries)
        except SmithersError as error:
            found.error = error
        self._app.post(self._changed)

    def load(self, suite: Suite, flags: Flags) -> None:
        """Loads the suite's workflow, as a dry run does, to name its models."""
        found, project = self[suite.name], self._app.project
        files = [project.root / SETTINGS_FILE]

        def work(supervisor: Supervisor) -> None:
            plan = make_plan(project, flags, supervisor, dry_run=True)
            found.plan, found.notes = plan_lines(plan), note_lines(plan.info)
            files.extend(map(Path, (*plan.info.code, *plan.info.prompts)))

        def done(error: Exception | None) -> None:
            files.extend(map(Path, error.files if isinstance(error, BrokenWorkflow) else ()))
            found.loaded = None if isinstance(error, Stopped) else _stamps(files)
            found.error = error if isinstance(error, InvalidInput) else None
            self._changed()

        stale = found.loaded is None or found.loaded != _stamps(found.loaded)
        if stale and found.cases is not None and self._app.bench.aside(work, done):
            found.loaded = {}

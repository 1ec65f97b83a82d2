"""Each case of a suite as a pytest item. A real failure fails; an inconclusive case is an error."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from smithers_tui.engine.errors import SmithersError
from smithers_tui.engine.project import SETTINGS_FILE, Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.case_file import SUFFIXES, Entry, load_cases
from smithers_tui.engine.suite.discovery import Suite, find_suites
from smithers_tui.engine.suite.plan import make_plan
from smithers_tui.exports.api import evaluate_and_export
from smithers_tui.exports.of_run import run_sheet
from smithers_tui.exports.sheet import Standing
from smithers_tui.text.lines import block, line, plain_text

_SUITES = pytest.StashKey[dict[Project, list[Suite]]]()


class Told(NamedTuple):
    standing: Standing
    text: str


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() in SUFFIXES:
        return CaseFile.from_parent(parent, path=file_path)
    return None


def _explained(error: SmithersError) -> str:
    return plain_text(block(str(error)))


class CaseFile(pytest.File):
    """A file that is no suite of its project has no items."""

    @cached_property
    def project(self) -> Project:
        nearest = Project.find(self.path.parent)
        marked = (nearest.root / SETTINGS_FILE).is_file() or nearest.home.is_dir()
        return nearest if marked else Project.find(self.config.invocation_params.dir)

    def collect(self) -> Iterator[pytest.Item]:
        try:
            suites = [suite.name for suite in self._suites() if suite.cases == self.path.resolve()]
            entries = load_cases(self.path, self.project.show(self.path)).entries if suites else []
        except SmithersError as error:
            raise self.CollectError(_explained(error)) from None
        for suite in suites:
            run = SuiteRun(self.project, suite, len(entries))
            for entry in entries:
                name = entry.id if len(suites) == 1 else f"{entry.id}[{suite}]"
                yield CaseItem.from_parent(self, name=name, run=run, entry=entry)

    def _suites(self) -> list[Suite]:
        known, project = self.config.stash.setdefault(_SUITES, {}), self.project
        if project not in known:
            with Store(project.root, create=False) as store:
                known[project] = find_suites(project, project.settings(), store)
        return known[project]


class SuiteRun:
    """The selected cases run together when the first is due, at the suite's own concurrency and into one report."""

    def __init__(self, project: Project, suite: str, size: int) -> None:
        self._project = project
        self._suite = suite
        self._size = size
        self._told: dict[str, Told] = {}
        self._started = False

    def take(self, item: "CaseItem") -> Told:
        """A result is handed over once, so a plugin that reruns a test really reruns its case."""
        if item.entry.id not in self._told:
            # Under xdist a worker collects every item, but is given only some.
            alone = self._started or hasattr(item.config, "workerinput")
            items = [item] if alone else item.session.items
            self._started = True
            self._run([other.entry.id for other in items if isinstance(other, CaseItem) and other.run is self])
        return self._told.pop(item.entry.id)

    def _run(self, cases: list[str]) -> None:
        flags = {"suite": self._suite, "case": cases if len(cases) < self._size else ()}
        missing = f"The suite's settings in {SETTINGS_FILE} leave this case out."
        self._told |= dict.fromkeys(cases, Told(Standing.EXCUSED, missing))
        try:
            with Supervisor() as supervisor:
                result = evaluate_and_export(make_plan(self._project, flags, supervisor), supervisor)
        except SmithersError as error:
            self._told |= dict.fromkeys(cases, Told(Standing.INCONCLUSIVE, _explained(error)))
            return
        with Store(self._project.root) as store:
            for item in run_sheet(store, result.run, result.baseline).items():
                said = line(f"{item.word[0].lower()}: " * (item.standing == Standing.EXCUSED), item.why)
                lines = item.lines if item.standing in (Standing.FAILED, Standing.INCONCLUSIVE) else []
                self._told[item.name] = Told(item.standing, plain_text([said, *lines]))


class CaseItem(pytest.Item):
    def __init__(self, *, run: SuiteRun, entry: Entry, **node: Any) -> None:
        super().__init__(**node)
        self.run = run
        self.entry = entry
        self.add_marker("smithers")
        self.extra_keyword_matches.update(entry.tags)

    def setup(self) -> None:
        """pytest calls what goes wrong here an error, and keeps it apart from failures."""
        self._told = self.run.take(self)
        if self._told.standing == Standing.INCONCLUSIVE:
            pytest.fail(self._told.text, pytrace=False)

    def runtest(self) -> None:
        if self._told.standing == Standing.EXCUSED:
            pytest.skip(self._told.text)
        if self._told.standing == Standing.FAILED:
            pytest.fail(self._told.text, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.entry.line - 1, f"{self.name} ({self.path.name}:{self.entry.line})"

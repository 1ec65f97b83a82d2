"""Finds a project's suites, and the workflow and options of each."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.project import Project, Settings, workflow_id
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.store import suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.case_file import SUFFIXES
from smithers_tui.engine.suite.options import PATHS, Options, check_options
from smithers_tui.engine.suite.slugs import slug


class NoWorkflow(InvalidInput):
    """Nothing says which workflow a suite tests, so the user must."""


class Suite(NamedTuple):
    name: str
    cases: Path


def find_suites(project: Project, settings: Settings, store: Store) -> list[Suite]:
    """Those in `smithers.toml`, those that were run before, and the case files under `evals/`."""
    known = {name: flags["cases"].resolve() for name, flags in settings.suites.items() if "cases" in flags}
    for run in suite_runs.latest_runs(store):
        if (path := (project.root / run.cases_path).resolve()).is_file():
            known.setdefault(run.suite, path)
    folder = project.root / "evals"
    for found in sorted(folder.rglob("*"), key=lambda path: (len(path.parts), path)):
        hidden = any(part.startswith(".") for part in found.relative_to(folder).parts)
        if not hidden and _holds_cases(found) and (path := found.resolve()) not in known.values():
            names = (
                slug(text, 32) for text in (found.stem, str(found.relative_to(folder).with_suffix("")), found.name)
            )
            if name := next((name for name in names if name and name not in known), None):
                known[name] = path
    return sorted(Suite(*item) for item in known.items())


def _holds_cases(path: Path) -> bool:
    """A `.json` file beside the suites may as well be a report, a schema or data."""
    if path.suffix.lower() not in SUFFIXES or path.name.endswith(".schema.json") or not path.is_file():
        return False
    if path.suffix.lower() != ".json":
        return True
    with path.open("rb") as file:
        start = file.read(4096)
    return b'"suiteId"' not in start and any(key in start for key in (b'"cases"', b'"input"', b'"expected"'))


def suite_options(project: Project, settings: Settings, store: Store, given: Mapping[str, Any]) -> Options:
    """Flags over the suite's table in `smithers.toml`, over `[defaults]`. Suite and cases are always settled."""
    flags = check_options(given).model_dump(exclude_unset=True)
    flags = {
        key: Path(value).absolute() if key in PATHS else value for key, value in flags.items() if value is not None
    }
    name, cases = _identify(project, settings, store, flags)
    return check_options(settings.defaults | settings.suites.get(name, {}) | flags | {"suite": name, "cases": cases})


def _identify(project: Project, settings: Settings, store: Store, flags: dict[str, Any]) -> tuple[str, Path]:
    name = slug(flags.get("suite", ""), 32)
    if "cases" in flags:
        cases: Path = flags["cases"].resolve()
        listed = (
            key for key, table in settings.suites.items() if "cases" in table and table["cases"].resolve() == cases
        )
        if "suite" not in flags:
            name = next(listed, slug(flags["cases"].stem, 32))
        if not name:
            raise InvalidInput("A suite's name needs at least one letter or digit. Give one with --suite.")
        return name, cases
    suites = dict(find_suites(project, settings, store))
    if not name and len(suites) == 1:
        return suites.popitem()
    if name not in suites:
        missing = f'There is no suite "{name}".{did_you_mean(name, suites)}' if name else "Which cases?"
        choice = f", or --suite with one of: {', '.join(suites)}" if suites else ""
        raise InvalidInput(f"{missing} Pass --cases FILE{choice}.")
    return name, suites[name]


def workflow_of(project: Project, store: Store, options: Options) -> str:
    """As given; else the one of the suite's last run; else the one of the same name, or the only one."""
    if options.workflow:
        return options.workflow
    for last in suite_runs.history(store, options.suite or "", limit=1):
        if (project.root / re.sub(r":\w+$", "", last.workflow_path)).is_file():
            return str(project.root / last.workflow_path)
    workflows = project.workflows()
    named = [path for path in workflows if slug(workflow_id(path), 32) == options.suite]
    if named or len(workflows) == 1:
        return str((named or workflows)[0])
    found = f"Pick one of: {', '.join(map(project.show, workflows))}." if workflows else "`smithers init` makes one."
    raise NoWorkflow(f'Which workflow does the suite "{options.suite}" test? {found}')


def estimate(store: Store, options: Options, cases: int | None = None) -> float | None:
    """Dollars for this many cases, by default the suite's, at the rate of its last plain run."""
    runs = [run for run in suite_runs.history(store, options.suite or "", limit=50) if run.kind == suite_runs.Kind.EVAL]
    priced = next((run for run in runs if run.tally.done and run.spend.cost_usd is not None), None)
    if priced is None:
        return None
    each = priced.spend.priced_usd / priced.tally.done / priced.options.get("repeat", 1)
    size = next((run.tally.total for run in runs if not run.partial), priced.tally.total)
    count: int = min(cases or size, options.sample or size, options.max_cases or size)
    return float(each * options.repeat * count)

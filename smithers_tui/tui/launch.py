"""What the TUI is opened with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.project import Project
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.discovery import suite_options
from smithers_tui.engine.suite.options import check_options

OF_ONE_SUITE = (
    "workflow",
    "cases",
    "suite",
    "report",
    "run_label",
    "case",
    "tag",
    "only_failed",
    "optimization",
    "resume",
    "baseline",
    "junit",
    "markdown",
    "html",
    "shard",
)


@dataclass(frozen=True)
class Launch:
    """`first` holds the flags of a suite to run at once; `flags` apply to every run. `report` is a file to open."""

    project: Project
    first: dict[str, Any] | None = None
    flags: dict[str, Any] = field(default_factory=dict)
    watch: bool = False
    poll: bool = False
    report: Path | None = None

    @classmethod
    def checked(cls, given: dict[str, Any], *, watch: bool = False, poll: bool = False) -> "Launch":
        """A slip on the command line is refused there, before the screen is taken over."""
        project = Project.find()
        if given.get("workflow", "").lower().endswith(".json"):
            return cls(project, report=Path(given["workflow"]))
        flags = {name: value for name, value in given.items() if name not in OF_ONE_SUITE}
        if len(flags) == len(given) and not watch:
            if flags:
                check_options(flags)
            return cls(project, flags=flags, poll=poll)
        with Store(project.root, create=False) as store:
            options = suite_options(project, project.settings(), store, given)
        if not (options.cases and options.cases.is_file()):
            raise InvalidInput(f"There is no case file {project.show(options.cases or '')}.")
        if options.workflow:
            project.resolve_workflow(options.workflow)
        return cls(project, {**given, "suite": options.suite, "cases": options.cases}, flags, watch, poll)

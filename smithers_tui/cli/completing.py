"""What tab offers from the project. It runs no user code, writes nothing, and is silent about a broken project."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from smithers_tui.engine.errors import SmithersError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """For the workflow, `--suite`, `--case` and `--tag`. A workflow that matches no id is completed as a path."""
    from click.shell_completion import CompletionItem

    try:
        names = [name for name in _names(parameter.name, ctx) if name.startswith(typed) and name.isprintable()]
    except SmithersError:
        names = []
    return [CompletionItem(name) for name in dict.fromkeys(names)] or parameter.type.shell_complete(
        ctx, parameter, typed
    )


def _names(wanted: str | None, ctx: click.Context) -> list[str]:
    from smithers_tui.engine.project import Project, workflow_id
    from smithers_tui.engine.store.database import Store
    from smithers_tui.engine.suite.case_file import load_cases
    from smithers_tui.engine.suite.discovery import find_suites, suite_options

    project = Project.find()
    if wanted == "workflow":
        return [workflow_id(path) for path in project.workflows() if project.home in path.parents]
    with Store(project.root, create=False) as store:
        if wanted == "suite":
            return [suite.name for suite in find_suites(project, project.settings(), store)]
        given = {name: value for name in ("suite", "cases") if isinstance(value := ctx.params.get(name), str)}
        cases = suite_options(project, project.settings(), store, given).cases
    entries = load_cases(cases, str(cases)).entries if cases else []
    return [name for entry in entries for name in ([entry.id] if wanted == "case" else entry.tags)]

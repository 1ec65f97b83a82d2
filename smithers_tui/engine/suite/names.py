"""Checks the names that cases use against the tasks that the workflow really has."""

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.project import SETTINGS_FILE, Project
from smithers_tui.engine.spelling import did_you_mean, near_miss
from smithers_tui.engine.suite.case_file import OUTPUT, CaseFile, invalid_cases, line_of_key
from smithers_tui.engine.suite.options import Options
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.records import RETURN_VALUE


def check_names(cases: CaseFile, options: Options, info: WorkflowInfo, project: Project) -> None:
    for name in options.stubs:
        if problem := _problem("stubs", name, info):
            raise InvalidInput(f"{SETTINGS_FILE}: {problem}")
    wrong = {use: problem for use in cases.names if (problem := _problem(*use, info))}
    problems = [
        (line_of_key(entry.source, entry.line, use[1]), wrong[use])
        for entry in (cases.entries if wrong else ())
        for use in entry.names
        if use in wrong
    ]
    if problems:
        raise invalid_cases(project.show(cases.path), problems)


def _problem(key: str, name: str, info: WorkflowInfo) -> str | None:
    """An unknown output may belong to a task that is made during the run, and `cancelAt` may name a wait."""
    if key == OUTPUT:
        known = {RETURN_VALUE, *(task.name for task in info.tasks)}
        renamed = {task.id: task.name for task in info.tasks if task.id not in known}
        likely = renamed.get(name) or near_miss(name, known)
        return likely and f'no task has the output "{name}". Did you mean "{likely}"?'
    ids = [*dict.fromkeys(task.id for task in info.tasks), *(info.tools if key == "stubs" else ())]
    if name in ids or (key == "cancelAt" and not near_miss(name, ids)):
        return None
    hint = did_you_mean(name, ids) or f" The workflow has: {', '.join(ids) or 'none'}."
    return f'"{key}" names "{name}", which is no task.{hint}'

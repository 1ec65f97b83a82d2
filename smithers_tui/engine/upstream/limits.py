"""What a `.tsx` workflow cannot be asked to do. Each is refused before anything runs; none is ignored."""

import json
from collections.abc import Iterable

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.suite.case_file import Entry, invalid_cases, line_of_key
from smithers_tui.engine.suite.options import Options
from smithers_tui.engine.workflow.info import WorkflowInfo

MAX_CONCURRENCY = 16
# How many cases a runner holds for each that may run at once, so that it has enough to make batches of.
JOBS_PER_SLOT = 32
_SCRIPTING = ("approvals", "events", "timers", "cancelAt", "stubs", "faults")
_OPTIONS = {
    "agent_model": "--agent-model cannot reach the agents of a .tsx workflow. Change the model in its source.",
    "max_cost": "--max-cost cannot hold back the agents of a .tsx workflow. Limit the run with --max-cases.",
    "stubs": "A .tsx workflow's tasks cannot be stubbed. Take `stubs` out of this suite's settings.",
}


def need_python(info: WorkflowInfo, action: str) -> None:
    """For whatever must reach inside a workflow: its prompts, scorers or journal."""
    if info.upstream:
        raise InvalidInput(
            f"{action} works only with a Python workflow, and {info.upstream} runs this one. "
            "A .tsx workflow can be evaluated, watched and compared."
        )


def check_limits(options: Options, entries: Iterable[Entry], shown: str) -> None:
    if refused := [message for name, message in _OPTIONS.items() if getattr(options, name)]:
        raise InvalidInput("\n".join(refused))
    problems = [
        (line_of_key(entry.source, entry.line, key), f'"{key}" works only with a Python workflow. Take it out.')
        for entry in entries
        for key in _scripted(entry)
    ]
    if problems:
        raise invalid_cases(shown, problems)


def _scripted(entry: Entry) -> list[str]:
    case = json.loads(entry.source)
    keys = [key for key in _SCRIPTING if case.get(key)]
    return [*keys, "attempts"] if (case.get("expected") or {}).get("attempts") else keys

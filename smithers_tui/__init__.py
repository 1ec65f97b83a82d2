"""Regression-test and improve durable, multi-step LLM workflows.

Names load on first use, so that the command line starts without paying for them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smithers_tui.engine.agents.agent import Agent, CliAgent, FunctionAgent
    from smithers_tui.engine.durable.api import approve, cancel, deny, resume, run, signal
    from smithers_tui.engine.errors import HarnessFault, InvalidInput, SmithersError, TaskFailed
    from smithers_tui.engine.optimize.api import optimize
    from smithers_tui.engine.workflow.attempt import current_task
    from smithers_tui.engine.workflow.definition import workflow
    from smithers_tui.engine.workflow.tasks import Task, task
    from smithers_tui.engine.workflow.waits import approval, continue_as_new, sleep, wait_for_event
    from smithers_tui.exports.api import run_suite

__all__ = [
    "Agent",
    "CliAgent",
    "FunctionAgent",
    "HarnessFault",
    "InvalidInput",
    "SmithersError",
    "Task",
    "TaskFailed",
    "approval",
    "approve",
    "cancel",
    "continue_as_new",
    "current_task",
    "deny",
    "optimize",
    "resume",
    "run",
    "run_suite",
    "signal",
    "sleep",
    "task",
    "wait_for_event",
    "workflow",
]

_HOMES = {
    "engine.agents.agent": ("Agent", "CliAgent", "FunctionAgent"),
    "engine.durable.api": ("approve", "cancel", "deny", "resume", "run", "signal"),
    "engine.optimize.api": ("optimize",),
    "engine.workflow.waits": ("approval", "continue_as_new", "sleep", "wait_for_event"),
    "engine.errors": ("HarnessFault", "InvalidInput", "SmithersError", "TaskFailed"),
    "exports.api": ("run_suite",),
    "engine.workflow.attempt": ("current_task",),
    "engine.workflow.definition": ("workflow",),
    "engine.workflow.tasks": ("Task", "task"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

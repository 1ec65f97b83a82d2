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
    from smithers_tui.engine.suite.api import run_suite
    from smithers_tui.engine.workflow.attempt import current_task
    from smithers_tui.engine.workflow.definition import workflow
    from smithers_tui.engine.workflow.tasks import Task, task
    from smithers_tui.engine.workflow.waits import approval, continue_as_new, sleep, wait_for_event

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
    "agents.agent": ("Agent", "CliAgent", "FunctionAgent"),
    "durable.api": ("approve", "cancel", "deny", "resume", "run", "signal"),
    "optimize.api": ("optimize",),
    "workflow.waits": ("approval", "continue_as_new", "sleep", "wait_for_event"),
    "errors": ("HarnessFault", "InvalidInput", "SmithersError", "TaskFailed"),
    "suite.api": ("run_suite",),
    "workflow.attempt": ("current_task",),
    "workflow.definition": ("workflow",),
    "workflow.tasks": ("Task", "task"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.engine.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

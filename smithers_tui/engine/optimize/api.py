"""`smithers optimize`, from Python."""

from pathlib import Path
from typing import Any

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.optimize.artifact import Artifact
from smithers_tui.engine.optimize.planning import plan_optimization
from smithers_tui.engine.optimize.progress import Watcher
from smithers_tui.engine.optimize.session import Optimization
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.suite.api import supervised


async def optimize(workflow: str | Path | None = None, *, on_progress: Watcher | None = None, **flags: Any) -> Artifact:
    """Optimize a workflow's prompts. The flags of `smithers optimize` are keywords.

    The result's `outcome` is "kept" if it was written to its `artifact_path`, and its `reason` says why or why not.
    Raises `InvalidInput` where the command would exit 4. `on_progress` is called from another thread.
    """
    if flags.get("markdown"):
        raise InvalidInput("markdown= is for the command line only; the result holds all that it would show.")
    project = Project.find()

    def work(supervisor: Supervisor) -> Artifact:
        plan = plan_optimization(project, {**flags, "workflow": workflow}, supervisor)
        return Optimization(plan, supervisor, on_progress).run()

    return await supervised(work)

"""An artifact's patches, checked against the workflow that is to run with them."""

from pathlib import Path

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.project import Project
from smithers_tui.engine.workflow.info import WorkflowInfo


def load_patches(path: Path, info: WorkflowInfo, project: Project) -> dict[str, str]:
    raise InvalidInput("--optimization is not available yet.")

"""An artifact's patches, checked against the workflow that is to run with them."""

from pathlib import Path

from smithers_tui.engine.project import Project
from smithers_tui.engine.workflow.info import WorkflowInfo


def load_patches(path: Path, info: WorkflowInfo, project: Project) -> dict[str, str]:
    # Every eval imports this module; few need the template engine that these bring.
    from smithers_tui.engine.optimize.artifact import read_artifact
    from smithers_tui.engine.optimize.fit import pending_patches

    shown = project.show(path)
    return pending_patches(read_artifact(path, shown), info, shown)

"""What cannot be done on a cluster. Each is refused before anything is sent; none is ignored."""

from importlib.util import find_spec
from pathlib import Path

from smithers_tui.engine.cluster.bundle import tracked_files
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.project import UPSTREAM_SUFFIX, Project
from smithers_tui.engine.suite.options import Options


def files_to_send(project: Project, options: Options, workflow: Path, *, watching: bool) -> list[Path]:
    refusals = {
        "--allow-side-effects: the cases of a lost worker run again, and would repeat them": options.allow_side_effects,
        "--watch: workers have a copy of the project, which does not follow edits": watching,
        "--root: that folder is on this machine, and tools run on the workers": options.root,
        "a .tsx workflow: its installed packages are on this machine": workflow.suffix == UPSTREAM_SUFFIX,
    }
    if refused := [f"--scheduler does not work with {what}." for what, asked in refusals.items() if asked]:
        raise InvalidInput("\n".join(refused))
    if find_spec("distributed") is None:
        raise InvalidInput("--scheduler needs Dask, here and on the workers: pip install distributed")
    files = tracked_files(project.root)
    if workflow not in files:
        raise InvalidInput(
            f"--scheduler sends workers only the project's files that git tracks, and {project.show(workflow)} "
            "is not one. Add it with `git add`."
        )
    return files

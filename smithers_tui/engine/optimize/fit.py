"""Whether an artifact's patches fit the workflow that is to run with them."""

from collections.abc import Mapping

from smithers_tui.engine import secrets
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.jsontext import encodable
from smithers_tui.engine.optimize.artifact import Artifact, prompt_hash
from smithers_tui.engine.optimize.guards import template_problem
from smithers_tui.engine.project import Project
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.workflow.info import WorkflowInfo


def check_for_keys(project: Project, templates: Mapping[str, str]) -> None:
    """An artifact masks keys, so its patch of such a prompt would put the mask in the key's place."""
    secrets.learn_project(project.root)
    for node, text in templates.items():
        if secrets.masked(text) != encodable(text):
            raise InvalidInput(
                f'The prompt of "{node}" holds a key from the environment, which no artifact may. '
                "Pass it to the task as a variable, or leave the task out with --node."
            )


def pending_patches(artifact: Artifact, info: WorkflowInfo, shown: str) -> dict[str, str]:
    """Those that are not in the source already. Raises `InvalidInput` with every patch that does not fit."""
    templates = info.templates
    pending = {
        node: patch
        for node, patch in artifact.patches.items()
        if node not in templates or prompt_hash(patch) != prompt_hash(templates[node])
    }
    problems = [problem for node in pending if (problem := _misfit(artifact, node, templates))]
    if problems:
        raise InvalidInput("\n".join(f"{shown}: {problem}" for problem in problems))
    return pending


def _misfit(artifact: Artifact, node: str, templates: dict[str, str]) -> str | None:
    if node not in templates:
        return (
            f'the workflow has no agent task "{node}" that is defined as it loads.'
            f"{did_you_mean(node, templates) or ' Check that the artifact is for this workflow.'}"
        )
    was = artifact.task(node)
    made_for = was.prompt_hash if was.prompt is None else prompt_hash(was.prompt)
    changed = made_for not in (None, prompt_hash(templates[node]))
    problem = template_problem(templates[node], artifact.patches[node])
    if problem and (was.prompt_samples or not changed):
        return f'the patch for "{node}" {problem}. A patch is a template with exactly the variables of its original.'
    if changed:
        return f'the prompt of "{node}" has changed since this patch was made for it. Optimize again.'
    return None

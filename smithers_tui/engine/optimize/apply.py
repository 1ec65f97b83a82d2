"""Writes an artifact's patches into the prompts' source, all or none, and takes them out again."""

import os
from codecs import BOM_UTF8
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from smithers_tui.engine import secrets
from smithers_tui.engine.errors import InvalidInput, SmithersError, StorageError
from smithers_tui.engine.files import decode, file_digest, read_bytes, replacing
from smithers_tui.engine.jsontext import digest, utf8
from smithers_tui.engine.optimize.artifact import Artifact, Outcome, patches_hash, plain_newlines, prompt_hash
from smithers_tui.engine.optimize.fit import pending_patches
from smithers_tui.engine.optimize.literals import Literal, NotLiteral, find_literal, respell
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store import optimizations
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.options import Options
from smithers_tui.engine.suite.plan import load_request
from smithers_tui.engine.workflow.info import TaskInfo, WorkflowInfo

# No model is called, so a workflow must load here even where none is set up.
_ANY_MODEL = "openai/unused"


class FileEdit(NamedTuple):
    """`path` is the project's."""

    path: str
    before: bytes
    after: bytes


class Edit(NamedTuple):
    """No `files` means that there is nothing to do. `templates` are what the workflow must load with afterwards."""

    artifact: Artifact
    undoing: bool
    files: list[FileEdit]
    templates: dict[str, str] | None = None


def plan_apply(project: Project, artifact: Artifact, shown: str, supervisor: Supervisor) -> Edit:
    """Changes nothing. Raises `InvalidInput` unless every patch can be applied."""
    if artifact.standing != Outcome.KEPT:
        raise InvalidInput(
            f"These patches have not passed a verification as they stand. Run `smithers optimize --verify {shown}`."
        )
    secrets.learn_project(project.root)
    info = _load(project, artifact, supervisor)
    patches = pending_patches(artifact, info, shown)
    files = _edits(project, info, patches, f"Run with `--optimization {shown}` instead, or move it to a file.")
    return Edit(artifact, False, files, info.templates | patches)


def plan_undo(project: Project, artifact: Artifact, supervisor: Supervisor) -> Edit:
    """Puts back the very bytes. If the files have been edited since, puts back only the prompts."""
    secrets.learn_project(project.root)
    with Store(project.root, create=False) as store:
        recorded = _recorded(store, artifact)
    now = [file_digest(project.root / file.path) for file in recorded]
    if recorded and all(seen in map(digest, file[1:]) for seen, file in zip(now, recorded, strict=True)):
        changed = (file for seen, file in zip(now, recorded, strict=True) if seen == digest(file.after))
        return Edit(artifact, True, [FileEdit(file.path, file.after, file.before) for file in changed])
    info, originals = _load(project, artifact, supervisor), dict[str, str]()
    for node, patch in artifact.patches.items():
        current, original = prompt_hash(info.templates.get(node, "")), artifact.task(node).prompt
        if original is None or current not in (prompt_hash(patch), prompt_hash(original)):
            raise InvalidInput(f'The prompt of "{node}" is not what this artifact put there, so it is left alone.')
        originals |= {node: original} if current != prompt_hash(original) else {}
    return Edit(artifact, True, _edits(project, info, originals, "Edit it by hand."), info.templates | originals)


def is_applied(store: Store, artifact: Artifact) -> bool:
    """As far as the files show, without loading the workflow."""
    recorded = [(file.path, file.after) for file in _recorded(store, artifact)]
    in_own_files = [(artifact.task(node).location or "", utf8(text)) for node, text in artifact.patches.items()]
    return any(
        files and all(_has(store.root / path, data) for path, data in files) for files in (recorded, in_own_files)
    )


def _has(path: Path, data: bytes) -> bool:
    try:
        return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False


def _recorded(store: Store, artifact: Artifact) -> list[FileEdit]:
    return list(map(FileEdit._make, optimizations.applied(store, _patch_set(artifact))))


def _patch_set(artifact: Artifact) -> str:
    return f"{artifact.workflow_path} {patches_hash(artifact.patches)}"


def _load(project: Project, artifact: Artifact, supervisor: Supervisor) -> WorkflowInfo:
    given = artifact.workflow_path or ""
    if ".py" not in given:
        raise InvalidInput(
            f"The artifact is for {given or 'no workflow'}, which is no Python file. "
            "`smithers optimize WORKFLOW --verify` checks its patches against one."
        )
    workflow = project.resolve_workflow(str(project.root / given))
    options = Options(agent_model=_ANY_MODEL)
    return supervisor.load(load_request(project, project.settings(), options, workflow, inspect_only=True))


def _edits(project: Project, info: WorkflowInfo, patches: Mapping[str, str], otherwise: str) -> list[FileEdit]:
    tasks = [task for task in info.tasks if task.template is not None]
    read = {*(path for path in info.code if path.endswith(".py")), *(task.path for task in tasks if task.in_own_file)}
    sources = {path: read_bytes(Path(path), project.show(path)) for path in sorted(read)}
    replacements: dict[Literal, bytes] = {}
    for task in (task for task in tasks if task.id in patches):
        try:
            for other in tasks:
                twin = (other.path, other.line, other.template) == (task.path, task.line, task.template)
                if twin and task.in_own_file and patches.get(other.id) != patches[task.id]:
                    raise NotLiteral(f'is in a file that "{other.id}" uses too')
            place, text = _replacement(task, patches[task.id], sources, info)
        except NotLiteral as error:
            where = f"{project.show(task.path)}:{task.line}"
            raise InvalidInput(
                f'{where}: the prompt of "{task.id}" {error}, so it cannot be edited. {otherwise}'
            ) from None
        replacements[place] = text
    edited: dict[str, bytes] = {}
    for place, text in sorted(replacements.items(), reverse=True):
        source = edited.get(place.path, sources[place.path])
        edited[place.path] = source[: place.start] + text + source[place.end :]
    return [FileEdit(project.show(path), sources[path], edited[path]) for path in sorted(edited)]


def _replacement(task: TaskInfo, text: str, sources: Mapping[str, bytes], info: WorkflowInfo) -> tuple[Literal, bytes]:
    if task.in_own_file:
        source = sources[task.path]
        text = plain_newlines(text).replace("\n", "\r\n" if b"\r\n" in source else "\n")
        return Literal(task.path, len(BOM_UTF8) * source.startswith(BOM_UTF8), len(source)), utf8(text)
    place = find_literal(task, {path: source for path, source in sources.items() if path in info.code})
    decode(sources[place.path], place.path)
    return place, respell(sources[place.path], place, text)


def carry_out(project: Project, edit: Edit, supervisor: Supervisor) -> None:
    """Afterwards the workflow must load with exactly the intended prompts; if not, every file is put back."""
    for file in edit.files:
        if file_digest(project.root / file.path) != digest(file.before):
            raise InvalidInput(f"{file.path} has changed since the edit was shown. Nothing was written.")
        if not os.access(project.root / file.path, os.W_OK):
            raise StorageError(f"{file.path} is read-only. Nothing was written.")
    if not edit.undoing:
        # Recorded first, so that even an apply that is killed half way can be undone. Source with a key in it stays
        # out of the store, and is undone from the artifact's own copy of the prompts.
        sources = "".join(file.before.decode(errors="replace") for file in edit.files)
        with Store(project.root) as store:
            optimizations.set_applied(
                store, _patch_set(edit.artifact), edit.files * (secrets.masked(sources) == sources)
            )
    written = []
    try:
        for file in edit.files:
            _write(project.root / file.path, file.after)
            written.append(file)
        if edit.templates is not None:
            _check_loaded(_load(project, edit.artifact, supervisor), edit.templates)
    except SmithersError as error:
        for file in written:
            _write(project.root / file.path, file.before)
        error.args = (f"{error} Every file is as it was.",)
        raise


def _check_loaded(info: WorkflowInfo, wanted: Mapping[str, str]) -> None:
    for node, text in wanted.items():
        if prompt_hash(info.templates.get(node, "")) != prompt_hash(text):
            raise InvalidInput(f'The edit would not leave "{node}" with the intended prompt. Use --optimization.')


def _write(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)

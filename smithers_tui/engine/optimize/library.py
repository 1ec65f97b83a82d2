"""A project's artifacts, and its drafts: patches made by hand, which wait in the store's folder to be verified."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from smithers_tui.engine.errors import InvalidInput, StorageError
from smithers_tui.engine.optimize.apply import is_applied
from smithers_tui.engine.optimize.artifact import (
    Artifact,
    Outcome,
    PromptTask,
    prompt_hash,
    read_artifact,
    write_artifact,
)
from smithers_tui.engine.optimize.fit import check_for_keys, pending_patches
from smithers_tui.engine.optimize.options import carried
from smithers_tui.engine.optimize.plan import artifact_folder
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store import optimizations, results
from smithers_tui.engine.store.database import Store, store_path
from smithers_tui.engine.suite.plan import Plan, make_plan
from smithers_tui.engine.suite.results import CaseResult
from smithers_tui.engine.suite.slugs import default_label
from smithers_tui.engine.upstream.limits import need_python
from smithers_tui.engine.workflow.records import now_ms


class Filed(NamedTuple):
    """An artifact and its file, as it was at `stamp`. One that cannot be read has a `problem` in its place."""

    path: Path
    artifact: Artifact | None
    problem: str = ""
    applied: bool = False
    stamp: tuple[int, ...] = ()

    @property
    def is_draft(self) -> bool:
        return self.path.parent.parts[-2:] == ("store", "drafts")


def drafts_folder(project: Project) -> Path:
    return store_path(project.root).with_name("drafts")


def find_artifacts(project: Project, known: Iterable[Filed] = ()) -> list[Filed]:
    """Newest first. Nothing is imported or run, and a file that is `known` and unchanged is not read again."""
    by_path, found = {filed.path: filed for filed in known}, []
    with Store(project.root, create=False) as store:
        elsewhere = [(project.root / path).resolve() for path in optimizations.artifact_paths(store)]
        paths = {*artifact_folder(project).glob("*.json"), *drafts_folder(project).glob("*.json"), *elsewhere}
        for path in filter(Path.is_file, sorted(paths)):
            with suppress(FileNotFoundError):
                filed = _filed(project, path, by_path.get(path))
                found.append(filed._replace(applied=bool(filed.artifact and is_applied(store, filed.artifact))))
    return sorted(found, key=lambda filed: -filed.artifact.created_at_ms if filed.artifact else 0)


def _filed(project: Project, path: Path, known: Filed | None) -> Filed:
    status = path.stat()
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
    if known and known.stamp == stamp:
        return known
    try:
        return Filed(path, read_artifact(path, project.show(path)), stamp=stamp)
    except InvalidInput as error:
        return Filed(path, None, str(error), stamp=stamp)


def blank_artifact(suite: Plan, name: str, flags: dict[str, Any]) -> Artifact:
    show = suite.project.show
    tasks = [
        PromptTask(
            node_id=task.id,
            prompt=task.template,
            prompt_hash=prompt_hash(task.template),
            location=show(task.path) + f":{task.line}" * (not task.in_own_file),
        )
        for task in suite.info.tasks
        if task.template is not None
    ]
    return Artifact(
        id=name,
        workflow_path=suite.project.show_workflow(suite.workflow),
        cases_path=show(suite.cases.path),
        suite_id=suite.suite,
        created_at_ms=now_ms(),
        stand_ins=suite.info.stand_ins,
        prompt_tasks=tasks,
        prompt_patches={},
        flags=flags,
    )


def draft_for_suite(
    project: Project, flags: Mapping[str, Any], patches: Mapping[str, str], supervisor: Supervisor
) -> Filed:
    suite = make_plan(project, flags, supervisor, dry_run=True)
    need_python(suite.info, "Verifying a prompt")
    check_for_keys(project, patches)
    blank = blank_artifact(suite, "", carried(suite.options.model_dump(exclude_defaults=True)))
    if pending := pending_patches(blank.with_patches(patches), suite.info, "The draft"):
        return save_draft(project, blank.with_patches(pending))
    raise InvalidInput("The draft changes no prompt.")


def save_draft(project: Project, artifact: Artifact, over: Filed | None = None) -> Filed:
    """Keeps its patches and prompts, and none of its figures. `over` is replaced only if it is a draft itself."""
    Store(project.root).close()
    path = over.path if over and over.is_draft else drafts_folder(project) / f"{default_label()}.json"
    kept = ("optimizer", "workflow_path", "cases_path", "suite_id", "prompt_tasks", "prompt_patches", "flags")
    fields = {name: getattr(artifact, name) for name in kept}
    draft = Artifact(id=f"draft-{path.stem}", created_at_ms=now_ms(), outcome=Outcome.UNVERIFIED, **fields)
    write_artifact(draft, path)
    return Filed(path, draft)


def discard(project: Project, filed: Filed) -> None:
    """Deletes the file, and its reports if they lie where they do by default."""
    reports = (project.root / path for path in (filed.artifact.reports.values() if filed.artifact else ()) if path)
    folder = artifact_folder(project) / "reports"
    own = [path for path in reports if path.resolve().parent == folder and path.name.startswith(filed.path.stem)]
    try:
        for path in (filed.path, *own):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot delete {error.filename}: {error.strerror}.") from None


def both_results(store: Store, artifact: Artifact, case_id: str) -> list[CaseResult]:
    """A case at the baseline and with the patches; nothing if the runs are in another store, or pruned."""
    last = {trial.candidate: trial.suite_run for trial in optimizations.trials(store, artifact.id) if trial.afresh}
    runs = [last.get(0, 0), last.get(artifact.winner or 0, 0)]
    rows = [(run, results.row_of_case(store, run, case_id, 0)) for run in runs]
    return [result for run, row in rows if row and (result := results.case_result(store, run, row.position))]

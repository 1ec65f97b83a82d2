"""Checks everything that can be checked before anything is run or spent."""

import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smithers_tui.engine.agents.endpoints import ModelSettings
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import file_digest
from smithers_tui.engine.optimize.patches import load_patches
from smithers_tui.engine.project import SETTINGS_FILE, Project, Settings, WorkflowRef
from smithers_tui.engine.runner.protocol import Load
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.sequences import Mapped
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.store import results, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite import shards
from smithers_tui.engine.suite.case_file import CaseFile, Entry, load_cases
from smithers_tui.engine.suite.discovery import find_suites, suite_options, workflow_of
from smithers_tui.engine.suite.names import check_names
from smithers_tui.engine.suite.options import Options
from smithers_tui.engine.suite.report import check_report_path
from smithers_tui.engine.suite.results import Verdict
from smithers_tui.engine.suite.slugs import default_label, run_id, slug
from smithers_tui.engine.upstream.limits import check_limits
from smithers_tui.engine.workflow.info import WorkflowInfo


@dataclass(frozen=True)
class Plan:
    """`selected` are positions in the case file; `data` holds the digests of `data_files`.

    `hidden` are files with answers in them, which tools must not see. `shard` is the stamp of a `--shard` run.
    The supervisor that made the plan holds its workflow, loaded.
    """

    project: Project
    settings: Settings
    options: Options
    suite: str
    label: str
    workflow: WorkflowRef
    info: WorkflowInfo
    cases: CaseFile
    selected: list[int]
    report_path: Path
    patches: dict[str, str]
    data: dict[str, str]
    resumes: SuiteRun | None = None
    hidden: tuple[Path, ...] = ()
    shard: dict[str, Any] | None = None
    git_commit: str | None = None

    @property
    def entries(self) -> Sequence[Entry]:
        return Mapped(self.cases.entries.__getitem__, self.selected)

    @property
    def judged(self) -> int:
        return sum(entry.judged for entry in self.entries)

    def to_json(self) -> dict[str, Any]:
        return {
            "suiteId": self.suite,
            "runLabel": self.label,
            "workflowPath": self.project.show_workflow(self.workflow),
            "casesPath": self.project.show(self.cases.path),
            "reportPath": self.project.show(self.report_path),
            "models": self.info.models,
            "judge": self.info.judge,
            "notes": self.info.notes,
            "totalCases": len(self.cases.entries),
            "plannedCases": len(self.selected),
            "cases": [self._case_json(entry) for entry in self.entries],
        }

    def _case_json(self, entry: Entry) -> dict[str, Any]:
        case = entry.parse()
        return {
            "id": entry.id,
            "name": entry.id if case.name is None else str(case.name),
            **({"input": case.input} if self.options.include_input else {}),
            "annotations": case.annotations,
            "expected": {"status": case.expected.status, **case.expected.model_dump(by_alias=True, exclude_unset=True)},
            **({"judge": case.judge.model_dump()} if case.judge else {}),
            **({"tags": case.tags} if case.tags else {}),
            "metadata": case.metadata,
            "runId": run_id(self.suite, self.label, entry.id),
        }


def make_plan(
    project: Project,
    given: Mapping[str, Any],
    supervisor: Supervisor,
    *,
    dry_run: bool = False,
    earlier: Plan | None = None,
    watching: bool = False,
) -> Plan:
    """`given` holds flags by name. With an `earlier` plan, what has not changed is not read or loaded again."""
    settings = project.settings()
    data = {str(path): file_digest(path) for path in data_files(project, settings)}
    with Store(project.root, create=False) as store:
        options, resumes = _settle(project, settings, store, given, may_resume=earlier is None)
        assert options.suite and options.cases
        workflow = project.resolve_workflow(workflow_of(project, store, options))
        cases = load_cases(options.cases, project.show(options.cases))
        hidden = (cases.path, *(suite.cases for suite in find_suites(project, settings, store)))
        _check_suite_name(project, store, options.suite, options.cases)
        if resumes and not options.shard:
            whole = _still_there(cases, store, resumes)
        else:
            whole = _select(cases.entries, options, store, earlier)
    selected = shards.own_cases(options.shard, cases.entries, whole) if options.shard else whole
    report_path = options.report or _default_report(project, options)
    hidden += tuple(filter(None, (report_path, options.baseline, options.junit, options.markdown, options.html)))
    if options.root and not options.root.is_dir():
        raise InvalidInput(f"--root: {options.root} is not a folder.")
    if not dry_run:
        check_report_path(report_path, force=options.force, inputs=(cases.path, workflow.path))
    judged = any(cases.entries[position].judged for position in whole)
    request = load_request(project, settings, options, workflow, judged=judged, inspect_only=dry_run)
    git_commit = None if dry_run else project.git_commit()
    same_data = earlier is not None and data == earlier.data
    if options.scheduler:
        info = _load_on_cluster(project, options, supervisor, request, watching=watching)
    else:
        info = supervisor.load(request, keep_warm=same_data)
    stamp = shards.stamp(options, cases.entries, whole, project.root, info.code) if options.shard else None
    info = info._replace(code=info.code | data)
    patches: dict[str, str] = {}
    if options.optimization:
        info = info._replace(prompts=info.prompts | {str(options.optimization): file_digest(options.optimization)})
        patches = {} if info.upstream else load_patches(options.optimization, info, project)
    _check_fit(project, options, cases, info)
    label = resumes.label if resumes else slug(options.run_label or "", 24) or default_label()
    return Plan(
        project,
        settings,
        options,
        options.suite,
        label,
        workflow,
        info,
        cases,
        selected,
        report_path,
        patches,
        data,
        resumes,
        hidden,
        stamp,
        git_commit,
    )


def _default_report(project: Project, options: Options) -> Path:
    """Never the baseline: once replaced, it would excuse the very failures that it had just caught."""
    path = project.home / "evals" / f"{options.suite}{'.partial' * options.partial}.json"
    is_baseline = options.baseline and options.baseline.resolve() == path.resolve()
    return path.with_suffix(".latest.json") if is_baseline else path


def _settle(
    project: Project, settings: Settings, store: Store, given: Mapping[str, Any], *, may_resume: bool
) -> tuple[Options, SuiteRun | None]:
    """The options, and the run to resume, if any: its own flags then lie beneath the given ones."""
    options = suite_options(project, settings, store, given)
    if not (options.resume and may_resume):
        return options, None
    run = _resumed_run(store, options)
    before = {name: value for name, value in run.options.items() if name not in ("baseline", "max_cost")}
    before["workflow"] = str(project.root / run.workflow_path)
    typed = {name: value for name, value in given.items() if value is not None}
    return suite_options(project, settings, store, before | typed), run


def load_request(
    project: Project,
    settings: Settings,
    options: Options,
    workflow: WorkflowRef,
    *,
    judged: bool = False,
    inspect_only: bool = False,
) -> Load:
    models = ModelSettings(
        settings.model, options.agent_model, options.judge_provider, options.judge_model, settings.prices
    )
    return Load(str(project.root), str(workflow.path), workflow.name, dict(os.environ), models, judged, inspect_only)


def _check_fit(project: Project, options: Options, cases: CaseFile, info: WorkflowInfo) -> None:
    """What only the loaded workflow can show to be wrong with the cases or the flags."""
    if info.upstream:
        check_limits(options, cases.entries, project.show(cases.path))
    if info.tasks or not info.upstream:
        check_names(cases, options, info, project)
    if options.max_cost and info.unpriced:
        model = info.unpriced[0].partition(" at ")[0]
        raise InvalidInput(
            f"--max-cost needs a price for {model}. Add it to {SETTINGS_FILE}, in dollars for a million tokens:\n"
            f'[prices]\n"{model}" = {{ input = 3, output = 15 }}'
        )


def _load_on_cluster(
    project: Project, options: Options, supervisor: Supervisor, request: Load, *, watching: bool
) -> WorkflowInfo:
    """A dry run sends nothing, so it loads the workflow here."""
    from smithers_tui.engine.cluster.bundle import pack
    from smithers_tui.engine.cluster.limits import files_to_send

    assert options.scheduler
    files = files_to_send(project, options, Path(request.path), watching=watching)
    if request.inspect_only:
        return supervisor.load(request)
    return supervisor.load_on(options.scheduler, pack(project.root, files), request._replace(environment={}))


def data_files(project: Project, settings: Settings) -> list[Path]:
    """Files that no import reveals, but that a workflow's behaviour depends on."""
    listed = (path for pattern in settings.watch for path in project.root.glob(project.show(project.root / pattern)))
    inside = (file for path in listed for file in (path.rglob("*") if path.is_dir() else (path,)))
    return [project.root / SETTINGS_FILE, *sorted(file.resolve() for file in inside if file.is_file())]


def _resumed_run(store: Store, options: Options) -> SuiteRun:
    label = slug(options.run_label or "", 24)
    run = suite_runs.resumable(store, options.suite or "", label)
    if run is None:
        missing = f'no run labelled "{label}"' if label else "no interrupted run, and no inconclusive case in its last"
        raise InvalidInput(f'--resume: the suite "{options.suite}" has {missing}.')
    return run


def _still_there(cases: CaseFile, store: Store, run: SuiteRun) -> list[int]:
    chosen = {row.case_id for row in results.rows(store, run.id) if not row.carried}
    positions = [position for position, entry in enumerate(cases.entries) if entry.id in chosen or not run.partial]
    if not positions:
        raise InvalidInput(f"--resume: none of the cases of #{run.number} is left in {run.cases_path}.")
    return positions


def _check_suite_name(project: Project, store: Store, suite: str, cases: Path) -> None:
    for last in suite_runs.history(store, suite, limit=1):
        other = (project.root / last.cases_path).resolve()
        if other != cases and other.is_file():
            raise InvalidInput(f'The suite name "{suite}" belongs to {last.cases_path}. Name this suite with --suite.')


def _select(entries: Sequence[Entry], options: Options, store: Store, earlier: Plan | None) -> list[int]:
    if options.shard and options.only_failed:
        raise InvalidInput("--only-failed goes by this machine's verdicts, so shards would not agree. Leave out one.")
    positions = list(range(len(entries)))
    if options.case:
        wanted, ids = {slug(name, 40) for name in options.case}, [entry.id for entry in entries]
        for name in sorted(wanted.difference(ids)):
            raise InvalidInput(f'--case: there is no case "{name}".{did_you_mean(name, ids)}')
        positions = [position for position in positions if ids[position] in wanted]
    if options.tag:
        tags = {tag for entry in entries for tag in entry.tags}
        for name in sorted(set(options.tag) - tags):
            raise InvalidInput(f'--tag: no case has the tag "{name}".{did_you_mean(name, tags)}')
        positions = [position for position in positions if not set(options.tag).isdisjoint(entries[position].tags)]
    if options.only_failed and earlier:
        # A watched case stays in view once it is fixed.
        red = {entry.id for entry in earlier.entries}
        positions = [position for position in positions if entries[position].id in red]
    elif options.only_failed:
        verdicts = results.latest_verdicts(store, options.suite or "", {entries[position].id for position in positions})
        positions = [p for p in positions if verdicts.get(entries[p].id, Verdict.PASS) != Verdict.PASS]
    if not positions:
        raise InvalidInput("--only-failed: no case is red." if options.only_failed else "No case fits the selection.")
    if options.sample and options.sample < len(positions):
        positions = sorted(random.Random(options.seed).sample(positions, options.sample))
    return positions[: options.max_cases]

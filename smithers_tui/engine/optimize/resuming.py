"""Whether the results of an earlier optimization still hold, so that they need not be paid for again."""

from collections.abc import Mapping
from typing import Any

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import file_digest
from smithers_tui.engine.jsontext import digest, dumps
from smithers_tui.engine.project import SETTINGS_FILE, Project
from smithers_tui.engine.store import optimizations, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.optimizations import Record, Trial
from smithers_tui.engine.suite.discovery import suite_options
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.suite.slugs import slug
from smithers_tui.engine.workflow.records import now_ms

BASELINE_LASTS_MS = 24 * 3_600_000
# A baseline made under other limits or rights would credit the patches with the difference.
_DECIDING = {
    *("stubs", "timeout", "max_concurrency", "include_input", "include_output"),
    *("root", "allow_network", "allow_side_effects", "tool_timeout_ms", "max_output_bytes"),
}


def workflow_name(suite: Plan) -> str:
    return str(suite.project.root / suite.project.show_workflow(suite.workflow))


def fingerprint(suite: Plan) -> str:
    info = suite.info
    cases = [(position, suite.cases.entries[position].digest) for position in suite.selected]
    workflow = [workflow_name(suite), info.templates, info.setup, behaviour(suite, info.code)]
    return digest(dumps([suite.suite, cases, workflow, info.judge, suite.options.model_dump_json(include=_DECIDING)]))


def behaviour(suite: Plan, code: Mapping[str, str]) -> dict[str, str]:
    """The digests of the files that decide what the workflow does. A key or a price may be put right meanwhile."""
    settings = {str(suite.project.root / name) for name in (".env", SETTINGS_FILE)}
    return {path: code[path] for path in sorted(code) if path not in settings}


def last_search(project: Project, flags: Mapping[str, Any]) -> Record:
    with Store(project.root, create=False) as store:
        # Its record has the cases, so a suite that has only ever been optimized needs no more than its name.
        suite = (
            slug(str(flags.get("suite", "")), 32)
            or suite_options(project, project.settings(), store, flags).suite
            or ""
        )
        if record := optimizations.last_search(store, suite):
            return record
    raise InvalidInput(f'--resume: the suite "{suite}" has no optimization to go on with.')


def resumed(earlier: Record, new: Record) -> Record:
    if earlier.fingerprint != new.fingerprint:
        raise InvalidInput(
            "--resume: the workflow, a prompt, a model, the cases or a flag that decides how they run have changed "
            "since, so the earlier results no longer hold. Start again without it."
        )
    for name in ("seed", "holdout", "node"):
        if dumps(earlier.flags.get(name)) != dumps(new.flags.get(name)):
            raise InvalidInput(f"--resume: --{name} cannot change in the middle of an optimization.")
    return earlier._replace(flags=new.flags)


def take_over(store: Store, suite: Plan, record: Record) -> list[Trial]:
    """Stores the record, and gives the trials that it starts from.

    For a search, those made before a stop. For given patches, a recent baseline, if one still holds.
    """
    source = record if record.searching else optimizations.last_alike(store, record.fingerprint)
    trials = optimizations.trials(store, source.id) if source else []
    trials = [trial for trial in trials if record.searching or trial.candidate == 0]
    read, oldest = set[tuple[str, str]](), now_ms()
    for run in (suite_runs.suite_run(store, trial.suite_run) for trial in trials):
        read.update(behaviour(suite, run.workflow.code).items())
        oldest = min(oldest, run.started_at_ms)
    changed = any(file_digest(path) != seen for path, seen in read)
    if changed and record.searching:
        raise InvalidInput("--resume: the workflow's code has changed since. Start again without it.")
    if not record.searching and (changed or now_ms() - oldest > BASELINE_LASTS_MS):
        trials = []
    with store.writing():
        optimizations.put_record(store, record)
        for trial in () if record.searching else trials:
            optimizations.add_trial(store, record.id, trial)
    return trials

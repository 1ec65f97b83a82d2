"""Carries out a plan: one suite run, from its first stored row to its report."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from smithers_tui.engine import secrets
from smithers_tui.engine.errors import InvalidInput, StorageError
from smithers_tui.engine.runner.batch import Batch
from smithers_tui.engine.runner.pace import MAX_AUTO
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scoring.live import live_scoring
from smithers_tui.engine.sequences import Mapped
from smithers_tui.engine.store import results, runs, shards, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, State, SuiteRun
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.case_file import Entry
from smithers_tui.engine.suite.draft import Draft
from smithers_tui.engine.suite.event_log import event_log
from smithers_tui.engine.suite.events import Event, Listener, SuiteEnded, SuiteStarted
from smithers_tui.engine.suite.ledger import SuiteLedger, Work
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.suite.report import write_report
from smithers_tui.engine.suite.results import Row, Tally
from smithers_tui.engine.workflow.records import now_ms
from smithers_tui.engine.workflow.spec import RunSettings

DRAFT_FROM_CASES = 20


@dataclass(frozen=True)
class Agenda:
    """`rows` are all that the suite run will list, and `work` is what must be done for them, in that order."""

    rows: Sequence[Row]
    work: Sequence[Work]
    kind: Kind = Kind.EVAL
    cause: str = ""
    patches: Mapping[str, str] = field(default_factory=dict)
    resumes: SuiteRun | None = None


def blank_row(position: int, entry: Entry) -> Row:
    return Row(position, entry.id, entry.line, "\n".join(entry.tags), entry.digest, entry.run_digest, entry.meaning)


def fresh_agenda(plan: Plan, beside: list[Row] | None = None) -> Agenda:
    """Run every selected case anew. The rows in `beside` of the other, unedited cases are carried along."""
    entries = plan.cases.entries
    work = Mapped(lambda position: Work(blank_row(position, entry := entries[position]), entry), plan.selected)
    if not beside:
        return Agenda(Mapped(lambda item: item.row, work), work)
    rows = {item.row.position: item.row for item in work}
    earlier = {row.case_id: row for row in beside}
    for position, entry in enumerate(entries):
        if position not in rows and (row := earlier.get(entry.id)) and row.digest == entry.digest:
            rows[position] = row._replace(position=position, line=entry.line, carried=True)
    return Agenda([rows[position] for position in sorted(rows)], work)


def execute(
    plan: Plan,
    supervisor: Supervisor,
    listener: Listener | None = None,
    agenda: Agenda | None = None,
    budget: Budget | None = None,
) -> SuiteRun:
    """Returns the finished or stopped run. Only a finished run that is no trial writes a report."""
    agenda, options = agenda or fresh_agenda(plan), plan.options
    budget = budget or Budget(options.max_cost)
    size = len(agenda.work) * options.repeat
    workers = _workers(plan, supervisor, size)
    secrets.learn_project(plan.project.root)
    with Store(plan.project.root) as store, ExitStack() as stack:
        run = _open(store, plan, agenda, stack)
        draft, reports = stack.enter_context(closing(Draft(store, run))), agenda.kind != Kind.TRIAL
        tell = _unfailing([listener, stack.enter_context(event_log(plan))])
        tell([SuiteStarted(run, agenda.rows)])
        scoring = stack.enter_context(live_scoring(plan.project, supervisor, budget, judged=agenda.kind == Kind.EVAL))
        work = [_portable(store, item) for item in agenda.work] if supervisor.cluster else agenda.work
        ledger = SuiteLedger(store, run, work, options.repeat, budget, tell, scoring)
        batch = Batch(supervisor, ledger, _settings(plan, agenda, budget), size, workers)
        complete = batch.run(chore=draft.advance if reports and run.tally.total >= DRAFT_FROM_CASES else None)
        supervisor.note_files(ledger.info)
        run = replace(
            run,
            state=State.FINISHED if complete else State.STOPPED,
            finished_at_ms=now_ms(),
            report_path=plan.project.show(plan.report_path) if complete and reports else None,
            tally=run.tally.plus(ledger.verdicts),
            spending=ledger.spending,
            workflow_json=secrets.stored(ledger.info.to_json()),
        )
        _close(store, run, plan.report_path, draft)
        tell([SuiteEnded(run)])
    return run


def _close(store: Store, run: SuiteRun, report_path: Path, draft: Draft) -> None:
    """A run is not finished until its report is written, so that resuming it can make up for a full disk."""
    try:
        if run.report_path:
            write_report(store, run, report_path, draft.chunks())
    except StorageError as error:
        run = replace(run, state=State.STOPPED, report_path=None)
        raise StorageError(f"{error} Every result is stored: --resume writes the report.") from None
    finally:
        with store.writing():
            suite_runs.update_suite_run(store, run)


def _workers(plan: Plan, supervisor: Supervisor, size: int) -> int | None:
    """On a cluster there is a runner for each of its workers, all loaded before the first case starts."""
    options = plan.options
    if supervisor.cluster is None:
        return options.workers
    workers = options.workers or supervisor.cluster.size
    supervisor.muster(min(workers, size, MAX_AUTO if options.concurrency == "auto" else options.concurrency))
    return workers


def _portable(store: Store, work: Work) -> Work:
    """A run whose scratch files may be on another machine starts over."""
    from smithers_tui.engine.tools.workspace import wrote_files

    return work._replace(resumes=None) if work.resumes and wrote_files(runs.attempts(store, work.resumes)) else work


def _open(store: Store, plan: Plan, agenda: Agenda, stack: ExitStack) -> SuiteRun:
    """Stores the run with all its rows, and owns it until `stack` closes."""
    with store.writing():
        run = (
            _reopen(store, plan, agenda) if agenda.resumes else suite_runs.add_suite_run(store, _new_run(plan, agenda))
        )
        if not stack.enter_context(store.owning(run.lock)):
            raise InvalidInput(f"Another process is running {run.suite} #{run.number}.")
        results.add_cases(store, ((work.entry.digest, secrets.mask_json(work.entry.source)) for work in agenda.work))
        results.put_rows(store, run.id, agenda.rows)
        if plan.shard:
            shards.put_stamp(store, run.id, plan.shard)
    return run


def _settings(plan: Plan, agenda: Agenda, budget: Budget) -> RunSettings:
    options = plan.options
    return RunSettings(
        max_concurrency=options.max_concurrency,
        timeout=options.timeout,
        patches={**plan.patches, **agenda.patches},
        metered=budget.limited,
        tools=options.tool_settings(plan.project.root, plan.hidden),
        allow_side_effects=options.allow_side_effects,
        stubs=options.stubs,
        concurrency=MAX_AUTO if options.concurrency == "auto" else options.concurrency,
        adaptive=options.concurrency == "auto",
        artifact=str(options.optimization) if options.optimization else None,
    )


def _reopen(store: Store, plan: Plan, agenda: Agenda) -> SuiteRun:
    assert agenda.resumes
    before, now = agenda.resumes, _new_run(plan, agenda)
    info = now.workflow.having_seen(before.workflow.code, before.workflow.prompts)
    kept = {name: getattr(before, name) for name in ("id", "number", "label", "started_at_ms", "spending")}
    run = replace(now, workflow_json=secrets.stored(info.to_json()), **kept)
    suite_runs.update_suite_run(store, run)
    results.clear_rows(store, run.id)
    return run


def _new_run(plan: Plan, agenda: Agenda) -> SuiteRun:
    info, patches = plan.info, {**plan.patches, **agenda.patches}
    patched = [task._replace(template=patches.get(task.id, task.template)) for task in info.tasks]
    return SuiteRun(
        suite=plan.suite,
        label=plan.label,
        kind=agenda.kind,
        workflow_path=plan.project.show_workflow(plan.workflow),
        cases_path=plan.project.show(plan.cases.path),
        report_path=None,
        partial=len(plan.selected) < len(plan.cases.entries),
        cause=agenda.cause,
        started_at_ms=now_ms(),
        options_json=plan.options.model_dump_json(exclude_defaults=True),
        workflow_json=secrets.stored(info._replace(tasks=patched).to_json()),
        git_commit=plan.git_commit,
        tally=Tally.of(row.verdict for row in agenda.rows if not row.carried),
        spending={},
    )


def _unfailing(listeners: list[Listener | None]) -> Listener:
    """A broken listener is dropped; it must not end the run."""
    working = [listener for listener in listeners if listener]

    def tell(events: list[Event]) -> None:
        for listener in list(working):
            try:
                listener(events)
            except Exception:
                logging.getLogger("smithers").exception("A listener failed and will hear no more events")
                working.remove(listener)

    return tell

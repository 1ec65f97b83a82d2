"""`--resume`: the work that a stored suite run has left."""

from smithers_tui.engine.store import results, runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.execution import Agenda, blank_row, fresh_agenda
from smithers_tui.engine.suite.ledger import Work
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.suite.results import Row, Verdict
from smithers_tui.engine.workflow.records import NESTED, AttemptState


def agenda_of(plan: Plan) -> Agenda:
    """Every selected case; or, when resuming, those with no real verdict yet, each from its last finished task."""
    if plan.resumes is None:
        return fresh_agenda(plan)
    rows, work = [], []
    with Store(plan.project.root) as store:
        before = {row.case_id: row for row in results.rows(store, plan.resumes.id) if not row.carried}
        for position, entry in zip(plan.selected, plan.entries, strict=True):
            row = before.get(entry.id)
            if row and row.verdict in (Verdict.PASS, Verdict.FAIL) and row.meaning == entry.meaning:
                rows.append(row._replace(position=position, line=entry.line))
                continue
            same_run = row is not None and row.run_digest == entry.run_digest and plan.options.repeat == 1
            resumes = row.run_key if row and same_run and _can_continue(store, row, plan.resumes.id) else None
            rows.append(blank_row(position, entry)._replace(run_key=resumes, origin=resumes and plan.resumes.id))
            work.append(Work(rows[-1], entry, earlier_grade=row and row.grade_id, resumes=resumes))
    return Agenda(rows, work, resumes=plan.resumes)


def _can_continue(store: Store, row: Row, suite_run: int) -> bool:
    """Not from a journal that no longer fits, that hides a swallowed fault, or whose scratch files are gone."""
    from smithers_tui.engine.tools.workspace import wrote_files

    if row.run_key is None or row.origin != suite_run or row.cause == "replay mismatch":
        return False
    if row.verdict == Verdict.FAIL and runs.run_record(store, row.run_key).timed_out:
        return False
    attempts = runs.attempts(store, row.run_key)
    swallowed = any(attempt.state == AttemptState.FAULT and NESTED in attempt.call for attempt in attempts)
    return not swallowed and not (row.verdict and wrote_files(attempts))

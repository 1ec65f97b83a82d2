"""Suite runs that start from the run on screen: rerun some cases, grade one again, or try a prompt."""

from collections.abc import Mapping
from dataclasses import replace

from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind
from smithers_tui.engine.suite.execution import Agenda, fresh_agenda
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.suite.results import Row
from smithers_tui.engine.triage.reuse import Known, Reuse


def regrade_agenda(plan: Plan, rows: list[Row], cause: str) -> Agenda:
    """Grades the selected cases against their stored runs, where they still have the same input."""
    known, agenda = Known(rows), fresh_agenda(plan, rows)
    with Store(plan.project.root) as store:
        reuse = Reuse(store, plan, known)
        work = [
            reuse.regrade(item.row.position, item.entry, row)
            if (row := known.graded.get(item.entry.id))
            and row.run_digest == item.entry.run_digest
            and plan.options.repeat == 1
            and reuse.standing(row.origin).current
            else reuse.rerun(item.row.position, item.entry)
            for item in agenda.work
        ]
    return replace(agenda, work=work, kind=Kind.WATCH, cause=cause)


def trial_agenda(plan: Plan, rows: list[Row], patches: Mapping[str, str]) -> Agenda:
    """Runs the selected cases with these templates, replaying the tasks that they do not affect."""
    with Store(plan.project.root) as store:
        reuse = Reuse(store, plan, Known(rows))
        work = [reuse.rerun(position, entry) for position, entry in zip(plan.selected, plan.entries, strict=True)]
    return Agenda([item.row for item in work], work, Kind.TRIAL, f"trying a prompt for {', '.join(patches)}", patches)

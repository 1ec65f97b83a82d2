"""Adds what judged scorers cost to the suite run that they scored. They finish after its report is first written."""

from contextlib import suppress
from dataclasses import replace

from smithers_tui.engine.scoring.records import SCORERS
from smithers_tui.engine.store import scores, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.report import write_report
from smithers_tui.engine.workflow.records import NO_SPEND, Spend

HEAD_BYTES = 1000


def bill(store: Store, run_key: int, spend: Spend) -> None:
    """`run_key` is that of any of its cases. A real run has no suite run, and its scores hold their own cost."""
    with store.writing():
        if (owner := scores.suite_run_of(store, run_key)) is None:
            return
        run = suite_runs.suite_run(store, owner)
        run = replace(run, spending=run.spending | {SCORERS: run.spending.get(SCORERS, NO_SPEND).plus(spend)})
        scores.set_suite_spending(store, run.id, run.spending)
    if run.report_path and _report_is_its_own(store, run):
        write_report(store, run, store.root / run.report_path)


def _report_is_its_own(store: Store, run: SuiteRun) -> bool:
    """In the TUI, a later run may have replaced the report, or be about to."""
    if suite_runs.history(store, run.suite, limit=1)[0].id == run.id:
        with suppress(OSError), (store.root / (run.report_path or "")).open("rb") as file:
            return f'"startedAtMs": {run.started_at_ms},'.encode() in file.read(HEAD_BYTES)
    return False

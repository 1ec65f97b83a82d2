"""What `smithers eval` prints."""

from itertools import islice
from typing import Any

from smithers_tui.cli import output
from smithers_tui.cli.progress import ProgressBar
from smithers_tui.engine.errors import Stopped
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import State, SuiteRun
from smithers_tui.engine.suite.execution import execute
from smithers_tui.engine.suite.plan import Plan, make_plan
from smithers_tui.engine.suite.report import report_chunks, shareable_results
from smithers_tui.engine.workflow.records import Fault
from smithers_tui.text.exit_codes import Exit, for_verdict
from smithers_tui.text.lines import BLANK, Line, indented, line
from smithers_tui.text.plans import note_lines, plan_lines
from smithers_tui.text.results import badge, headline, result_lines, tally_spans
from smithers_tui.text.units import duration, pass_rate, spent

MAX_REDS_SHOWN = 50


def dry_run(project: Project, flags: dict[str, Any], supervisor: Supervisor, style: str) -> Exit:
    plan = make_plan(project, flags, supervisor, dry_run=True)
    if style == "text":
        ids = [line(entry.id, indent=2) for entry in plan.entries]
        output.show(
            [line((plan.suite, "bold"), " (dry run: nothing is run or written)"), *ids, BLANK, *plan_lines(plan)]
        )
        output.show(note_lines(plan.info))
    else:
        output.document({"suite": plan.to_json()})
    return Exit.OK


def evaluate(project: Project, flags: dict[str, Any], supervisor: Supervisor, style: str) -> Exit:
    plan = make_plan(project, flags, supervisor)
    run = run_with_progress(plan, supervisor)
    print_run(project, run, style)
    return for_verdict(run.tally.verdict)


def run_with_progress(plan: Plan, supervisor: Supervisor) -> SuiteRun:
    output.show(note_lines(plan.info), err=True)
    with ProgressBar() as bar:
        run = execute(plan, supervisor, bar)
    if run.state != State.FINISHED:
        raise Stopped(f"Stopped after {run.tally.done} of {run.tally.total} cases. They are kept in the store.")
    return run


def print_run(project: Project, run: SuiteRun, style: str) -> None:
    with Store(project.root) as store:
        if style == "text":
            output.show([*red_lines(store, run), *summary_lines(run)])
            return
        chunks = report_chunks(store, run)
        output.stream([b'{"eval": '])
        output.stream(chunk.replace(b"\n", b"") for chunk in chunks) if style == "jsonl" else output.stream(chunks)
        output.stream([b"}\n"])


def red_lines(store: Store, run: SuiteRun, only: set[str] | None = None) -> list[Line]:
    """Each red case and why. A fault that hits many cases is explained once."""
    lines: list[Line] = []
    explained: set[Fault] = set()
    reds = (result for result in shareable_results(store, run, red_only=True) if only is None or result.case_id in only)
    for result in islice(reds, MAX_REDS_SHOWN):
        fault = result.grade.fault
        note = f"  {fault.code}, as above" if fault and fault in explained else f"  {headline(result)}"
        lines.append(line((result.case_id, "bold"), (note, "dim"), lead=[badge(result.grade.verdict)]))
        if fault not in explained:
            lines += [*indented(result_lines(result, only_red=True, spaced=False), 2), BLANK]
        if fault:
            explained.add(fault)
    if next(reds, None):
        lines.append(line(("More red cases are in the report and in the TUI.", "dim")))
    return [*lines, BLANK] if lines and lines[-1] != BLANK else lines


def summary_lines(run: SuiteRun) -> list[Line]:
    title = (f"{run.suite} #{run.number}  ", "bold")
    return [
        line(title, *tally_spans(run.tally), pass_rate(run.tally), lead=[badge(run.tally.verdict)]),  # type: ignore[arg-type]
        line((f"{duration(run.duration_ms)}, {spent(run.spend)}. Report: {run.report_path}", "dim"), indent=6),
    ]

"""What `smithers eval` prints."""

import gc
from itertools import islice
from typing import Any

from smithers_tui.cli import output
from smithers_tui.cli.progress import ProgressBar
from smithers_tui.engine.compare.gate import Gate
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.plan import make_plan
from smithers_tui.engine.suite.report import report_chunks, shareable_results
from smithers_tui.engine.workflow.records import Failure, Fault
from smithers_tui.exports.api import evaluate_and_export, export_paths
from smithers_tui.text.comparisons import gate_lines
from smithers_tui.text.exit_codes import Exit, for_verdict
from smithers_tui.text.lines import BLANK, Line, field, indented, line
from smithers_tui.text.plans import note_lines, plan_lines
from smithers_tui.text.results import badge, headline, result_lines, tally_spans
from smithers_tui.text.units import duration, pass_rate, spent

MAX_REDS_SHOWN = 50


def dry_run(project: Project, flags: dict[str, Any], supervisor: Supervisor, style: str) -> Exit:
    plan = make_plan(project, flags, supervisor, dry_run=True)
    exports = [field(name.title(), project.show(path)) for name, path in export_paths(plan).items()]
    if style == "text":
        ids = [line(entry.id, indent=2) for entry in plan.entries]
        output.show(
            [line((plan.suite, "bold"), " (dry run: nothing is run or written)"), *ids, BLANK, *plan_lines(plan)]
        )
        output.show([*exports, *note_lines(plan.info)])
    else:
        output.document({"suite": plan.to_json()})
    return Exit.OK


def evaluate(project: Project, flags: dict[str, Any], supervisor: Supervisor, style: str) -> Exit:
    plan = make_plan(project, flags, supervisor)
    # Looking through all that the imports made would hold up every case at once.
    gc.freeze()
    output.show(note_lines(plan.info), err=True)
    with ProgressBar() as bar:
        result = evaluate_and_export(plan, supervisor, bar)
    print_run(project, result.run, style, result.baseline)
    return for_verdict((result.baseline or result.summary).verdict)


def print_run(project: Project, run: SuiteRun, style: str, gate: Gate | None = None) -> None:
    with Store(project.root) as store:
        if style == "text":
            output.show([*red_lines(store, run), *summary_lines(run)])
            output.show([BLANK, *gate_lines(gate)] if gate else [])
            return
        chunks = report_chunks(store, run)
        output.stream([b'{"eval": '])
        output.stream((chunk.replace(b"\n", b"") for chunk in chunks) if style == "jsonl" else chunks)
        output.stream([f', "baseline": {dumps(gate.to_json())}}}\n'.encode() if gate else b"}\n"])


def red_lines(store: Store, run: SuiteRun, *, fresh_only: bool = False) -> list[Line]:
    """Each red case and why. A fault or an unexpected error that ends many cases is explained once."""
    lines: list[Line] = []
    explained: set[Fault | Failure] = set()
    reds = shareable_results(store, run, red_only=True, fresh_only=fresh_only)
    for result in islice(reds, MAX_REDS_SHOWN):
        ending = result.grade.fault or (None if result.grade.assertions[0].passed else result.error)
        note = f"  {ending.code}, as above" if ending and ending in explained else f"  {headline(result)}"
        lines.append(line((result.case_id, "bold"), (note, "dim"), lead=[badge(result.grade.verdict)]))
        if ending not in explained:
            lines += [*indented(result_lines(result, only_red=True), 2), BLANK]
        if ending:
            explained.add(ending)
    if next(reds, None):
        lines.append(line(("More red cases are in the report and in the TUI.", "dim")))
    return [*lines, BLANK] if lines and lines[-1] != BLANK else lines


def summary_lines(run: SuiteRun) -> list[Line]:
    title = (f"{run.suite} #{run.number}  ", "bold")
    return [
        line(title, *tally_spans(run.tally), pass_rate(run.tally), lead=[badge(run.tally.verdict)]),  # type: ignore[arg-type]
        line((f"{duration(run.duration_ms)}, {spent(run.spend)}. Report: {run.report_path}", "dim"), indent=6),
    ]

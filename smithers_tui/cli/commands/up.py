import sys
from typing import Any

import click

from smithers_tui.cli import flags, output
from smithers_tui.cli.real_runs import driving, json_value, print_result
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.text.exit_codes import Exit, for_status
from smithers_tui.text.lines import line


@click.command("up")
@click.argument("workflow", required=False, type=click.Path())
@click.option("-i", "--input", "text", metavar="JSON", help="The workflow's arguments, as an object; - reads stdin.")
@click.option("--run-id", metavar="ID", help="A name for the run, or with --resume the run to continue.")
@click.option("--resume", is_flag=True, help="Continue a run; with no run id, every run whose timer is due.")
@flags.optimization
@click.option("--max-concurrency", metavar="N", help="Tasks at once. [default: 4]")
@click.option("--agent-model", metavar="MODEL", help="Use this model for every Agent.")
@click.option("--judge-provider", metavar="NAME", help="The provider of judged scorers. [default: the workflow's own]")
@click.option("--judge-model", metavar="MODEL", help="Their model.")
@flags.tooling
@flags.output_format()
def command(
    workflow: str | None, text: str | None, run_id: str | None, resume: bool, style: str, **options: Any
) -> int:
    """Run a workflow for real, side effects included.

    Exits 0 when it finishes, 1 if it fails, 2 if it is cancelled, and 3 when it has to wait.
    """
    if resume and text is not None:
        raise click.UsageError("A run keeps the input that it began with, so --resume takes no --input.")
    if not resume and not workflow:
        raise click.UsageError("Name a workflow, or pass --resume.")
    given = json_value(sys.stdin.read() if text == "-" else text or "{}", "--input")
    if not isinstance(given, dict):
        raise InvalidInput("--input must be a JSON object.")
    with driving(flags.given(options)) as driver:
        if not resume:
            return print_result(driver.start(workflow or "", given, run_id), style)
        if run_id := run_id or (workflow if workflow and driver.has_run(workflow) else None):
            return print_result(driver.resume(run_id), style)
        return _print_woken(list(driver.wake_due(workflow)), style)


def _print_woken(woken: list[Any], style: str) -> Exit:
    runs = [run for run in woken if not isinstance(run, InvalidInput)]
    for error in woken:
        if isinstance(error, InvalidInput):
            output.error(str(error))
    if style == "text":
        output.show([line(f"{run.run_id}: {run.status}") for run in runs] or [line("No run was woken.")])
    else:
        output.document({"runs": [run.to_json() for run in runs]})
    codes = {for_status(run.status) for run in runs} | ({Exit.INVALID} if len(runs) < len(woken) else set())
    return next((code for code in (Exit.INVALID, Exit.FAILED, Exit.CANCELLED, Exit.WAITING) if code in codes), Exit.OK)

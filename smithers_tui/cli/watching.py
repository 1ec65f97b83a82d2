"""What `smithers eval --watch` prints."""

import sys
from typing import Any

import click

from smithers_tui.cli import output
from smithers_tui.cli.evaluating import print_run, red_lines, summary_lines
from smithers_tui.cli.progress import ProgressBar
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.triage.watch import Broken, Notice, Paused, Round, Watch
from smithers_tui.text.exit_codes import Exit
from smithers_tui.text.lines import BLANK, line
from smithers_tui.text.plans import note_lines
from smithers_tui.text.rounds import flip_spans
from smithers_tui.text.units import money, spent


def watch(project: Project, flags: dict[str, Any], supervisor: Supervisor, style: str, *, poll: bool) -> int:
    def notify(notice: Notice) -> None:
        if isinstance(notice, Round):
            _print_round(project, notice, style)
        elif isinstance(notice, Broken):
            output.error(notice.message)
            if style != "text":
                output.document({"code": "INVALID_INPUT", "message": notice.message})
        elif isinstance(notice, Paused):
            output.show([line((f"Paused: --max-cost {money(notice.max_cost)} is spent.", "incon"))], err=True)

    with (
        ProgressBar() as bar,
        Watch(project, flags, supervisor, bar, notify, poll=poll) as session,
        output.stopping_on_signals(session.close),
    ):
        while session.run():
            with output.stopping_on_signals(_abort):
                if not (sys.stdin.isatty() and click.confirm("Allow as much again?", err=True)):
                    return Exit.INCONCLUSIVE
    return output.signal_exit() or Exit.OK


def _abort() -> None:
    raise click.Abort


def _print_round(project: Project, round: Round, style: str) -> None:
    run = round.run
    if style != "text":
        print_run(project, run, style)
    else:
        with Store(project.root) as store:
            reds = red_lines(store, run, fresh_only=bool(run.cause))
        output.show([BLANK, line((f"── {run.cause or 'first run'}", "accent")), *reds, *summary_lines(run)])
    said = [line(*flip_spans(round.fixed, round.broke), indent=6)] if run.cause else note_lines(run.workflow)
    output.show([*said, line((f"Watching; {spent(round.spent)} so far. Ctrl-C ends it.", "dim"), indent=6)], err=True)

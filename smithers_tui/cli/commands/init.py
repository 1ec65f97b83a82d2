from pathlib import Path

import click

from smithers_tui.cli import output
from smithers_tui.text.lines import BLANK, line


@click.command("init")
@click.argument("workflow_id", metavar="[ID]", default="triage")
def command(workflow_id: str) -> None:
    """Add a workflow, a suite and smithers.toml here.

    They pass as they are, with no key. Nothing is overwritten.
    """
    from smithers_tui.engine.scaffold import scaffold

    for path, written in scaffold(Path.cwd(), workflow_id).items():
        output.show([line(("created  ", "pass") if written else ("kept     ", "dim"), path)])
    output.show([BLANK, line("Next: `smithers` opens the TUI, and `smithers eval --suite smoke` runs the suite.")])

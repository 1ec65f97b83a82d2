from __future__ import annotations

import os
import sys
from typing import Any

import click

from smithers_tui.cli import export_flags, flags, output


@click.command("tui")
@flags.suite
@flags.running
@flags.evaluating
@export_flags.exporting
def command(watch: bool, poll: bool, **options: Any) -> int:
    """Open the project in the terminal UI.

    With a workflow, --cases or --suite, runs that suite at once. Other flags apply to every run.
    With a report file in place of the workflow, opens that report.
    """
    if not output.has_terminal():
        click.echo(click.get_current_context().get_help())
        return 0
    return open_tui(flags.given(options), watch=watch, poll=poll)


def open_tui(given: dict[str, Any] | None = None, *, watch: bool = False, poll: bool = False) -> int:
    from smithers_tui.engine.runner.nursery import Nursery

    # At its usual 60 frames a second, Textual can hold a key's effect back for 30 ms.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    with Nursery() as nursery:
        from smithers_tui.tui.app import SmithersApp
        from smithers_tui.tui.launch import Launch

        # The screen shares the GIL with the engine's thread, and should get it back quickly.
        sys.setswitchinterval(0.001)
        app = SmithersApp(Launch.checked(given or {}, watch=watch, poll=poll), nursery)
        app.run()
        if app.bug:
            raise app.bug
        return int(app.return_code or 0)

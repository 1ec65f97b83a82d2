from typing import Any

import click

from smithers_tui.cli import export_flags, flags


@click.command("compare")
@click.argument("old", metavar="A", type=click.Path())
@click.argument("new", metavar="B", type=click.Path())
@click.option("-s", "--suite", metavar="NAME", help="The suite whose runs are meant.")
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 if a case regressed; 5 if a pass lost its verdict.")
@export_flags.exporting
@click.option("--force", is_flag=True, help="Let an export replace a file that is not one.")
@flags.output_format()
def command(old: str, new: str, suite: str | None, fail_on_regression: bool, style: str, **exports: Any) -> int:
    """Show what changed from run A to run B.

    Each is a report file, the label or number of a stored run, or "baseline" for the pinned one.
    """
    from smithers_tui.cli.comparing import compare

    return compare(old, new, suite, style, exports, fail_on_regression=fail_on_regression)

from pathlib import Path

import click

from smithers_tui.cli import flags, output


@click.command("apply")
@click.argument("artifact", type=flags.FILE)
@click.option("-y", "--yes", is_flag=True, help="Write without asking.")
@click.option("--undo", is_flag=True, help="Put the earlier prompts back.")
@flags.output_format()
def command(artifact: str, yes: bool, undo: bool, style: str) -> int:
    """Write an artifact's patches into the prompts' source.

    Shows the edit and the artifact's verdict first. Every patch is applied or none is, and no other byte changes.
    """
    from smithers_tui.cli.optimizing import apply

    return apply(Path(artifact).absolute(), style, undo=undo, agreed=yes, can_ask=output.has_terminal())

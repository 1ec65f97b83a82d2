import os

import click

from smithers_tui.cli import output
from smithers_tui.cli.commands.tui import open_tui
from smithers_tui.cli.session import supervising
from smithers_tui.text.lines import line


@click.command("demo")
@click.option("--agent-model", metavar="MODEL", help="Run the example on a real model, not on stand-ins.")
def command(agent_model: str | None) -> int:
    """Run a scratch copy of the example; needs no key.

    Without a terminal it prints the results as `eval` does. The example has failing cases on purpose.
    """
    from smithers_tui.engine.scaffold import copy_example

    folder = copy_example()
    if agent_model:
        from dotenv import load_dotenv

        # The scratch copy has no .env, and the keys must not be copied there.
        load_dotenv(".env")
    os.chdir(folder)
    given = {"suite": "support", **({"agent_model": agent_model} if agent_model else {})}
    try:
        if output.has_terminal():
            return open_tui(given)
        with supervising() as supervisor:
            from smithers_tui.cli.evaluating import evaluate
            from smithers_tui.engine.project import Project

            return evaluate(Project(folder), given, supervisor, "text")
    finally:
        output.show([line(f"The demo project is in {folder}. Run `smithers` there to open it again.")], err=True)

import click

from smithers_tui.cli import flags
from smithers_tui.cli.real_runs import print_result


@click.command("inspect")
@click.argument("run_id", metavar="RUN")
@flags.output_format()
def command(run_id: str, style: str) -> None:
    """Show a stored run, with every attempt."""
    from smithers_tui.engine.durable.views import find_run, read_run
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.store.database import Store

    with Store(Project.find().root, create=False) as store:
        print_result(read_run(store, find_run(store, run_id).key), style, whole=True)

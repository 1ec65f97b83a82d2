from typing import Any

import click

from smithers_tui.cli import flags


@click.command("scores")
@click.argument("run_id", required=False)
@click.option("--node", metavar="TASK", help="Only this task's scores.")
@click.option("--scorer", metavar="ID", help="Only this scorer's, by its id or its name on the task.")
@click.option("--workflow", metavar="WORKFLOW", help="Only this workflow's.")
@click.option("--since", metavar="AGE", help="Only those made in the last 30m, 12h, 7d or 4w.")
@click.option("--aggregate", is_flag=True, help="Sum up each scorer, over all runs unless one is named.")
@click.option(
    "--by",
    metavar="GROUP",
    multiple=True,
    help="Also group by node, workflow, and hour, day or week. Repeatable; implies --aggregate.",
)
@click.option("--errors", is_flag=True, help="List the latest scorer errors.")
@flags.output_format()
def command(aggregate: bool, by: tuple[str, ...], errors: bool, style: str, **chosen: Any) -> None:
    """Show a run's scores, or sum up many.

    With no RUN_ID, it shows the run that was scored last.
    """
    if errors and (aggregate or by):
        raise click.UsageError("--errors lists errors and --aggregate counts them; give one or the other.")
    from smithers_tui.cli import scoring
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.scoring.aggregates import Selection
    from smithers_tui.engine.store.database import Store

    selection = Selection(**chosen)
    with Store(Project.find().root, create=False) as store:
        if aggregate or by:
            scoring.print_aggregates(store, selection, [name for names in by for name in names.split(",")], style)
        elif errors:
            scoring.print_errors(store, selection, style)
        else:
            scoring.print_run(store, selection, style)

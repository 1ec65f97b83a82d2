from typing import Any

import click

from smithers_tui.cli import flags
from smithers_tui.cli.session import supervising


@click.command("score")
@click.argument("workflow", type=click.Path())
@click.option("--run", "runs", metavar="RUN_ID", multiple=True, help="Only this run. Repeatable.")
@click.option("--node", metavar="TASK", help="Only this task's outputs.")
@click.option("--scorer", metavar="ID", help="Only this scorer, by its id or its name on the task.")
@click.option("--since", metavar="AGE", help="Only outputs of the last 30m, 12h, 7d or 4w.")
@click.option("--limit", metavar="N", type=int, help="Make at most N scores, newest outputs first.")
@click.option("--again", is_flag=True, help="Also score outputs that the scorer has already scored.")
@click.option("--sampling/--no-sampling", default=True, help="Keep to each scorer's sampling rate. [default: on]")
@click.option("--agent-model", metavar="MODEL", help="Use this model for every Agent, and so for its judge.")
@click.option("--judge-provider", metavar="NAME", help="The provider of judged scorers. [default: the workflow's own]")
@click.option("--judge-model", metavar="MODEL", help="The model of judged scorers that name none.")
@click.option("--max-cost", metavar="DOLLARS", help="Make no more calls once this is spent.")
@click.option("-n", "--dry-run", is_flag=True, help="Count what is due; score and write nothing.")
@flags.output_format()
def command(style: str, **options: Any) -> int:
    """Score a workflow's stored runs with the scorers that it has now.

    No task runs again. Exits 5 if any scorer ended in an error.
    """
    with supervising() as supervisor:
        from smithers_tui.cli.scoring_history import score
        from smithers_tui.engine.scoring.batch import Request

        request = Request(**{name: options.pop(name) for name in Request.__annotations__})
        return score(request, flags.given(options), supervisor, style)

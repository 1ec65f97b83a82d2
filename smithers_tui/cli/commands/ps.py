import click

from smithers_tui.cli import flags, output
from smithers_tui.text.lines import line


@click.command("ps")
@click.option("-a", "--all", "evals", is_flag=True, help="Include the runs of evals.")
@click.option(
    "-l", "--limit", type=click.IntRange(0, 10**9), default=50, help="How many besides those that wait. [default: 50]"
)
@flags.output_format()
def command(evals: bool, limit: int, style: str) -> None:
    """List stored runs, the waiting ones first."""
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.store import real_runs
    from smithers_tui.engine.store.database import Store
    from smithers_tui.text.runs import entry_line

    with Store(Project.find().root, create=False) as store:
        entries = real_runs.listing(store, evals=evals, limit=limit)
    if style != "text":
        output.document({"runs": [entry.to_json() for entry in entries]})
        return
    width = max((len(entry.run_id) for entry in entries), default=0)
    output.show(
        [entry_line(entry, width) for entry in entries] or [line("No runs. `smithers up WORKFLOW` starts one.")]
    )

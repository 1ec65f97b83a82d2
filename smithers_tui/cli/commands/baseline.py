import click

from smithers_tui.cli import output
from smithers_tui.text.lines import line


@click.command("baseline")
@click.argument("reference", metavar="RUN")
@click.option("-s", "--suite", metavar="NAME", help="The suite whose run is meant.")
def command(reference: str, suite: str | None) -> None:
    """Pin a stored run as its suite's baseline.

    RUN is a label or a number. The TUI and `smithers compare baseline B` measure against it.
    """
    from smithers_tui.engine.compare.comparison import find_side, is_report
    from smithers_tui.engine.errors import InvalidInput
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.store import suite_runs
    from smithers_tui.engine.store.database import Store

    if is_report(reference):
        raise InvalidInput("Only a stored run can be pinned. For a report, use `smithers eval --baseline`.")
    with Store(Project.find().root, create=False) as store:
        side = find_side(store, reference, suite)
        suite_runs.set_baseline(store, side.run.suite, side.run.id)
    output.show([line(f"{side.run.suite} {side.name} is now the baseline.")])

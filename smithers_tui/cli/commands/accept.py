import click

from smithers_tui.cli import output
from smithers_tui.text.lines import line


@click.command("accept")
@click.argument("case_id", metavar="CASE")
@click.option("-s", "--suite", metavar="NAME", help="The case's suite, if there are several.")
@click.option("-y", "--yes", is_flag=True, help="Write without asking.")
def command(case_id: str, suite: str | None, yes: bool) -> int:
    """Make a failing case expect what it last got.

    Shows the edit first, and changes no byte outside that case.
    """
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.triage.accept import propose_for_latest
    from smithers_tui.text.edits import edit_lines

    edit = propose_for_latest(Project.find(), suite, case_id)
    output.show(edit_lines(edit))
    if not (yes or (output.has_terminal() and click.confirm("Write it?"))):
        output.show([line("Nothing was written. Pass --yes to write it.")], err=True)
        return 1
    edit.apply()
    return 0

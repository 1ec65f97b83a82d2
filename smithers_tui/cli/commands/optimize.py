from typing import Any

import click

from smithers_tui.cli import flags
from smithers_tui.cli.session import supervising


@click.command("optimize")
@flags.suite
@click.option("-p", "--provider", metavar="NAME", help="The optimizer's, or heuristic. [default: the workflow's own]")
@click.option("-m", "--model", metavar="MODEL", help="The optimizer's model.")
@click.option("--node", metavar="TASK", multiple=True, help="Change only this task's prompt. Repeatable.")
@click.option("--max-calls", metavar="N", help="The workflow's model calls in all. [default: scaled to the suite]")
@click.option("--max-cost", metavar="DOLLARS", help="The cost of all calls, the judge's and optimizer's too.")
@click.option("--holdout", metavar="SHARE", help="Cases that the optimizer never sees. [default: 0.2 from 20 cases]")
@click.option("--seed", metavar="N", help="The seed of the held-out cases and of the search. [default: 0]")
@click.option("--min-improvement", metavar="SCORE", help="The least gain that is kept. [default: 0.000001]")
@click.option("-a", "--artifact", type=flags.FILE, help="Where it goes. [default: in .smithers/optimizations]")
@click.option("--report-dir", type=click.Path(file_okay=False), help="Where the two reports go, kept or not.")
@click.option("--markdown", type=flags.FILE, help="Also write the review here, for a pull request.")
@click.option("--resume", is_flag=True, help="Go on with the suite's last optimization, without paying again.")
@click.option("--verify", type=flags.FILE, help="Search for nothing; measure this artifact's patches.")
@flags.running
@click.option("-n", "--dry-run", is_flag=True, help="Check and show the plan; run and write nothing.")
@flags.output_format()
def command(dry_run: bool, style: str, **options: Any) -> int:
    """Rewrite prompts, and keep only a real improvement.

    Changes no source file; `smithers apply` does. Ctrl-C ends the search and verifies its best so far.
    Exits 0 with an artifact or nothing to do, 1 for no improvement, 4 for invalid input, and 5 if inconclusive.
    """
    with supervising() as supervisor:
        from smithers_tui.cli import optimizing
        from smithers_tui.engine.project import Project

        run = optimizing.dry_run if dry_run else optimizing.optimize
        return run(Project.find(), flags.given(options), supervisor, style)

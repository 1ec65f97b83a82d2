from typing import Any

import click

from smithers_tui.cli import export_flags, flags
from smithers_tui.cli.session import supervising


@click.command("eval")
@flags.suite
@flags.running
@flags.evaluating
@export_flags.exporting
@click.option("-n", "--dry-run", is_flag=True, help="Check and show the plan; run and write nothing.")
@flags.output_format("jsonl")
def command(dry_run: bool, watch: bool, poll: bool, style: str, **options: Any) -> int:
    """Run a suite and write its report.

    WORKFLOW is a path or an id in .smithers/workflows; it can be left out where the suite's workflow is known.
    Exits 0 if all pass, 1 for a real failure, 4 for invalid input, and 5 if every red case is inconclusive.
    """
    if watch and (style == "json" or options["baseline"]):
        raise click.UsageError("--watch has many results: it takes --format jsonl, not json, and no --baseline.")
    if watch and (exports := [name for name in export_flags.NAMES if options[name]]):
        raise click.UsageError(f"--watch has many results, and --{exports[0]} holds one. Leave out one of them.")
    with supervising() as supervisor:
        from smithers_tui.cli import evaluating
        from smithers_tui.engine.project import Project

        if watch and not dry_run:
            from smithers_tui.cli import watching

            return watching.watch(Project.find(), flags.given(options), supervisor, style, poll=poll)
        run = evaluating.dry_run if dry_run else evaluating.evaluate
        return run(Project.find(), flags.given(options), supervisor, style)

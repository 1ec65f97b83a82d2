import click

from smithers_tui.cli import flags, output
from smithers_tui.text.lines import line

_MAX_NAMED = 8


@click.command("prune")
@click.option(
    "--keep",
    type=click.IntRange(min=1, max=10**9),
    default=20,
    metavar="N",
    help="Evals to keep of each suite, and as many watch rounds and trials. [default: 20]",
)
@click.option(
    "--keep-real",
    type=click.IntRange(min=0, max=10**9),
    default=1000,
    metavar="N",
    help="Real runs to keep of each workflow. [default: 1000]",
)
@click.option("-n", "--dry-run", is_flag=True, help="Say what would be removed; remove nothing.")
@flags.output_format()
def command(keep: int, keep_real: int, dry_run: bool, style: str) -> None:
    """Delete old runs, with their scores, and shrink the store.

    Baselines stay, as does whatever is running, waiting or can be resumed, and whatever a kept run draws on.
    Reports and artifacts are never touched.
    """
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.store.database import Store
    from smithers_tui.engine.store.pruning import prune
    from smithers_tui.text.units import plural

    with Store(Project.find().root, create=False) as store:
        pruned = prune(store, keep, keep_real, dry_run=dry_run)
    if style == "json":
        output.document({"pruned": {"dryRun": dry_run, **pruned.to_json()}})
        return
    removed = [
        *(f"{suite}: {plural(len(found), 'run')} ({_numbers(found)})" for suite, found in pruned.suite_runs.items()),
        *(f"{suite}: {plural(count, 'trial')}" for suite, count in pruned.trials.items()),
        *(f"{workflow}: {plural(count, 'real run')}" for workflow, count in pruned.real_runs.items()),
    ]
    if removed:
        removed.append(f"with them, {plural(pruned.case_runs, 'case run')} and {plural(pruned.scores, 'score')}")
    title = "Nothing to remove." if not removed else "Would remove" if dry_run else "Removed"
    shrunk = f", down from {pruned.bytes_before / 1e6:,.1f} MB" * (pruned.bytes_after < pruned.bytes_before)
    output.show(
        [
            line((title, "bold")),
            *(line(text, indent=2) for text in removed),
            *(line(f"{suite} is in use, so it is left alone.") for suite in pruned.busy),
            *[line("The disk has no room to shrink the file. New runs will fill the freed space.")] * pruned.cramped,
            line((f"The store takes {pruned.bytes_after / 1e6:,.1f} MB{shrunk}.", "dim")),
        ]
    )


def _numbers(numbers: list[int]) -> str:
    if len(numbers) > _MAX_NAMED:
        return f"between #{numbers[0]} and #{numbers[-1]}"
    return ", ".join(f"#{number}" for number in numbers)

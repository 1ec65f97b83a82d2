import click

from smithers_tui.cli import flags
from smithers_tui.cli.real_runs import steer


@click.command("cancel")
@click.argument("run_id", metavar="RUN")
@flags.output_format()
def command(run_id: str, style: str) -> int:
    """Cancel a run for good, even one that is running.

    Exits as `up` does, so 2 when the run is cancelled.
    """
    from smithers_tui.engine.durable.steering import cancel_run

    return steer(style, lambda driver: cancel_run(driver, run_id))

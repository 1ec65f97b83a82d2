import click

from smithers_tui.cli import flags
from smithers_tui.cli.real_runs import json_value, steer


@click.command("signal")
@click.argument("run_id", metavar="RUN")
@click.argument("name")
@click.option("--data", metavar="JSON", default="null", help="What wait_for_event returns.")
@flags.output_format()
def command(run_id: str, name: str, data: str, style: str) -> int:
    """Send an event to a run, and resume it.

    A signal that comes before its wait is kept. Exits as `up` does.
    """
    from smithers_tui.engine.durable.steering import send_signal

    value = json_value(data, "--data")
    return steer(style, lambda driver: send_signal(driver, run_id, name, value))

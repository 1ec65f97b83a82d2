import click

from smithers_tui.cli import flags
from smithers_tui.cli.real_runs import steer


def decision(name: str, *, approved: bool) -> click.Command:
    @click.command(name, help=f"{name.title()} what a run waits for, and resume it.\n\nExits as `up` does.")
    @click.argument("run_id", metavar="RUN")
    @click.option("--node", metavar="ID", help="Which approval, if several are open.")
    @click.option("--note", metavar="TEXT", help="A note that the workflow can read.")
    @flags.output_format()
    def decide_command(run_id: str, node: str | None, note: str | None, style: str) -> int:
        from smithers_tui.engine.durable.steering import decide

        return steer(style, lambda driver: decide(driver, run_id, approved=approved, node=node, note=note))

    return decide_command


command = decision("approve", approved=True)

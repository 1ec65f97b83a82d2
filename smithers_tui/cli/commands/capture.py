from pathlib import Path

import click

from smithers_tui.cli import flags, output


@click.command("capture")
@click.argument("run_id", metavar="RUN")
@click.option("-c", "--cases", type=flags.FILE, help="Add the case to this file; otherwise it is only printed.")
def command(run_id: str, cases: str | None) -> None:
    """Turn a real run into a case.

    Its decisions and events are scripted, and its side effects are stubbed.
    """
    from smithers_tui.engine.durable.capture import add_case, case_from
    from smithers_tui.engine.durable.views import find_run, read_run
    from smithers_tui.engine.jsontext import dumps
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.store.database import Store

    with Store(Project.find().root, create=False) as store:
        case = case_from(read_run(store, find_run(store, run_id).key))
    if cases:
        add_case(Path(cases), cases, dumps(case))
    output.document(case)

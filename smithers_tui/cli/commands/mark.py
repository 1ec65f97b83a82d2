import click

from smithers_tui.cli import flags, output

MARKS = {"right": True, "wrong": False, "clear": None}


@click.command("mark")
@click.argument("run_id")
@click.argument("mark", type=click.Choice(list(MARKS)))
@flags.output_format()
def command(run_id: str, mark: str, style: str) -> None:
    """Say whether the judge was right about a run.

    Marks measure the judge, and change no verdict. RUN_ID is a case's `runId` in the report.
    """
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.scoring.aggregates import find_run
    from smithers_tui.engine.store import marks
    from smithers_tui.engine.store.database import Store
    from smithers_tui.text.lines import line
    from smithers_tui.text.scores import agreement_lines

    with Store(Project.find().root, create=False) as store:
        verdict = marks.set_mark(store, marks.latest_grade(store, find_run(store, run_id)), MARKS[mark])
        judges = marks.agreements(store)
    if style == "json":
        output.document({"judges": [judge.to_json() for judge in judges]})
    else:
        done = "is no longer marked" if mark == "clear" else f"is marked {mark}"
        output.show([line(f"The judge's {'PASS' if verdict.passed else 'FAIL'} {done}."), *agreement_lines(judges)])

from itertools import chain
from pathlib import Path
from typing import Any

import click

from smithers_tui.cli import export_flags, flags, output


@click.command("merge")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("-r", "--report", required=True, type=click.Path(path_type=Path), help="Where the joined report goes.")
@export_flags.exporting
@click.option("--force", is_flag=True, help="Let it replace a file that is not a report.")
@flags.output_format()
def command(files: tuple[Path, ...], report: Path, style: str, **exports: Any) -> int:
    """Join the reports of `eval --shard` into one.

    Exits as `eval` would have for the whole suite, or 4 if a shard is missing, repeated or from another run.
    """
    from smithers_tui.cli.evaluating import MAX_REDS_SHOWN, red_lines, summary_lines
    from smithers_tui.engine.compare.reports import Report
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.suite.merging import merge_reports
    from smithers_tui.engine.suite.report import check_report_path
    from smithers_tui.exports.files import check_exports, write_exports
    from smithers_tui.exports.of_run import run_sheet
    from smithers_tui.text.exit_codes import for_verdict

    project, inputs = Project.find(), [file.resolve() for file in files]
    check_report_path(report, force=exports["force"], inputs=inputs)
    if report.exists() and not report.is_file():
        raise click.UsageError(f"--report: {report} is not a file. For stdout, add --format json.")
    paths = check_exports(exports, inputs, report)
    merge_reports(files, report, project)
    with Report(report) as merged:
        shown = merged.rows if paths else [row for row in merged.rows if row.red][: MAX_REDS_SHOWN + 1]
        store, run = merged.stored(project.root, shown)
    with store:
        if paths:
            write_exports(run_sheet(store, run, None), paths)
        if style == "text":
            output.show([*red_lines(store, run), *summary_lines(run)])
        else:
            with report.open("rb") as file:
                output.stream(chain([b'{"eval": '], file, [b"}\n"]))
    return for_verdict(run.tally.verdict)

"""What `smithers optimize` and `smithers apply` print."""

import shlex
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

import click

from smithers_tui.cli import output
from smithers_tui.cli.progress import QUIET_SECONDS
from smithers_tui.engine.files import replacing
from smithers_tui.engine.jsontext import utf8
from smithers_tui.engine.optimize.apply import carry_out, plan_apply, plan_undo
from smithers_tui.engine.optimize.artifact import Artifact, read_artifact
from smithers_tui.engine.optimize.planning import plan_optimization
from smithers_tui.engine.optimize.pool import Fate
from smithers_tui.engine.optimize.progress import Progress
from smithers_tui.engine.optimize.session import Optimization
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.secrets import masked
from smithers_tui.text import optimizations
from smithers_tui.text.exit_codes import Exit
from smithers_tui.text.lines import BLANK, field, line
from smithers_tui.text.optimization_markdown import markdown
from smithers_tui.text.optimization_search import phase_spans, plan_lines, spend_parts, step_line
from smithers_tui.text.plans import note_lines

REDRAW_SECONDS = 0.1


class Narrator:
    """On stderr, a line for each settled candidate; below them the phase, redrawn in a terminal."""

    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._live = sys.stderr.isatty()
        self._told = 0
        self._said_at = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        for candidate in progress.candidates[self._told :]:
            if candidate.fate == Fate.TRYING or (candidate.number == 0 and candidate.score is None):
                break
            self.clear()
            output.show([step_line(candidate)], err=True)
            self._told += 1
        if time.monotonic() - self._said_at > (REDRAW_SECONDS if self._live else QUIET_SECONDS):
            self._said_at = time.monotonic()
            status = line(
                *phase_spans(progress), *(f"  {part}" for part in spend_parts(progress, self._max_calls))
            ).plain
            self.clear()
            output.echo(status[: shutil.get_terminal_size().columns - 1], err=True, end="" if self._live else "\n")

    def clear(self) -> None:
        output.echo("\r\x1b[K" * self._live, err=True, end="")


def dry_run(project: Project, flags: dict[str, Any], supervisor: Supervisor, style: str) -> int:
    plan = plan_optimization(project, flags, supervisor, dry_run=True)
    if style == "text":
        title = line((plan.suite.suite, "bold"), " (dry run: nothing is run or written)")
        output.show([title, *plan_lines(plan), *note_lines(plan.suite.info)])
    else:
        output.document({"suite": plan.to_json()})
    return Exit.OK


def optimize(project: Project, flags: dict[str, Any], supervisor: Supervisor, style: str) -> int:
    plan = plan_optimization(project, flags, supervisor)
    output.show([*plan_lines(plan), *note_lines(plan.suite.info), BLANK], err=True)
    narrator = Narrator(plan.max_calls)
    optimization = Optimization(plan, supervisor, narrator)

    def interrupt() -> None:
        if output.signal_exit() == 128 + signal.SIGINT and optimization.wrap_up():
            narrator.clear()
            output.show([line("Verifying the best so far. Ctrl-C again quits; --resume goes on later.")], err=True)
        else:
            supervisor.stop.set()

    try:
        with output.stopping_on_signals(interrupt):
            artifact = optimization.run()
    finally:
        narrator.clear()
    if plan.options.markdown:
        with replacing(plan.options.markdown) as file:
            file.write(utf8(masked(markdown(artifact))))
    _print(project, artifact, style, skipped_notes=plan.suite.info.notes)
    return output.signal_exit() or optimizations.exit_code(artifact)


def _print(project: Project, artifact: Artifact, style: str, skipped_notes: list[str]) -> None:
    if style != "text":
        output.document({"optimization": artifact.to_json()})
        return
    lines = [BLANK, *optimizations.review_lines(Artifact.model_validate(artifact.to_json()))]
    lines += [field("Note", note) for note in artifact.notes if note not in skipped_notes]
    if artifact.artifact_path:
        path = Project(Path.cwd()).show(project.root / artifact.artifact_path)
        lines += [field("Artifact", path), field("Next", shlex.join(["smithers", "apply", path]))]
    output.show(lines)


def apply(path: Path, style: str, *, undo: bool, agreed: bool, can_ask: bool) -> int:
    project, aside = Project.find(), style != "text"
    shown = project.show(path)
    artifact = read_artifact(path, shown)
    if not undo:
        output.show([*optimizations.caution_lines(artifact), BLANK], err=aside)
    with Supervisor() as supervisor:
        edit = plan_undo(project, artifact, supervisor) if undo else plan_apply(project, artifact, shown, supervisor)
        output.show(optimizations.edit_lines(edit), err=aside)
        paths = [file.path for file in edit.files]
        write = bool(paths) and (agreed or (can_ask and click.confirm("Write it?", err=True)))
        if write:
            with output.stopping_on_signals(supervisor.stop.set):
                carry_out(project, edit, supervisor)
    if not paths:
        said = "There is nothing to undo." if undo else "It is already applied."
    elif write:
        said = f"Put back {optimizations.sentence(paths)}." if undo else f"Edited {optimizations.sentence(paths)}."
        said += " --undo puts the earlier prompts back." * (not undo)
    else:
        said = "Nothing was written. Pass --yes to write it."
    output.show([line(said)], err=aside)
    if aside:
        output.document({"apply": {"artifactPath": shown, "undo": undo, "files": paths, "written": write}})
    return Exit.FAILED if paths and not write else Exit.OK

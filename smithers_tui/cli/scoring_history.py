"""What `smithers score` prints."""

import time
from typing import Any

from smithers_tui.cli import output
from smithers_tui.cli.progress import QUIET_SECONDS
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scoring.batch import Request, Scored, score_stored
from smithers_tui.text.exit_codes import Exit
from smithers_tui.text.lines import line
from smithers_tui.text.units import plural, spent


def score(request: Request, flags: dict[str, Any], supervisor: Supervisor, style: str) -> Exit:
    said_at = time.monotonic()

    def progress(so_far: Scored) -> None:
        nonlocal said_at
        if time.monotonic() - said_at > QUIET_SECONDS:
            said_at = time.monotonic()
            output.show([line(f"{_counts(so_far)}, of {so_far.planned:,}")], err=True)

    scored = score_stored(Project.find(), request, flags, supervisor, progress)
    if style == "json":
        output.document({"scoring": scored.to_json()})
    elif not scored.planned:
        output.show([line("Every sampled output has its scores. --again scores them anew.")])
    elif request.dry_run:
        output.show([line(f"{plural(scored.planned, 'score')} to make, {scored.judged:,} of them by a judge.")])
    else:
        hint = "--errors` says what went wrong." if scored.tally.errors else "--aggregate` sums them up."
        output.show(
            [line(f"{_counts(scored)}; {spent(scored.tally.spend)}."), line((f"`smithers scores {hint}", "dim"))]
        )
    return Exit.INCONCLUSIVE if scored.tally.errors else Exit.OK


def _counts(scored: Scored) -> str:
    tally = scored.tally
    return f"{tally.scored:,} scored, {tally.skipped:,} skipped, {plural(tally.errors, 'error')}"

"""What `smithers scores` prints."""

from collections.abc import Sequence

from smithers_tui.cli import output
from smithers_tui.engine.scoring import aggregates
from smithers_tui.engine.scoring.aggregates import Selection
from smithers_tui.engine.store import marks, scores_reading
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.scores_reading import Window
from smithers_tui.text import scores as text
from smithers_tui.text.lines import BLANK, line

MAX_ERRORS = 50
_NONE = [line("There are no scores yet."), line((text.NO_SCORERS, "dim"))]


def print_run(store: Store, selection: Selection, style: str) -> None:
    """With no run named, the one that was scored last."""
    series = aggregates.select(store, selection)
    run_id = selection.run_id or scores_reading.latest_scored_run(store)
    entries = scores_reading.run_entries(store, run_id) if run_id else []
    wanted, since = {(one.scorer_id, one.node, one.workflow) for one in series}, aggregates.since_ms(selection.since)
    entries = [e for e in entries if (e.scorer_id, e.node, e.workflow) in wanted and e.scored_at_ms >= since]
    if style == "json":
        scores = [text.entry_json(entry) for entry in entries if entry.score is not None]
        errors = [text.entry_json(entry) for entry in entries if entry.score is None]
        output.document({"scores": scores, "errors": errors, "runId": run_id})
    elif run_id is None:
        output.show(_NONE)
    elif (narrowed := selection != Selection(selection.run_id)) and not entries:
        output.show([line(f"No score of {run_id} fits.")])
    else:
        body = text.run_score_lines(store, aggregates.find_run(store, run_id), entries if narrowed else None)
        output.show([line((run_id, "bold")), BLANK, *body])


def print_aggregates(store: Store, selection: Selection, by: Sequence[str], style: str) -> None:
    found, judges = aggregates.aggregate(store, selection, by), marks.agreements(store)
    if style == "json":
        output.document({"scores": [one.to_json() for one in found], "judges": [judge.to_json() for judge in judges]})
        return
    if found:
        output.show(text.aggregate_table(found, hourly="hour" in by))
    else:
        output.show(_NONE if selection == Selection() else [line("No score fits.")])
    if judges:
        output.show([BLANK, *text.agreement_lines(judges)])


def print_errors(store: Store, selection: Selection, style: str) -> None:
    window = Window(aggregates.since_ms(selection.since), run_id=selection.run_id)
    errors = aggregates.latest_errors(store, aggregates.select(store, selection), window, MAX_ERRORS)
    if style == "json":
        output.document({"errors": [text.entry_json(entry) for entry in errors]})
        return
    for entry in errors:
        title = f"{entry.scorer_id} on {text.place(entry.node, entry.iteration)} of {entry.run_id}"
        output.show(text.entry_lines(entry, title))
    if len(errors) in (0, MAX_ERRORS):
        note = f"These are the latest {MAX_ERRORS}; --aggregate counts them all." if errors else "No scorer errors."
        output.show([line((note, "dim"))])

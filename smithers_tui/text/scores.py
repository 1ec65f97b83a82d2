"""Scores in words. A mean never stands without its count, sampling and errors, and no score is a PASS or a FAIL."""

import json
import time
from collections.abc import Sequence

from smithers_tui.engine.scoring.aggregates import BINS, Aggregate
from smithers_tui.engine.scoring.definition import Binding, bindings
from smithers_tui.engine.scoring.records import Standing
from smithers_tui.engine.stats import wilson_interval
from smithers_tui.engine.store import runs, scores_reading
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.marks import Agreement
from smithers_tui.engine.store.scores_reading import Entry
from smithers_tui.engine.workflow.records import Attempt
from smithers_tui.text.lines import BLANK, Line, Span, block, field, line
from smithers_tui.text.units import count, money, plural

NO_SCORERS = 'A task gets scorers with scorers={"name": a_scorer}; the built-ins are in smithers_tui.scorers.'
LOWER = "↓"
MAX_OUTPUTS = 200
_INDENT = 7
# Not up to a full block, or the trends of neighbouring rows would run together.
_LEVELS = "▁▂▃▄▅▆"


def figure(value: float | None) -> str:
    """Only 1 is 1.00, and only 0 is 0.00."""
    if value is None:
        return "–"
    return f"{value if value in (0, 1) else min(0.99, max(0.01, value)):.2f}"


def sampling(rates: Sequence[float]) -> str:
    low, high = (f"{rate * 100:.3g}" for rate in (min(rates), max(rates)))
    return "all" if min(rates) == 1 else f"{low}%" if low == high else f"{low}–{high}%"


def scorer_label(of: Aggregate | Entry) -> str:
    return f"{of.scorer_id} {LOWER}" if of.lower_is_better else of.scorer_id


def place(node: str, iteration: int) -> str:
    return f"{node}[{iteration}]" if iteration else node


def score_badge(entry: Entry) -> Span:
    if entry.score is None:
        return "ERROR", "incon"
    if entry.standing == Standing.SKIPPED:
        return "SKIP", "dim"
    return figure(entry.score), "bold" if entry.standing == Standing.COUNTED else "dim"


def facts(entry: Entry) -> list[str]:
    """Who gave a score, how, and at what cost."""
    known = [
        entry.standing if entry.score is None else "",
        "lower is better" * bool(entry.lower_is_better),
        entry.model or "",
        f"{count(entry.tokens)} tokens, {money(entry.cost_usd)}" * bool(entry.tokens),
        f"{sampling([entry.rate])} sampled" * (entry.rate < 1),
        entry.source * (entry.source != "live"),
        "replaced by a later score" * (entry.standing == Standing.REPLACED),
    ]
    return list(filter(None, known))


def entry_lines(entry: Entry, title: str | None = None) -> list[Line]:
    word, role = score_badge(entry)
    name = [entry.scorer_name] * (entry.scorer_name != entry.scorer_id)
    notes: Span = (f"  {' · '.join([*name, *facts(entry)])}".rstrip(), "dim")
    head = line((title or entry.scorer_id, "key"), notes, lead=[(word.ljust(_INDENT), role)])
    return [head, *(block(entry.reason, indent=_INDENT) if entry.reason else ())]


def run_score_lines(store: Store, run_key: int, shown: Sequence[Entry] | None = None) -> list[Line]:
    """A run's scores by task, and why any is missing. With `shown`, those entries alone."""
    run_id = runs.run_name(store, run_key).run_id
    outputs: dict[tuple[str, int], list[Line]] = {}
    entries = scores_reading.run_entries(store, run_id) if shown is None else shown
    scored = {(entry.node, entry.iteration, entry.scorer_id) for entry in entries}
    finished = [attempt for attempt in runs.attempts(store, run_key) if attempt.result_json is not None]
    outputs.update(((attempt.node, attempt.iteration), []) for attempt in finished)
    for entry in entries:
        outputs.setdefault((entry.node, entry.iteration), []).extend(entry_lines(entry))
    for attempt in finished if shown is None else ():
        for scorer in bindings(attempt.scorers_json):
            if (attempt.node, attempt.iteration, scorer.id) not in scored:
                why = f"{scorer.id}  {_why_unscored(run_id, attempt, scorer)}"
                outputs[attempt.node, attempt.iteration].append(line((why, "dim"), lead=[("–".ljust(_INDENT), "dim")]))
    parts = [[line((place(*key), "bold")), *body, BLANK] for key, body in outputs.items() if body]
    if not parts:
        return [line(("No finished task of this run has scorers.", "dim")), BLANK, line((NO_SCORERS, "dim"))]
    lines = [item for part in parts[:MAX_OUTPUTS] for item in part]
    if len(parts) > MAX_OUTPUTS:
        return [*lines, line((f"… {len(parts) - MAX_OUTPUTS:,} more; `smithers scores --format json` has all", "dim"))]
    return lines[:-1]


def _why_unscored(run_id: str, attempt: Attempt, scorer: Binding) -> str:
    if attempt.reused:
        return "not scored again: the result was reused"
    if not scorer.samples(run_id, attempt.node, attempt.iteration, attempt.attempt):
        return f"not in the {sampling([scorer.rate])} sample" if scorer.rate else "sampling is off"
    return "not scored yet" + "; judged scorers are off in watch rounds" * scorer.judged


def entry_json(entry: Entry) -> dict[str, object]:
    outcome: dict[str, object] = {"code": entry.standing}
    if entry.score is not None:
        outcome = {"score": entry.score, "standing": entry.standing, "meta": json.loads(entry.meta_json or "null")}
    return {
        "node": entry.node,
        "scorer": entry.scorer_id,
        **outcome,
        "reason": entry.reason,
        "source": entry.source,
        "scorerName": entry.scorer_name,
        "runId": entry.run_id,
        "iteration": entry.iteration,
        "attempt": entry.attempt,
        "sampling": entry.rate,
        "lowerIsBetter": bool(entry.lower_is_better),
        "model": entry.model,
        "tokens": entry.tokens,
        "costUsd": entry.cost_usd,
        "scoredAtMs": entry.scored_at_ms,
    }


def aggregate_table(aggregates: Sequence[Aggregate], *, hourly: bool = False) -> list[Line]:
    def cells(of: Aggregate) -> dict[str, str | None]:
        began = None if of.start_ms is None else time.gmtime(of.start_ms // 1000)
        return {
            "SCORER": scorer_label(of),
            "NODE": of.node,
            "WORKFLOW": of.workflow,
            "FROM (UTC)": began and time.strftime("%Y-%m-%d" + " %H:00" * hourly, began),
            "COUNT": f"{of.count:,}",
            **{name.upper(): figure(getattr(of, name)) for name in ("mean", "min", "p50", "max", "stddev")},
            "SAMPLING": sampling(of.rates),
            "ERRORS": f"{of.errors:,}",
            "SKIPPED": f"{of.skipped:,}",
        }

    rows = [{name: text for name, text in cells(of).items() if text is not None} for of in aggregates]
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    left = list(widths)[: list(widths).index("COUNT")]

    def text(row: dict[str, str]) -> str:
        return "  ".join((row[name].ljust if name in left else row[name].rjust)(size) for name, size in widths.items())

    lines = [line((text({name: name for name in widths}), "dim")), *(line(text(row)) for row in rows)]
    return lines + [line((f"{LOWER} lower is better", "dim"))] * any(of.lower_is_better for of in aggregates)


def standing_of(of: Aggregate) -> str:
    """The mean with all that it must not stand without."""
    sampled = "all sampled" if min(of.rates) == 1 else f"{sampling(of.rates)} sampled"
    mean = f"mean {figure(of.mean)} of {plural(of.count, 'score')}" if of.count else "no scores"
    return f"{mean}, {sampled}, {plural(of.errors, 'error')}" + f", {of.skipped:,} skipped" * bool(of.skipped)


def sparkline(of: Aggregate, width: int) -> str:
    """On a fixed scale from 0 to 1. `width` must divide the number of points."""
    step, marks = len(of.trend) // width, []
    for at in range(0, len(of.trend), step):
        points = [(point.mean, point.scored) for point in of.trend[at : at + step] if point.mean is not None]
        mean = sum(mean * scored for mean, scored in points) / sum(scored for _, scored in points) if points else None
        marks.append("·" if mean is None else _LEVELS[round(mean * (len(_LEVELS) - 1))])
    return "".join(marks)


def histogram_lines(of: Aggregate, width: int, bins: int = BINS) -> list[Line]:
    """`bins` must divide 10."""
    step = BINS // bins
    counts = [sum(of.histogram[at : at + step]) for at in range(0, BINS, step)]
    digits = len(f"{max(counts):,}")
    room, lines = max(4, width - digits - 9), []
    for index, number in enumerate(counts):
        length = number and max(1, round(room * number / max(counts)))
        lines.append(
            line(
                ("▆" * length, "accent"),
                ("▁" * (room - length), "track"),
                (f" {number:>{digits},}", "" if number else "dim"),
                lead=[(f"{index / bins:.1f}–{(index + 1) / bins:.1f} ", "dim")],
            )
        )
    return lines


def agreement_line(judge: Agreement) -> Line:
    low, high = wilson_interval(judge.agreed, judge.marked) or (0, 1)
    agreed = f" agreed with {judge.agreed:,} of {plural(judge.marked, 'mark')} (95% CI {low * 100:.0f}–{high:.0%})"
    wrong = f"  wrongly passed {judge.wrong_passes:,}, wrongly failed {judge.wrong_fails:,}"
    return line(("Judge ", "dim"), (judge.model, "key"), agreed, (wrong, "dim"))


def agreement_lines(judges: Sequence[Agreement]) -> list[Line]:
    return list(map(agreement_line, judges))


def mark_lines(right: bool | None) -> list[Line]:
    """The user's mark on a judge's verdict, or how to give one."""
    if right is None:
        return [field("Judge", ("A", "run"), (" agree  ", "dim"), ("D", "run"), (" disagree", "dim"))]
    return [field("Judge", "you marked it ", ("right", "plus") if right else ("wrong", "minus"))]

"""Sums scores up. An aggregate always carries its count, its sampling and its errors."""

import math
import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.jsontext import encodable
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.store import scores_reading as reading
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.scores_reading import Entry, Series, Window
from smithers_tui.engine.workflow.records import now_ms

HOUR = 3_600_000
DAY = 24 * HOUR
PERIODS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
BINS = 10
TREND_POINTS = 24
_A_MONDAY = -3 * DAY
_UNITS = {"m": 60_000, "h": HOUR, "d": DAY, "w": 7 * DAY}


class Selection(NamedTuple):
    """`scorer` is an id or a name, `workflow` a path or an id, and `since` an age such as "7d"."""

    run_id: str | None = None
    scorer: str | None = None
    node: str | None = None
    workflow: str | None = None
    since: str | None = None


class Point(NamedTuple):
    """One stretch of a trend. It has no mean if it has no scores."""

    start_ms: int
    scored: int
    mean: float | None


@dataclass(frozen=True)
class Aggregate:
    """`node`, `workflow` and `start_ms` are None unless grouped by. The figures are None where `count` is 0.

    `stddev` is the population's. `histogram` counts each tenth from 0 to 1, the last one including 1.
    """

    scorer_id: str
    scorer_name: str
    node: str | None
    workflow: str | None
    start_ms: int | None
    lower_is_better: bool
    rates: tuple[float, ...]
    errors: int
    skipped: int
    count: int = 0
    mean: float | None = None
    min: float | None = None
    max: float | None = None
    p50: float | None = None
    stddev: float | None = None
    histogram: tuple[int, ...] = (0,) * BINS
    trend: tuple[Point, ...] = ()
    series: tuple[Series, ...] = field(default=(), repr=False)

    def to_json(self) -> dict[str, Any]:
        groups = {"node": self.node, "workflow": self.workflow, "startMs": self.start_ms}
        figures = ("count", "mean", "min", "max", "p50", "stddev", "errors", "skipped")
        return {
            "scorerId": self.scorer_id,
            "scorerName": self.scorer_name,
            **{name: value for name, value in groups.items() if value is not None},
            **{name: getattr(self, name) for name in figures},
            "sampling": list(self.rates),
            "lowerIsBetter": self.lower_is_better,
        }


@dataclass
class _Group:
    series: dict[Series, None] = field(default_factory=dict)
    buckets: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: int = 0
    skipped: int = 0


def since_ms(age: str | None) -> int:
    if age is None:
        return 0
    if not (match := re.fullmatch(r"([0-9]{1,6})([mhdw])", age)):
        raise InvalidInput(f'--since takes an age such as 30m, 12h, 7d or 4w, not "{age}".')
    return max(0, now_ms() - int(match[1]) * _UNITS[match[2]])


def select(store: Store, selection: Selection) -> list[Series]:
    """Raises `InvalidInput` for a run, scorer, task or workflow that the store does not know."""
    if selection.run_id is not None:
        find_run(store, selection.run_id)
    names: dict[str, Callable[[Series], tuple[str, ...]]] = {
        "workflow": lambda series: (series.workflow, *_workflow_names(store.root, series.workflow)),
        "node": lambda series: (series.node,),
        "scorer": lambda series: (series.scorer_id, series.name),
    }
    found = reading.all_series(store)
    for flag, names_of in names.items():
        if (wanted := getattr(selection, flag)) is not None:
            known = {name for series in found for name in names_of(series)}
            if wanted not in known:
                raise InvalidInput(f'--{flag}: no score has the {flag} "{wanted}".{did_you_mean(wanted, known)}')
            found = [series for series in found if wanted in names_of(series)]
    return found


def _workflow_names(root: Path, workflow: str) -> tuple[str, ...]:
    from smithers_tui.engine.project import workflow_id

    path = re.sub(r":\w+$", "", workflow)
    return path, f"./{path}", os.path.relpath(root / path), str(root / path), workflow_id(Path(path))


def find_run(store: Store, run_id: str) -> int:
    if (key := reading.run_key(store, encodable(run_id))) is None:
        raise InvalidInput(f'There is no run "{run_id}" in this project\'s store.')
    return key


def aggregate(store: Store, selection: Selection, by: Sequence[str] = ()) -> list[Aggregate]:
    """By scorer, and by any of "node", "workflow" and one period. Periods are UTC, and weeks begin on Monday."""
    for name in set(by) - (known := {"scorer", "node", "workflow", *PERIODS}):
        raise InvalidInput(f'--by takes node, workflow, hour, day or week, not "{name}".{did_you_mean(name, known)}')
    sizes = [size for name, size in PERIODS.items() if name in by]
    if len(sizes) > 1:
        raise InvalidInput("--by takes only one of hour, day and week.")
    window = Window(since_ms(selection.since), run_id=selection.run_id)
    if sizes:
        window = window._replace(size_ms=sizes[0], origin_ms=_A_MONDAY)
    return _aggregate(store, select(store, selection), window, by, ())


def overview(store: Store, since: str | None) -> list[Aggregate]:
    """Each scorer on each task of each workflow. Their trends share one span, from the first score to the last."""
    found, window = reading.all_series(store), Window(since_ms(since))
    ends = (reading.scored_at(store, series, window, end) for series in found for end in ("min", "max"))
    moments = [moment for moment in ends if moment is not None] or [0]
    origin = min(moments)
    size = (max(moments) - origin) // TREND_POINTS + 1
    starts = range(origin, origin + size * TREND_POINTS, size)
    return _aggregate(store, found, window._replace(size_ms=size, origin_ms=origin), ("node", "workflow"), starts)


def worst(store: Store, of: Aggregate, since: str | None, limit: int) -> list[Entry]:
    """The worst scores behind an aggregate, worst first, then its latest errors: at most `limit` of each."""
    window, sign = Window(since_ms(since)), -1 if of.lower_is_better else 1
    scores = [entry for series in of.series for entry in reading.worst_scores(store, series, window, limit)]
    scores.sort(key=lambda entry: (sign * (entry.score or 0), -entry.scored_at_ms))
    return scores[:limit] + latest_errors(store, of.series, window, limit)


def latest_errors(store: Store, found: Sequence[Series], window: Window, limit: int) -> list[Entry]:
    errors = [entry for series in found for entry in reading.latest_errors(store, series, window, limit)]
    return sorted(errors, key=lambda entry: (-entry.scored_at_ms, -entry.id))[:limit]


def _aggregate(
    store: Store, found: list[Series], window: Window, by: Sequence[str], trend: Sequence[int]
) -> list[Aggregate]:
    groups: dict[tuple[Any, ...], _Group] = defaultdict(_Group)
    periodic = not PERIODS.keys().isdisjoint(by)

    def group_of(series: Series, start: int) -> _Group:
        node, workflow = series.node if "node" in by else None, series.workflow if "workflow" in by else None
        group = groups[series.scorer_id, node, workflow, start if periodic else None]
        group.series[series] = None
        return group

    for series in found:
        for start, scores in reading.counted_scores(store, series, window):
            group_of(series, start).buckets[start] += scores
        for start, count in reading.count_uncounted(store, series, window, errors=True).items():
            group_of(series, start).errors += count
        for start, count in reading.count_uncounted(store, series, window, errors=False).items():
            group_of(series, start).skipped += count
    return [_sum_up(key, groups.pop(key), trend) for key in sorted(groups)]


def _sum_up(key: tuple[Any, ...], group: _Group, trend: Sequence[int]) -> Aggregate:
    series, scores = tuple(group.series), []
    for bucket in group.buckets.values():
        # Sorting in pieces lets a screen draw in between; merging them afterwards is quick.
        bucket.sort()
        scores += bucket
    scores.sort()
    in_trend = ((start, group.buckets.get(start, ())) for start in trend)
    return Aggregate(
        scorer_id=key[0],
        scorer_name=series[0].name,
        node=key[1],
        workflow=key[2],
        start_ms=key[3],
        lower_is_better=bool(series[0].lower_is_better),
        rates=tuple(sorted({one.rate for one in series})),
        errors=group.errors,
        skipped=group.skipped,
        trend=tuple(Point(start, len(part), sum(part) / len(part) if part else None) for start, part in in_trend),
        series=series,
        **(_figures(scores) if scores else {}),
    )


def _figures(ordered: list[float]) -> dict[str, Any]:
    count = len(ordered)
    mean = min(ordered[-1], max(ordered[0], math.fsum(ordered) / count))
    edges = [*(bisect_left(ordered, tenth / BINS) for tenth in range(BINS)), count]
    return {
        "count": count,
        "mean": mean,
        "min": ordered[0],
        "max": ordered[-1],
        "p50": (ordered[(count - 1) // 2] + ordered[count // 2]) / 2,
        "stddev": math.dist(ordered, (mean,) * count) / math.sqrt(count),
        "histogram": tuple(end - start for start, end in pairwise(edges)),
    }

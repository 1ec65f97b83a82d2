"""Reads scores back. Aggregates read only an index, one series at a time, so rows' text costs them nothing."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal, NamedTuple

from smithers_tui.engine.scoring.records import Standing
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.scores import ERRORS, SCORES
from smithers_tui.engine.suite import slugs

_SERIES = "scorer_id, node_id, workflow, sample_rate"
_IN_SERIES = "scorer_id = ? and node_id = ? and workflow = ? and sample_rate = ?"
_LATEST = 2**62


class Series(NamedTuple):
    """All that one scorer gave one task of one workflow, at one sampling rate."""

    scorer_id: str
    node: str
    workflow: str
    rate: float
    name: str
    lower_is_better: bool


class Window(NamedTuple):
    """A stretch of time, cut into buckets of `size_ms` counted from `origin_ms`; and perhaps a single run."""

    since_ms: int = 0
    size_ms: int = _LATEST
    origin_ms: int = 0
    run_id: str | None = None

    def start_of(self, ms: int) -> int:
        return ms - (ms - self.origin_ms) % self.size_ms


class Entry(NamedTuple):
    """A score, or with no `score` an error whose `code` stands in `standing`."""

    id: int
    run_id: str
    node: str
    iteration: int
    attempt: int
    scorer_id: str
    scorer_name: str
    source: str
    scored_at_ms: int
    workflow: str
    rate: float
    lower_is_better: bool
    model: str | None
    tokens: int
    cost_usd: float | None
    reason: str | None
    score: float | None
    standing: str
    meta_json: str | None


_COMMON = """id, run_id, node_id, iteration, attempt, scorer_id, scorer_name, source, scored_at_ms, workflow,
    sample_rate, lower_is_better, model, tokens, cost_usd, reason"""
_ENTRY = {SCORES: f"{_COMMON}, score, standing, meta_json", ERRORS: f"{_COMMON}, null, code, null"}
_BY_RUN = {SCORES: "scores_by_run", ERRORS: "scorer_errors_by_run"}


def all_series(store: Store) -> list[Series]:
    found: dict[tuple[Any, ...], Series] = {}
    for table, next_column in ((ERRORS, "scored_at_ms"), (SCORES, "standing")):
        # Comparing one more column, with a blob that sorts after everything, makes SQLite seek past the series.
        query = f"""select {_SERIES}, scorer_name, lower_is_better from {table}
            where ({_SERIES}, {next_column}) > (?, ?, ?, ?, x'ff') order by {_SERIES} limit 1"""
        key: tuple[Any, ...] = ("", "", "", -1)
        while row := store.execute(query, key).fetchone():
            key = row[:4]
            found[key] = Series(*row)
    return sorted(found.values())


def _rows(table: str, series: Series, window: Window, standing: str = Standing.COUNTED) -> tuple[str, list[Any]]:
    """The `from` and `where` of a series. The caller adds the times."""
    conditions = _IN_SERIES + f" and standing = '{standing}'" * (table == SCORES)
    if window.run_id is None:
        return f"from {table} where {conditions}", [*series[:4]]
    return f"from {table} indexed by {_BY_RUN[table]} where {conditions} and run_id = ?", [*series[:4], window.run_id]


def scored_at(store: Store, series: Series, window: Window, end: Literal["min", "max"]) -> int | None:
    """When the first or the last counted score was given."""
    rows, values = _rows(SCORES, series, window)
    query = f"select {end}(scored_at_ms) {rows} and scored_at_ms >= ?"
    moment: int | None = store.execute(query, (*values, window.since_ms)).fetchone()[0]
    return moment


def counted_scores(store: Store, series: Series, window: Window) -> Iterator[tuple[int, list[float]]]:
    """Each bucket that has any, by its start."""
    rows, values = _rows(SCORES, series, window)
    query = f"select score {rows} and scored_at_ms >= ? and scored_at_ms < ?"
    while (first := scored_at(store, series, window, "min")) is not None:
        start = window.start_of(first)
        window = window._replace(since_ms=start + window.size_ms)
        yield start, list(chain.from_iterable(store.execute(query, (*values, first, window.since_ms))))


def count_uncounted(store: Store, series: Series, window: Window, *, errors: bool) -> dict[int, int]:
    """Errors, or else skipped scores, by the start of their bucket."""
    rows, values = _rows(ERRORS if errors else SCORES, series, window, Standing.SKIPPED)
    query = f"select min(scored_at_ms), count(*) {rows} and scored_at_ms >= ? group by (scored_at_ms - ?) / ?"
    found = store.execute(query, (*values, window.since_ms, window.origin_ms, window.size_ms))
    return {window.start_of(first): count for first, count in found}


def worst_scores(store: Store, series: Series, window: Window, limit: int) -> list[Entry]:
    order = f"score {'desc' if series.lower_is_better else 'asc'}, scored_at_ms desc, id desc"
    return _top(store, SCORES, series, window, order, limit)


def latest_errors(store: Store, series: Series, window: Window, limit: int) -> list[Entry]:
    return _top(store, ERRORS, series, window, "scored_at_ms desc, id desc", limit)


def _top(store: Store, table: str, series: Series, window: Window, order: str, limit: int) -> list[Entry]:
    rows, values = _rows(table, series, window)
    ids = f"select id {rows} and scored_at_ms >= ? order by {order} limit ?"
    query = f"select {_ENTRY[table]} from {table} where id in ({ids}) order by {order}"
    return list(map(Entry._make, store.execute(query, (*values, window.since_ms, limit))))


def run_entries(store: Store, run_id: str) -> list[Entry]:
    """A run's scores and errors, by task and scorer."""
    found = (
        store.execute(f"select {columns} from {table} where run_id = ?", (run_id,)) for table, columns in _ENTRY.items()
    )
    entries = map(Entry._make, chain.from_iterable(found))
    return sorted(entries, key=lambda entry: (entry.node, entry.iteration, entry.scorer_id, entry.scored_at_ms))


def shown_json(store: Store, entry: Entry) -> dict[str, str]:
    """What the scorer was shown, as JSON text by name. An error keeps no copy, so it has only its attempt's."""
    if entry.score is None:
        query = """select result_json, coalesce(prompt_json, args_json) from attempts join runs on runs.key = run_key
            where run_id = ? and node = ? and iteration = ? and attempt = ? and result_json is not null"""
        row = store.execute(query, entry[1:5]).fetchone()
    else:
        query = f"select output_json, input_json, context_json, ground_truth_json from {SCORES} where id = ?"
        row = store.execute(query, (entry.id,)).fetchone()
    return {
        name: text
        for name, text in zip(("output", "input", "context", "ground_truth"), row or (), strict=False)
        if text
    }


def latest_scored_run(store: Store) -> str | None:
    last = " union all ".join(
        f"select run_id, scored_at_ms from {table} where id = (select max(id) from {table})" for table in _ENTRY
    )
    found = store.execute(f"{last} order by 2 desc").fetchone()
    return found[0] if found else None


def run_key(store: Store, run_id: str) -> int | None:
    found = store.execute("select key from runs where run_id = ?", (run_id,)).fetchone()
    return found[0] if found else None


def case_of_run(store: Store, run_id: str) -> tuple[str, str] | None:
    """An eval run's case, as its id ends, and its suite run, as in "smoke #14"."""
    query = "select suite, label, number from runs join suite_runs on suite_runs.id = suite_run where run_id = ?"
    if (found := store.execute(query, (run_id,)).fetchone()) is None:
        return None
    suite, label, number = found
    return run_id.removeprefix(slugs.run_id(suite, label, "")), f"{suite} #{number}"


def last_change(store: Store) -> tuple[int, ...]:
    """Differs after any score, scorer error or judge mark is added. It costs next to nothing."""
    query = f"""select (select max(id) from {SCORES}), (select min(id) from {SCORES}), (select max(id) from {ERRORS}),
        max(marked_at_ms), count(*) from judge_marks"""
    return tuple(store.execute(query).fetchone())

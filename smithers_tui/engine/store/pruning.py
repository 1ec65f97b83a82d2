"""Deletes old runs, and never one that something kept, waiting or under way still needs."""

import sqlite3
from collections import Counter
from collections.abc import Collection
from contextlib import nullcontext
from typing import Any, NamedTuple

from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.store import real_runs, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.runs import RUNNING

_LISTED = "(select value from json_each(?))"
_DOOMED_RUNS = f"(select key from runs where suite_run in {_LISTED} or key in {_LISTED})"
_POINTED_AT = f"""
    select origin from results where suite_run in {_LISTED} and origin is not null
    union select grades.suite_run from results join grades on grades.id = grade_id where results.suite_run in {_LISTED}
    union select runs.suite_run from results join runs on key = run_key where results.suite_run in {_LISTED}
    union select runs.suite_run from grades join runs on key = run_key where grades.suite_run in {_LISTED}
"""


class Pruned(NamedTuple):
    """`suite_runs` are numbers and `trials` counts, by suite; `real_runs` are counts, by workflow.

    `busy` suites were left alone. `cramped` means that the disk had no room to rewrite the file.
    """

    suite_runs: dict[str, list[int]]
    trials: dict[str, int]
    real_runs: dict[str, int]
    case_runs: int
    scores: int
    busy: list[str]
    bytes_before: int
    bytes_after: int
    cramped: bool = False

    def to_json(self) -> dict[str, Any]:
        removed = ("suiteRuns", "trials", "realRuns", "caseRuns", "scores")
        return dict(zip((*removed, "busySuites", "bytesBefore", "bytesAfter", "noRoomToShrink"), self, strict=True))


def prune(store: Store, keep: int, keep_real: int, *, dry_run: bool) -> Pruned:
    """Keeps the latest `keep` runs of each suite and kind, and the latest `keep_real` real runs of each workflow."""
    store.check_sound()
    before = _size(store)
    # Some builds of SQLite overwrite what they delete, which takes as much free space as pruning is to give back.
    store.execute("pragma secure_delete = fast")
    with nullcontext() if dry_run else store.writing():
        busy = _busy_suites(store)
        old, real = _old_suite_runs(store, keep, busy), _old_real_runs(store, keep_real)
        doomed = (dumps(old), dumps(real))
        numbers: dict[str, list[int]] = {}
        trials: Counter[str] = Counter()
        for suite, number in store.execute(
            f"select suite, number from suite_runs where id in {_LISTED} order by 1, 2", doomed[:1]
        ):
            if number < 0:
                trials[suite] += 1
            else:
                numbers.setdefault(suite, []).append(number)
        by_workflow = f"select workflow_path, count(*) from runs where key in {_LISTED} group by 1"
        scored = f"select run_id from runs where key in {_DOOMED_RUNS}"
        pruned = Pruned(
            numbers,
            dict(trials),
            dict(store.execute(by_workflow, doomed[1:])),
            _column(store, f"select count(*) from runs where suite_run in {_LISTED}", doomed[0])[0],
            _column(store, f"select count(*) from _smithers_scorers where run_id in ({scored})", *doomed)[0],
            sorted(busy),
            before,
            before,
        )
        if dry_run:
            return pruned
        _delete(store, *doomed)
    # Rewriting the file would hold up whatever is running, which will use the freed pages anyway.
    cramped = not busy and not _is_driving(store) and not _shrink(store)
    return pruned._replace(bytes_after=_size(store), cramped=cramped)


def _shrink(store: Store) -> bool:
    """False if there is no room for the copy that this takes. The freed pages are then left for new runs."""
    try:
        if _column(store, "pragma freelist_count")[0]:
            store.execute("vacuum")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
            raise
        return False
    finally:
        store.execute("pragma wal_checkpoint(truncate)")
    return True


def gone(store: Store, run_keys: list[int | None], grade_ids: list[int | None]) -> tuple[set[int], set[int]]:
    """Which of these runs and grades have been pruned."""
    query = "select value from json_each(?) where value not null and value not in (select {} from {})"
    return (
        set(_column(store, query.format("key", "runs"), dumps(run_keys))),
        set(_column(store, query.format("id", "grades"), dumps(grade_ids))),
    )


def _column(store: Store, query: str, *parameters: Any) -> list[Any]:
    return [value for (value,) in store.execute(query, parameters)]


def _size(store: Store) -> int:
    return sum(path.stat().st_size for path in (store.path, store.log_path) if path.exists())


def _busy_suites(store: Store) -> set[str]:
    """A run or an optimization under way may yet draw on any earlier run or trial of its suite."""
    locks = store.execute(
        "select 'suite-run-' || id, suite from suite_runs union all select id, suite from optimizations"
    )
    return {suite for lock, suite in locks.fetchall() if store.is_owned(lock)}


def _is_driving(store: Store) -> bool:
    keys = _column(store, "select key from runs where suite_run is null and status = ?", RUNNING)
    return any(real_runs.by_key(store, key).status == RUNNING for key in keys)


def _old_suite_runs(store: Store, keep: int, busy: Collection[str]) -> list[int]:
    spared = """
        select id from (select id, rank() over (partition by suite, kind order by id desc) as age from suite_runs)
        where age <= ?
        union select id from suite_runs where suite in (select value from json_each(?))
        union select suite_run from baselines
        union select suite_run from optimization_trials where optimization in (
            select id from optimizations
            where rowid in (select max(rowid) from optimizations where searching group by suite)
        )
    """
    kept = set(_column(store, spared, keep, dumps(list(busy))))
    suites = _column(store, "select distinct suite from suite_runs")
    kept |= {run.id for suite in suites if (run := suite_runs.resumable(store, suite, None))}
    added = set(kept)
    while added:
        added = set(_column(store, _POINTED_AT, *[dumps(list(added))] * 4)) - kept - {None}
        kept |= added
    return [run for run in _column(store, "select id from suite_runs") if run not in kept]


def _old_real_runs(store: Store, keep: int) -> list[int]:
    """Newest first, so that a run is known to be kept before the one that it continues is met."""
    query = """
        select key, rank() over (partition by workflow_path order by key desc) from runs
        where suite_run is null order by key desc
    """
    old, needed = [], set[int | None]()
    for key, age in store.execute(query).fetchall():
        run = real_runs.by_key(store, key)
        if age <= keep or run.resumable or key in needed or store.is_owned(run.lock):
            needed.add(run.continues)
        else:
            old.append(key)
    return old


def _delete(store: Store, old: str, real: str) -> None:
    """A trigger takes each run's scores with it."""
    for table in ("results", "grades", "shards", "optimization_trials"):
        store.execute(f"delete from {table} where suite_run in {_LISTED}", (old,))
    for table, column in (("attempts", "run_key"), ("answers", "run_key"), ("runs", "key")):
        store.execute(f"delete from {table} where {column} in {_DOOMED_RUNS}", (old, real))
    store.execute(f"delete from suite_runs where id in {_LISTED}", (old,))
    store.execute("delete from cases where digest not in (select digest from results)")

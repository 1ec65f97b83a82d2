"""What an optimization needs in order to go on after a stop, and what an apply needs in order to be undone."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.secrets import stored
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.workflow.records import Spend


class Record(NamedTuple):
    """`fingerprint` covers all that its results depend on. One that is not `searching` verifies given patches."""

    id: str
    suite: str
    fingerprint: str
    searching: bool
    flags: dict[str, Any]
    spending: dict[str, Spend]


class Trial(NamedTuple):
    """A suite run of one candidate. One made `afresh` is a baseline or a verification, and reuses nothing."""

    candidate: int
    afresh: bool
    suite_run: int


def put_record(store: Store, record: Record) -> None:
    store.execute(
        "insert into optimizations (id, suite, fingerprint, searching, flags_json) values (?, ?, ?, ?, ?) "
        "on conflict do update set flags_json = excluded.flags_json",
        (*record[:4], dumps(record.flags)),
    )


def _latest(store: Store, condition: str, value: str) -> Record | None:
    columns = "id, suite, fingerprint, searching, flags_json, spending_json"
    found = store.execute(f"select {columns} from optimizations where {condition} order by rowid desc", (value,))
    for name, suite, fingerprint, searching, flags, spending in found:
        spent = {purpose: Spend(*spend) for purpose, spend in json.loads(spending).items()}
        return Record(name, suite, fingerprint, bool(searching), json.loads(flags), spent)
    return None


def last_search(store: Store, suite: str) -> Record | None:
    return _latest(store, "suite = ? and searching", suite)


def last_alike(store: Store, fingerprint: str) -> Record | None:
    return _latest(store, "fingerprint = ?", fingerprint)


def set_spending(store: Store, optimization: str, spending: Mapping[str, Spend]) -> None:
    store.execute("update optimizations set spending_json = ? where id = ?", (dumps(spending), optimization))


def set_artifact_path(store: Store, optimization: str, path: str) -> None:
    store.execute("update optimizations set artifact_path = ? where id = ?", (path, optimization))


def artifact_paths(store: Store) -> list[str]:
    return [path for (path,) in store.execute("select artifact_path from optimizations") if path]


def put_candidate(store: Store, optimization: str, candidate: Mapping[str, Any]) -> None:
    values = (optimization, candidate["number"], stored(candidate))
    store.execute("insert or replace into optimization_candidates values (?, ?, ?)", values)


def candidates(store: Store, optimization: str) -> list[str]:
    """Each as JSON text, by number."""
    query = "select candidate_json from optimization_candidates where optimization = ? order by number"
    return [text for (text,) in store.execute(query, (optimization,))]


def add_trial(store: Store, optimization: str, trial: Trial) -> None:
    store.execute("insert into optimization_trials values (?, ?, ?, ?)", (optimization, *trial))


def trials(store: Store, optimization: str) -> list[Trial]:
    """Oldest first, less those that have been pruned."""
    query = """
        select candidate, afresh, suite_run from optimization_trials join suite_runs on suite_runs.id = suite_run
        where optimization = ? order by suite_run
    """
    return [Trial(number, bool(afresh), run) for number, afresh, run in store.execute(query, (optimization,))]


def set_applied(store: Store, patch_set: str, files: Iterable[tuple[str, bytes, bytes]]) -> None:
    """Each file's path, with its bytes before and after."""
    with store.writing():
        store.execute("delete from applied_files where patch_set = ?", (patch_set,))
        store.execute_many("insert into applied_files values (?, ?, ?, ?)", ((patch_set, *file) for file in files))


def applied(store: Store, patch_set: str) -> list[tuple[str, bytes, bytes]]:
    return store.execute("select path, before, after from applied_files where patch_set = ?", (patch_set,)).fetchall()

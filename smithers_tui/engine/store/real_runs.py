"""Runs as things to list and steer, and the decisions and signals that they are given."""

from typing import Any, NamedTuple

from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.runs import INTERRUPTED, RUNNING
from smithers_tui.engine.workflow.records import Wait, now_ms, waits_of

CANCEL = "cancel"
WAITING = ("waiting-approval", "waiting-event", "waiting-timer")
_IS_WAITING = f"status in {WAITING}"


class RunEntry(NamedTuple):
    """`status` is also "running" or "interrupted". `suite_run` is None for a real run. `faulted` ones can resume."""

    key: int
    run_id: str
    workflow_path: str
    status: str
    started_at_ms: int
    suite_run: int | None
    continues: int | None
    faulted: bool
    waits: tuple[Wait, ...]

    @property
    def lock(self) -> str:
        return f"run-{self.key}" if self.suite_run is None else f"suite-run-{self.suite_run}"

    @property
    def resumable(self) -> bool:
        return self.status in (INTERRUPTED, *WAITING) or (self.status == "failed" and self.faulted)

    def to_json(self) -> dict[str, Any]:
        return {
            "runId": self.run_id,
            "workflowPath": self.workflow_path,
            "status": self.status,
            "startedAtMs": self.started_at_ms,
            "eval": self.suite_run is not None,
            "waits": [wait.to_json() for wait in self.waits],
        }


def _select(store: Store, clause: str, parameters: tuple[Any, ...] = ()) -> list[RunEntry]:
    columns = "key, run_id, workflow_path, status, started_at_ms, suite_run, continues, faults_json != '[]', waits_json"
    entries = []
    for *plain, faulted, waits in store.execute(f"select {columns} from runs {clause}", parameters).fetchall():
        entry = RunEntry._make((*plain, bool(faulted), waits_of(waits)))
        orphaned = entry.status == RUNNING and not store.is_owned(entry.lock)
        entries.append(entry._replace(status=INTERRUPTED) if orphaned else entry)
    return entries


def by_key(store: Store, key: int) -> RunEntry:
    return _select(store, "where key = ?", (key,))[0]


def by_id(store: Store, run_id: str) -> RunEntry | None:
    return next(iter(_select(store, "where run_id = ?", (run_id,))), None)


def successor(store: Store, key: int) -> RunEntry | None:
    return next(iter(_select(store, "where key > ? and continues = ? limit 1", (key, key))), None)


def waiting(store: Store) -> list[RunEntry]:
    """Real runs only, the oldest first."""
    return _select(store, f"where suite_run is null and {_IS_WAITING} order by key")


def count_waiting(store: Store) -> int:
    count: int = store.execute(f"select count(*) from runs where suite_run is null and {_IS_WAITING}").fetchone()[0]
    return count


def listing(store: Store, *, evals: bool, limit: int) -> list[RunEntry]:
    """Every real run that waits, then the latest `limit` of the rest."""
    others = f"not (suite_run is null and {_IS_WAITING})" if evals else f"suite_run is null and not {_IS_WAITING}"
    return waiting(store) + _select(store, f"where {others} order by key desc limit ?", (limit,))


def set_start(store: Store, key: int, input_json: str, options_json: str, continues: int | None) -> None:
    query = "update runs set input_json = ?, options_json = ?, continues = ? where key = ?"
    store.execute(query, (input_json, options_json, continues, key))


def start_of(store: Store, key: int) -> tuple[str | None, str]:
    """The run's input and options, as JSON text. An eval's run has no input until it ends."""
    found: tuple[str | None, str] = store.execute(
        "select input_json, options_json from runs where key = ?", (key,)
    ).fetchone()
    return found


def set_status(store: Store, key: int, status: str) -> None:
    store.execute("update runs set status = ?, waits_json = '[]' where key = ?", (status, key))


def add_answer(store: Store, key: int, target: str, value_json: str) -> None:
    query = "insert into answers (run_key, target, value_json, given_at_ms) values (?, ?, ?, ?)"
    store.execute(query, (key, target, value_json, now_ms()))

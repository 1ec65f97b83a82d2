"""Runs and their journals."""

import json
import os
from typing import NamedTuple

from smithers_tui.engine.jsontext import members
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.workflow.records import Attempt, RunRecord, now_ms
from smithers_tui.engine.workflow.spec import RunSpec

RUNNING = "running"
INTERRUPTED = "interrupted"
_ATTEMPT = ", ".join(Attempt._fields)
_ADD_ATTEMPT = f"insert into attempts (run_key, {_ATTEMPT}) values (?{', ?' * len(Attempt._fields)})"
_RECORD = ", ".join(RunRecord._fields)
_END_RUN = f"update runs set ({_RECORD}) = ({', '.join('?' * len(RunRecord._fields))}) where key = ?"


class RunName(NamedTuple):
    key: int
    uid: str
    run_id: str


def begin_run(store: Store, run_id: str, workflow_path: str, suite_run: int | None) -> RunName:
    """A run id that is taken gains -2, -3, and so on."""
    uid, taken = os.urandom(12).hex(), 1
    while True:
        name = run_id if taken == 1 else f"{run_id}-{taken}"
        cursor = store.execute(
            "insert or ignore into runs (uid, run_id, workflow_path, suite_run, status, started_at_ms) "
            "values (?, ?, ?, ?, ?, ?)",
            (uid, name, workflow_path, suite_run, RUNNING, now_ms()),
        )
        if cursor.rowcount and cursor.lastrowid:
            return RunName(cursor.lastrowid, uid, name)
        taken += 1


def resume_run(store: Store, key: int) -> RunSpec:
    """Marks the run as running again, and gives all that it needs to carry on."""
    store.execute("update runs set status = ?, waits_json = '[]' where key = ?", (RUNNING, key))
    return RunSpec(*run_name(store, key), attempts(store, key), {}, answers(store, key))


def answers(store: Store, key: int) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for target, value in store.execute("select target, value_json from answers where run_key = ? order by id", (key,)):
        found.setdefault(target, []).append(value)
    return found


def end_run(store: Store, key: int, record: RunRecord) -> None:
    store.execute(_END_RUN, (*record, key))


def interrupt_run(store: Store, key: int) -> None:
    store.execute("update runs set status = ? where key = ? and status = ?", (INTERRUPTED, key, RUNNING))


def run_name(store: Store, key: int) -> RunName:
    return RunName(*store.execute("select key, uid, run_id from runs where key = ?", (key,)).fetchone())


def run_record(store: Store, key: int) -> RunRecord:
    return RunRecord(*store.execute(f"select {_RECORD} from runs where key = ?", (key,)).fetchone())


def add_attempt(store: Store, key: int, attempt: Attempt) -> None:
    store.execute(_ADD_ATTEMPT, (key, *attempt))


def attempts(store: Store, key: int) -> list[Attempt]:
    """In the order that they ended."""
    return list(
        map(Attempt._make, store.execute(f"select {_ATTEMPT} from attempts where run_key = ? order by id", (key,)))
    )


def reusable(store: Store, key: int, *, same_code: bool) -> dict[str, str]:
    """What another run may take over from this one, by reuse key. Errors never are."""
    found = {}
    query = "select reuse_key, result_json, calls_json from attempts where run_key = ? and state = 'finished'"
    for reuse_key, result_json, calls_json in store.execute(query, (key,)):
        if reuse_key and same_code:
            found[reuse_key] = result_json
        for member in members(calls_json, 0):
            text = calls_json[member.start : member.end]
            call = json.loads(text)
            if call["reuse_key"] and (same_code or not call["from_code"]):
                found[call["reuse_key"]] = text
    return found

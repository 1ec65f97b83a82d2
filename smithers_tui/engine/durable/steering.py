"""Decisions, signals and cancellations. Each is recorded first, so that it holds even if the resume fails."""

import time
from typing import Any

from smithers_tui.engine.durable.driving import Busy, Driver, is_open, latest_of, real_run
from smithers_tui.engine.durable.views import RunResult, read_run
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.jsontext import encodable
from smithers_tui.engine.secrets import stored
from smithers_tui.engine.store import real_runs, runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.real_runs import CANCEL, RunEntry
from smithers_tui.engine.workflow.records import AttemptKind, Status
from smithers_tui.engine.workflow.spec import signal_target

CANCEL_SECONDS = 5.0


def decide(
    driver: Driver,
    run_id: str,
    *,
    approved: bool,
    node: str | None = None,
    note: str | None = None,
    call: str | None = None,
) -> RunResult:
    """Answers one approval: the oldest of `node`, or exactly the one of `call` that the user was shown."""
    with driver.store() as store:
        with store.writing():
            entry = real_run(store, run_id)
            decided = runs.answers(store, entry.key)
            waits = [wait for wait in entry.waits if wait.kind == AttemptKind.APPROVAL]
            fitting = [w for w in waits if w.call not in decided and node in (None, w.node) and call in (None, w.call)]
            if not fitting or len({wait.node for wait in fitting}) > 1:
                raise InvalidInput(
                    _why_not(entry, sorted({wait.node for wait in waits if wait.call not in decided}), node)
                )
            real_runs.add_answer(store, entry.key, fitting[0].call, stored({"approved": approved, "note": note}))
        return _carry_on(driver, store, entry)


def _why_not(entry: RunEntry, open_nodes: list[str], node: str | None) -> str:
    if not open_nodes:
        hint = " Its decision is recorded; `smithers up --resume` acts on it." * (
            entry.status == Status.WAITING_APPROVAL
        )
        return f"{entry.run_id} is {entry.status}, and has no open approval.{hint}"
    problem = f'is not waiting for "{node}"' if node else "has several open approvals"
    return f"{entry.run_id} {problem}. Pass --node with one of: {', '.join(open_nodes)}."


def send_signal(driver: Driver, run_id: str, name: str, data: Any = None) -> RunResult:
    """A signal that comes before its wait is kept for it. One for a continued run goes to its successor."""
    with driver.store() as store:
        with store.writing():
            entry = _still_going(store, run_id)
            real_runs.add_answer(store, entry.key, signal_target(encodable(name)), stored(data))
        awaited = any(wait.kind == AttemptKind.EVENT and wait.node == name for wait in entry.waits)
        return _carry_on(driver, store, entry) if awaited else read_run(store, entry.key)


def cancel_run(driver: Driver, run_id: str) -> RunResult:
    with driver.store() as store:
        with store.writing():
            entry = _still_going(store, run_id)
            real_runs.add_answer(store, entry.key, CANCEL, "null")
        deadline = time.monotonic() + CANCEL_SECONDS
        while store.is_owned(latest_of(store, entry.key).lock) and time.monotonic() < deadline:
            time.sleep(0.02)
        return _carry_on(driver, store, entry)


def _still_going(store: Store, run_id: str) -> RunEntry:
    entry = latest_of(store, real_run(store, run_id).key)
    if not is_open(entry):
        raise InvalidInput(f"{entry.run_id} is already {entry.status}.")
    return entry


def _carry_on(driver: Driver, store: Store, entry: RunEntry) -> RunResult:
    try:
        return driver.drive(store, entry.key)
    except Busy:
        # Its owner looks for new answers before it lets the run rest.
        return read_run(store, latest_of(store, entry.key).key)
    except InvalidInput as error:
        raise InvalidInput(
            f"{error}\nThe answer is recorded. Once this is fixed, run `smithers up --resume`."
        ) from None

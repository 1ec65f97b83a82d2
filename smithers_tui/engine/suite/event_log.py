"""`--log`: a suite run's events as NDJSON. They hold names, states and times, and no input or output."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from smithers_tui.engine.errors import StorageError
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.suite import events
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.workflow.records import now_ms


@contextmanager
def event_log(plan: Plan) -> Iterator[events.Listener | None]:
    options = plan.options
    if not (options.log_dir is not None if options.log is None else options.log):
        yield None
        return
    path = (options.log_dir or plan.project.home / "store" / "logs") / f"{plan.suite}-{plan.label}.ndjson"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a", encoding="utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write the log {path}: {error.strerror}.") from None

    def write(batch: list[events.Event]) -> None:
        if file.closed:
            return
        entries = ({"type": type(event).__name__, "timestampMs": now_ms(), **_fields(event, plan)} for event in batch)
        try:
            file.writelines(f"{dumps(entry)}\n" for entry in entries)
            file.flush()
        except OSError as error:
            logging.getLogger("smithers").warning("The log %s ends here: %s. The run goes on.", path, error.strerror)
            with suppress(OSError):
                file.close()

    with file:
        yield write


def _fields(event: events.Event, plan: Plan) -> dict[str, Any]:
    match event:
        case events.SuiteStarted() | events.SuiteEnded():
            return {
                "suiteId": plan.suite,
                "runLabel": plan.label,
                "state": event.run.state,
                **event.run.tally._asdict(),
            }
        case events.CaseFinished(row=row):
            return {"caseId": row.case_id, "status": row.status, "verdict": row.verdict, "durationMs": row.duration_ms}
        case events.Spent():
            return event.spend.to_json()
    fields: dict[str, Any] = {"caseId": plan.cases.entries[event.position].id}
    if isinstance(event, events.TaskRunning):
        fields |= {"nodeId": event.node, "attempt": event.attempt}
    elif isinstance(event, events.TaskEnded):
        fields |= {"nodeId": event.node, "state": event.state}
    return fields

"""Turns a real run into a case that repeats it, with its decisions scripted and its side effects stubbed."""

import codecs
import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from smithers_tui.engine.durable.views import RunResult
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import decode, read_bytes, replacing
from smithers_tui.engine.jsontext import STRICT, dumps
from smithers_tui.engine.suite.case_file import load_cases
from smithers_tui.engine.suite.differences import without_bookkeeping
from smithers_tui.engine.triage.accept import literally
from smithers_tui.engine.workflow.records import (
    RETURN_VALUE,
    Attempt,
    AttemptKind,
    Status,
    callers,
    snapshot_of,
)


def case_from(run: RunResult) -> dict[str, Any]:
    if run.status not in set(Status) - {Status.CANCELLED} or run.fault:
        raise InvalidInput(
            f"{run.run_id} is {run.status}{', from a harness fault' * bool(run.fault)}: it shows no outcome to expect."
        )
    effects = {attempt.call for attempt in run.attempts if attempt.kind == AttemptKind.SIDE_EFFECT}
    # A task inside a stubbed one never runs.
    attempts = [attempt for attempt in run.attempts if effects.isdisjoint(callers(attempt.call))]
    stubs = _results(attempts, AttemptKind.SIDE_EFFECT)
    faults = Counter(a.node for a in attempts if a.call in effects and a.name and a.node not in stubs)
    # One stub answers every call of its task.
    varied = {node for node, given in stubs.items() if any(value != given[-1] for value in given)}
    output = snapshot_of(attempt for attempt in attempts if attempt.node not in varied)
    output |= {RETURN_VALUE: run.output[RETURN_VALUE]} if RETURN_VALUE in run.output and not varied else {}
    expected = {
        "status": run.status,
        "outputContains": literally(_steady(without_bookkeeping(output))),
        "errorContains": run.error and run.error.node not in faults and run.error.code,
    }
    case = {
        "id": run.run_id,
        "input": run.input,
        **_scripted_waits(run),
        "stubs": {node: given[-1] for node, given in stubs.items()},
        "faults": dict(faults),
        "expected": {key: value for key, value in expected.items() if value},
    }
    return {key: value for key, value in case.items() if value}


def _results(attempts: list[Attempt], kind: AttemptKind) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for attempt in attempts:
        if attempt.kind == kind and attempt.result_json:
            found.setdefault(attempt.node, []).append(json.loads(attempt.result_json))
    return found


def _scripted_waits(run: RunResult) -> dict[str, Any]:
    """A case answers every event of one name alike, and skips all timers or none."""
    waiting = {(wait.kind, wait.node) for wait in run.waits}
    events, timers = _results(run.attempts, AttemptKind.EVENT), _results(run.attempts, AttemptKind.TIMER)
    for kind, answered in ((AttemptKind.EVENT, events), (AttemptKind.TIMER, timers)):
        for node, given in answered.items():
            if (kind, node) in waiting or any(value != given[0] for value in given):
                raise InvalidInput(
                    f'No case can repeat {run.run_id}: its waits for "{node}" did not all end alike, '
                    "and a case gives them all one answer."
                )
    approvals = {}
    for node, given in _results(run.attempts, AttemptKind.APPROVAL).items():
        decisions = [value if value.get("note") else value["approved"] for value in given]
        approvals[node] = decisions if len(given) > 1 or (AttemptKind.APPROVAL, node) in waiting else decisions[0]
    events = {node: given[0] for node, given in events.items()}
    return {"approvals": approvals, "events": events, "timers": "skip" if timers else None}


def _steady(value: Any) -> Any:
    """Without prose, at any depth, since a model words it differently each time."""
    if isinstance(value, dict):
        return {key: _steady(item) for key, item in value.items() if not _is_prose(item)}
    return [_steady(item) for item in value if not _is_prose(item)] if isinstance(value, list) else value


def _is_prose(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_prose, value))
    return isinstance(value, str) and (value.count(" ") > 4 or len(value) > 80)


def add_case(path: Path, shown: str, source: str) -> None:
    """Appends one case, given as JSON text. The file is replaced only if it is then still a valid suite."""
    try:
        case = dumps(STRICT.decode(source))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The case is not valid JSON: {error}.") from None
    before = read_bytes(path, shown) if path.exists() else b""
    text = decode(before, shown)
    newline = "\r\n" if "\r\n" in text else "\n"
    last = load_cases(path, shown).entries[-1] if text.strip() else None
    end = last.start + len(last.source) if last else 0
    if text[end:].strip():
        lead = text[text.rfind("\n", 0, last.start) + 1 : last.start] if last else ""
        text = f"{text[:end]},{newline}{lead if lead.isspace() else ''}{case}{text[end:]}"
    else:
        text += newline * (bool(text) and not text.endswith("\n")) + case + newline
    after = codecs.BOM_UTF8 * before.startswith(codecs.BOM_UTF8) + text.encode()
    with tempfile.NamedTemporaryFile() as draft:
        draft.write(after)
        draft.flush()
        load_cases(Path(draft.name), shown)
    with replacing(path) as file:
        file.write(after)

"""Turns a real run into a case that repeats it, with its decisions scripted and its side effects stubbed."""

import codecs
import json
import tempfile
from pathlib import Path
from typing import Any

from smithers_tui.engine.durable.views import RunResult
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import decode, read_bytes, replacing
from smithers_tui.engine.jsontext import STRICT, dumps
from smithers_tui.engine.suite.case_file import load_cases
from smithers_tui.engine.suite.differences import without_bookkeeping
from smithers_tui.engine.triage.accept import literally
from smithers_tui.engine.workflow.records import AttemptKind, Status


def case_from(run: RunResult) -> dict[str, Any]:
    """Prose is left out of the expectation, since a model words it differently each time."""
    if run.status not in set(Status) - {Status.CANCELLED} or run.fault:
        raise InvalidInput(
            f"{run.run_id} is {run.status}{', from a harness fault' * bool(run.fault)}: it shows no outcome to expect."
        )
    steady = {
        name: [{key: value for key, value in row.items() if not _is_prose(value)} for row in rows]
        for name, rows in without_bookkeeping(run.output).items()
    }
    expected = {
        "status": run.status,
        "outputContains": literally(steady),
        "errorContains": run.error and run.error.code,
    }
    results = [(a.kind, a.node, json.loads(a.result_json)) for a in run.attempts if a.result_json]
    approvals: dict[str, list[Any]] = {}
    for _, node, value in (result for result in results if result[0] == AttemptKind.APPROVAL):
        approvals.setdefault(node, []).append(value if value.get("note") else value["approved"])
    waiting = {wait.node for wait in run.waits}
    case = {
        "id": run.run_id,
        "input": run.input,
        "approvals": {
            node: given[0] if len(given) == 1 and node not in waiting else given for node, given in approvals.items()
        },
        "events": {node: value for kind, node, value in results if kind == AttemptKind.EVENT},
        "timers": "skip" if any(kind == AttemptKind.TIMER for kind, _, _ in results) else None,
        "stubs": {node: value for kind, node, value in results if kind in (AttemptKind.SIDE_EFFECT, AttemptKind.STUB)},
        "expected": {key: value for key, value in expected.items() if value},
    }
    return {key: value for key, value in case.items() if value}


def _is_prose(value: Any) -> bool:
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

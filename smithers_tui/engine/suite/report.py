"""The report: upstream's format with our additions, streamed from the store so that its size costs no memory."""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from smithers_tui.engine.files import replacing
from smithers_tui.engine.jsontext import utf8
from smithers_tui.engine.stats import wilson_interval
from smithers_tui.engine.store import results, shards
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun, total
from smithers_tui.engine.suite.destinations import check_destination
from smithers_tui.engine.suite.privacy import withheld
from smithers_tui.engine.suite.results import OUTPUT_ASSERTIONS, CaseResult, Tally
from smithers_tui.engine.workflow.records import Spend

SCHEMA_VERSION = 1


def check_report_path(path: Path, *, force: bool, inputs: Collection[Path]) -> None:
    check_destination(path, "--report", force=force, inputs=inputs, is_ours=_is_report)


def _is_report(start: bytes) -> bool:
    keys = (b'"suiteId"', b'"runLabel"', b'"startedAtMs"')
    return start.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{") and all(key in start for key in keys)


def write_report(store: Store, run: SuiteRun, path: Path, rendered: Iterator[bytes] | None = None) -> None:
    with replacing(path) as file:
        file.writelines(report_chunks(store, run, rendered))


def shareable_results(
    store: Store, run: SuiteRun, positions: range = results.ALL, **only: bool
) -> Iterator[CaseResult]:
    """The run's results, less what its flags keep out of every export."""
    include = _included(run)
    return (withheld(result, **include) for result in results.case_results(store, run.id, positions, **only))


def report_chunks(store: Store, run: SuiteRun, rendered: Iterator[bytes] | None = None) -> Iterator[bytes]:
    """`rendered` is the run's `result_chunks`, if they are at hand."""
    return _joined(report_head(store, run), rendered or result_chunks(store, run))


def result_chunks(store: Store, run: SuiteRun, positions: range = results.ALL) -> Iterator[bytes]:
    include = _included(run)
    return (_chunk(result_json(result, **include)) for result in shareable_results(store, run, positions))


def chunks_of(head: dict[str, Any], found: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    return _joined(head, map(_chunk, found))


def _chunk(result: dict[str, Any]) -> bytes:
    return b",\n    " + _indented(result).replace(b"\n", b"\n    ")


def _joined(head: dict[str, Any], rendered: Iterator[bytes]) -> Iterator[bytes]:
    yield _indented(head).removesuffix(b"\n}") + b',\n  "results": ['
    yield next(rendered, b"").removeprefix(b",")
    yield from rendered
    yield b"\n  ]\n}\n"


def _included(run: SuiteRun) -> dict[str, bool]:
    return {name: run.options.get(name, True) for name in ("include_output", "include_input")}


def _indented(value: Any) -> bytes:
    try:
        return to_json(value, indent=2)
    except PydanticSerializationError:
        # Ten times slower, but it can write half of a surrogate pair.
        return utf8(json.dumps(value, indent=2, ensure_ascii=False))


def report_head(store: Store, run: SuiteRun) -> dict[str, Any]:
    info, shard = run.workflow, shards.stamp_of(store, run.id)
    return {
        "schemaVersion": SCHEMA_VERSION,
        "suiteId": run.suite,
        "runLabel": run.label,
        "startedAtMs": run.started_at_ms,
        "finishedAtMs": run.finished_at_ms,
        "durationMs": run.duration_ms,
        "workflowPath": run.workflow_path,
        "casesPath": run.cases_path,
        "reportPath": run.report_path,
        "partial": bool(run.partial),
        "gitCommit": run.git_commit,
        "models": {task.id: task.model for task in info.tasks if task.model},
        "judge": info.judge,
        "standIns": info.stand_ins,
        "sandbox": info.sandbox,
        "allowNetwork": run.options.get("allow_network", False),
        "notes": info.notes,
        "prompts": info.templates,
        "optimization": os.path.relpath(artifact, store.root)
        if (artifact := run.options.get("optimization"))
        else None,
        **spending_json(run.spending),
        "summary": summary_json(run.tally, results.count_by_status(store, run.id), run.duration_ms),
        **({"shard": shard} if shard else {}),
    }


def spending_json(spending: dict[str, Spend]) -> dict[str, Any]:
    return {**total(spending).to_json(), "spending": {purpose: spend.to_json() for purpose, spend in spending.items()}}


def summary_json(tally: Tally, by_status: dict[str, int], duration_ms: int) -> dict[str, Any]:
    return {
        "total": tally.total,
        "passed": tally.passed,
        "failed": tally.failed + tally.inconclusive,
        "inconclusive": tally.inconclusive,
        "byStatus": by_status,
        "durationMs": duration_ms,
        "passRateInterval": wilson_interval(tally.passed, tally.passed + tally.failed),
    }


def result_json(result: CaseResult, *, include_output: bool = True, include_input: bool = True) -> dict[str, Any]:
    grade, assertions = result.grade, []
    for assertion in grade.assertions:
        assertions.append(assertion.to_json())
        if assertion.name in OUTPUT_ASSERTIONS:
            assertions[-1]["actual"] = result.output if include_output else None
    if grade.judgement:
        assertions.append(grade.judgement.to_json())
    data = {
        "caseId": result.case_id,
        "runId": result.run_id,
        "expectedStatus": grade.assertions[0].expected,
        "status": result.status,
        "passed": result.passed,
        "inconclusive": result.inconclusive,
        "assertions": assertions,
        "durationMs": round(result.duration_ms),
        **({"input": result.input} if include_input else {}),
        **({"output": result.output} if include_output else {}),
        "metadata": result.metadata,
        "caseDigest": result.meaning,
        "usage": result.usage.to_json(),
    }
    optional = {
        "error": result.error and result.error.to_json(),
        "fault": grade.fault and grade.fault.to_json(),
        "tags": result.tags,
        "reused": result.reused,
        "repeats": result.repeats > 1 and {"total": result.repeats, "passed": result.passes, "flaky": result.flaky},
    }
    return data | {key: value for key, value in optional.items() if value}

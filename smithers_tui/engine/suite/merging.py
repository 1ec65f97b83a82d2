"""Joins the reports of a run's shards into the report that one machine would have written."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from smithers_tui.engine.compare.reports import Report
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import replacing
from smithers_tui.engine.project import Project
from smithers_tui.engine.suite.options import MAX_SHARDS
from smithers_tui.engine.suite.report import chunks_of, spending_json, summary_json
from smithers_tui.engine.suite.results import Tally
from smithers_tui.engine.workflow.records import NO_SPEND, Spend

_MAX_NAMED = 10
_SAME_IN_REPORTS = {
    "suiteId": "another suite",
    "workflowPath": "another workflow",
    "models": "other models",
    "judge": "another judge",
    "prompts": "other prompts",
    "gitCommit": "another git commit",
}
_SAME_IN_STAMPS = {
    "count": "another number of shards",
    "cases": "other cases, or another selection of them",
    "code": "other workflow code",
    "settings": "other settings (--repeat, stubs, --allow-… or --no-include-…)",
}


class _Stamp(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    index: Annotated[int, Field(ge=1)]
    count: Annotated[int, Field(ge=1, le=MAX_SHARDS)]
    selected: int
    partial: bool
    cases: str
    code: str
    settings: str
    positions: list[int]


class _Shard(NamedTuple):
    report: Report
    stamp: _Stamp


def merge_reports(paths: Sequence[Path], target: Path, project: Project) -> None:
    """Nothing is written unless `paths` are all the shards of one run, each once."""
    with ExitStack() as stack:
        shards = [_as_shard(stack.enter_context(Report(path))) for path in paths]
        shards.sort(key=lambda shard: shard.stamp.index)
        _check_alike(shards)
        _check_complete(shards)
        placed = {
            position: (report, row)
            for report, stamp in shards
            for position, row in zip(stamp.positions, report.rows, strict=True)
        }
        _check_cases(shards, len(placed))
        head = _head(shards) | {"reportPath": project.show(target)}
        in_order = (placed[position] for position in sorted(placed))
        with replacing(target) as file:
            file.writelines(chunks_of(head, (report.item(row) for report, row in in_order)))


def _as_shard(report: Report) -> _Shard:
    if "shard" not in report.head:
        raise InvalidInput(f"{report.path} is not the report of a shard. `smithers eval --shard I/N` writes those.")
    try:
        stamp = _Stamp.model_validate(report.head["shard"])
    except ValidationError:
        stamp = None
    if stamp is None or stamp.index > stamp.count or len(stamp.positions) != len(report.rows):
        raise InvalidInput(
            f'{report.path} is damaged: its "shard" does not describe its results. Run that shard again.'
        )
    return _Shard(report, stamp)


def _check_alike(shards: list[_Shard]) -> None:
    first, first_stamp = shards[0]
    for shard, stamp in shards[1:]:
        others = [what for key, what in _SAME_IN_REPORTS.items() if shard.head.get(key) != first.head.get(key)]
        others += [what for key, what in _SAME_IN_STAMPS.items() if getattr(stamp, key) != getattr(first_stamp, key)]
        if others:
            raise InvalidInput(
                f"{shard.path} and {first.path} are not shards of one run: the former has {'; '.join(others)}."
            )


def _check_complete(shards: list[_Shard]) -> None:
    count, found = shards[0].stamp.count, dict[int, Path]()
    for report, stamp in shards:
        if stamp.index in found:
            raise InvalidInput(f"{found[stamp.index]} and {report.path} overlap: both are shard {stamp.index}/{count}.")
        found[stamp.index] = report.path
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in found]:
        more = f" and {len(missing) - _MAX_NAMED} more" if len(missing) > _MAX_NAMED else ""
        raise InvalidInput(f"Shards are missing: {', '.join(missing[:_MAX_NAMED])}{more}. Give every shard's report.")


def _check_cases(shards: list[_Shard], places: int) -> None:
    counts = Counter(row.case_id for shard in shards for row in shard.report.rows)
    for case_id, times in counts.most_common(1):
        if times > 1:
            raise InvalidInput(f'The shards overlap: the case "{case_id}" is in {times} of them.')
    if not places == len(counts) == (selected := shards[0].stamp.selected):
        raise InvalidInput(f"The shards hold {places} of the run's {selected} cases. Run them again.")


def _head(shards: list[_Shard]) -> dict[str, Any]:
    reports, rows = [shard.report.head for shard in shards], [row for shard in shards for row in shard.report.rows]
    began, ended = min(report["startedAtMs"] for report in reports), max(report["finishedAtMs"] for report in reports)
    spending: dict[str, Spend] = {}
    for report in reports:
        for purpose, spend in report.get("spending", {}).items():
            spending[purpose] = spending.get(purpose, NO_SPEND).plus(Spend.from_json(spend))
    by_status = dict(sorted(Counter(row.status or "" for row in rows).items()))
    return {key: value for key, value in reports[0].items() if key not in ("shard", "results")} | {
        "startedAtMs": began,
        "finishedAtMs": ended,
        "durationMs": ended - began,
        "partial": shards[0].stamp.partial,
        "notes": list(dict.fromkeys(note for report in reports for note in _notes(report))),
        **spending_json(spending),
        "summary": summary_json(Tally.of(row.verdict for row in rows), by_status, ended - began),
        "mergedShards": len(shards),
    }


def _notes(report: dict[str, Any]) -> list[str]:
    notes = report.get("notes")
    return list(map(str, notes)) if isinstance(notes, list) else []

"""Joins the reports of a run's shards into the report that one machine would have written."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from smithers_tui.engine.compare.reports import read_report
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import replacing
from smithers_tui.engine.project import Project
from smithers_tui.engine.suite.options import MAX_SHARDS
from smithers_tui.engine.suite.report import chunks_of, spending_json, summary_json
from smithers_tui.engine.suite.results import Tally, Verdict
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
    path: Path
    report: dict[str, Any]
    stamp: _Stamp


def merge_reports(paths: Sequence[Path], target: Path, project: Project) -> None:
    """Nothing is written unless `paths` are all the shards of one run, each once."""
    shards = sorted(map(_read_shard, paths), key=lambda shard: shard.stamp.index)
    _check_alike(shards)
    _check_complete(shards)
    placed = {
        position: result
        for shard in shards
        for position, result in zip(shard.stamp.positions, shard.report["results"], strict=True)
    }
    results = [placed[position] for position in sorted(placed)]
    _check_cases(shards, results)
    head = _head(shards, results) | {"reportPath": project.show(target)}
    with replacing(target) as file:
        file.writelines(chunks_of(head, results))


def _read_shard(path: Path) -> _Shard:
    report = read_report(path)
    if "shard" not in report:
        raise InvalidInput(f"{path} is not the report of a shard. `smithers eval --shard I/N` writes those.")
    try:
        stamp = _Stamp.model_validate(report["shard"])
    except ValidationError:
        stamp = None
    if stamp is None or stamp.index > stamp.count or len(stamp.positions) != len(report["results"]):
        raise InvalidInput(f'{path} is damaged: its "shard" does not describe its results. Run that shard again.')
    return _Shard(path, report, stamp)


def _check_alike(shards: list[_Shard]) -> None:
    first = shards[0]
    for shard in shards[1:]:
        others = [what for key, what in _SAME_IN_REPORTS.items() if shard.report.get(key) != first.report.get(key)]
        others += [
            what for key, what in _SAME_IN_STAMPS.items() if getattr(shard.stamp, key) != getattr(first.stamp, key)
        ]
        if others:
            raise InvalidInput(
                f"{shard.path} and {first.path} are not shards of one run: the former has {'; '.join(others)}."
            )


def _check_complete(shards: list[_Shard]) -> None:
    count, found = shards[0].stamp.count, dict[int, Path]()
    for path, _, stamp in shards:
        if stamp.index in found:
            raise InvalidInput(f"{found[stamp.index]} and {path} overlap: both are shard {stamp.index}/{count}.")
        found[stamp.index] = path
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in found]:
        more = f" and {len(missing) - _MAX_NAMED} more" if len(missing) > _MAX_NAMED else ""
        raise InvalidInput(f"Shards are missing: {', '.join(missing[:_MAX_NAMED])}{more}. Give every shard's report.")


def _check_cases(shards: list[_Shard], results: list[dict[str, Any]]) -> None:
    counts = Counter(result["caseId"] for shard in shards for result in shard.report["results"])
    for case_id, times in counts.most_common(1):
        if times > 1:
            raise InvalidInput(f'The shards overlap: the case "{case_id}" is in {times} of them.')
    if not len(results) == len(counts) == (selected := shards[0].stamp.selected):
        raise InvalidInput(f"The shards hold {len(results)} of the run's {selected} cases. Run them again.")


def _head(shards: list[_Shard], results: list[dict[str, Any]]) -> dict[str, Any]:
    reports = [shard.report for shard in shards]
    began, ended = min(report["startedAtMs"] for report in reports), max(report["finishedAtMs"] for report in reports)
    spending: dict[str, Spend] = {}
    for report in reports:
        for purpose, spend in report.get("spending", {}).items():
            spending[purpose] = spending.get(purpose, NO_SPEND).plus(Spend.from_json(spend))
    tally = Tally.of(
        Verdict.PASS if result["passed"] else Verdict.INCONCLUSIVE if result.get("inconclusive") else Verdict.FAIL
        for result in results
    )
    return {key: value for key, value in reports[0].items() if key not in ("shard", "results")} | {
        "startedAtMs": began,
        "finishedAtMs": ended,
        "durationMs": ended - began,
        "partial": shards[0].stamp.partial,
        "notes": list(dict.fromkeys(note for report in reports for note in _notes(report))),
        **spending_json(spending),
        "summary": summary_json(
            tally, dict(sorted(Counter(item["status"] for item in results).items())), ended - began
        ),
        "mergedShards": len(shards),
    }


def _notes(report: dict[str, Any]) -> list[str]:
    notes = report.get("notes")
    return list(map(str, notes)) if isinstance(notes, list) else []

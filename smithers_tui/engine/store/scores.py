"""Attempts that can be scored, and the scores and scorer errors that they get."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from smithers_tui.engine.jsontext import dumps, members
from smithers_tui.engine.scoring.records import Done, Material, Source, Standing, Subject
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.workflow.records import Spend, now_ms

SCORES = "_smithers_scorers"
ERRORS = "_smithers_scorer_errors"
PAGE = 500
# A trial runs patched prompts, so its scores would say nothing about the workflow as it stands.
_SUBJECTS = """
    select attempts.id, run_id, node, iteration, attempt, runs.workflow_path
    from attempts join runs on runs.key = run_key left join suite_runs on suite_runs.id = runs.suite_run
    where result_json is not null and not attempts.reused and suite_runs.kind is not 'trial'
        and attempts.kind in ('task', 'side-effect')
"""
_OUTPUT = "run_id = ? and node_id = ? and iteration = ? and attempt = ?"
_SAME = f"{_OUTPUT} and scorer_id = ?"


def committed_subject(store: Store, key: int, node: str, iteration: int, attempt: int) -> Subject | None:
    query = f"{_SUBJECTS} and scorers_json is not null and run_key = ? and node = ? and iteration = ? and attempt = ?"
    found = store.execute(query, (key, node, iteration, attempt)).fetchone()
    return Subject(*found) if found else None


def stored_subjects(store: Store, workflows: Sequence[str], run_ids: Sequence[str], since_ms: int) -> Iterator[Subject]:
    """Newest first, a page at a time. With no `run_ids`, of every run of the workflow."""
    query = f"{_SUBJECTS} and runs.workflow_path in ({_marks(workflows)}) and attempts.started_at_ms >= ?"
    query += f" and run_id in ({_marks(run_ids)})" * bool(run_ids)
    before = 2**63 - 1
    while page := store.execute(
        f"{query} and attempts.id < ? order by attempts.id desc limit {PAGE}", (*workflows, since_ms, *run_ids, before)
    ).fetchall():
        yield from map(Subject._make, page)
        before = page[-1][0]


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _place(subject: Subject, scorer_id: str) -> tuple[Any, ...]:
    return subject.run_id, subject.node, subject.iteration, subject.attempt, scorer_id


def scored_by(store: Store, subject: Subject) -> set[str]:
    """The ids of the scorers that have a score for it."""
    query = f"select scorer_id from {SCORES} where {_OUTPUT}"
    return {scorer_id for (scorer_id,) in store.execute(query, _place(subject, "")[:-1])}


def suite_run_of(store: Store, run_key: int) -> int | None:
    found = store.execute("select suite_run from runs where key = ?", (run_key,)).fetchone()
    return found[0] if found else None


def set_suite_spending(store: Store, suite_run: int, spending: Mapping[str, Spend]) -> None:
    store.execute("update suite_runs set spend_json = ? where id = ?", (dumps(spending), suite_run))


def material(store: Store, subject: Subject) -> Material | None:
    """None if the run has been pruned meanwhile."""
    query = "select prompt_json, args_json, result_json, duration_ms from attempts where id = ?"
    if (found := store.execute(query, (subject.attempt_id,)).fetchone()) is None:
        return None
    prompt, arguments, result, duration_ms = found
    by_name = {member.key: arguments[member.start : member.end] for member in members(arguments, 0)}
    return Material(prompt or arguments, result, by_name.get("ground_truth"), by_name.get("context"), duration_ms)


def add(store: Store, finished: Sequence[Done], source: Source) -> None:
    """A score takes the place of an earlier score or error. An error never takes a score's."""
    scores, errors, places, now = [], [], [], now_ms()
    for (subject, scorer), result, material in finished:
        place = _place(subject, scorer.id)
        row = dict(zip(("run_id", "node_id", "iteration", "attempt", "scorer_id"), place, strict=True)) | {
            "scorer_name": scorer.name,
            "source": source,
            "scored_at_ms": now,
            "duration_ms": result.duration_ms,
            "workflow": subject.workflow,
            "sample_rate": scorer.rate,
            "lower_is_better": scorer.lower_is_better,
            "model": result.model,
            "tokens": result.spend.tokens,
            "cost_usd": result.spend.cost_usd,
            "reason": result.reason,
        }
        if result.code or material is None:
            errors.append(row | {"code": result.code})
        else:
            standing = Standing.SKIPPED if result.skipped else Standing.COUNTED
            scores.append(
                row | material._asdict() | {"score": result.score, "meta_json": result.meta_json, "standing": standing}
            )
            places.append(place)
    with store.writing():
        store.execute_many(f"update {SCORES} set standing = '{Standing.REPLACED}' where {_SAME}", places)
        store.execute_many(f"delete from {ERRORS} where {_SAME}", places)
        for table, rows in ((SCORES, scores), (ERRORS, errors)):
            if rows:
                insert = f"insert or replace into {table} ({', '.join(rows[0])}) values ({_marks(list(rows[0]))})"
                store.execute_many(insert, (tuple(row.values()) for row in rows))

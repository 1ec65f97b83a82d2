"""Suite runs: one row for each time that a suite was run."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.results import Tally
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.records import NO_SPEND, Spend


class State(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"


class Kind(StrEnum):
    """A trial runs patched prompts or repeats a case, so it says nothing about the suite as it stands.

    A report is read from its file, into a temporary store.
    """

    EVAL = "eval"
    WATCH = "watch"
    TRIAL = "trial"
    REPORT = "report"


@dataclass(frozen=True)
class SuiteRun:
    """`number` counts within the suite. `spending` is what was really paid, by purpose. Paths are the project's."""

    suite: str
    label: str
    kind: str
    workflow_path: str
    cases_path: str
    report_path: str | None
    partial: bool
    cause: str
    started_at_ms: int
    options_json: str
    workflow_json: str
    git_commit: str | None
    tally: Tally
    spending: dict[str, Spend]
    state: str = State.RUNNING
    finished_at_ms: int | None = None
    id: int = 0
    number: int = 0

    @cached_property
    def workflow(self) -> WorkflowInfo:
        return WorkflowInfo.from_json(json.loads(self.workflow_json))

    @property
    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = json.loads(self.options_json)
        return options

    @property
    def spend(self) -> Spend:
        return total(self.spending)

    @property
    def duration_ms(self) -> int:
        return (self.finished_at_ms or self.started_at_ms) - self.started_at_ms

    @property
    def lock(self) -> str:
        return f"suite-run-{self.id}"


def total(spending: dict[str, Spend]) -> Spend:
    spent = NO_SPEND
    for spend in spending.values():
        spent = spent.plus(spend)
    return spent


_PLAIN = [name for name in SuiteRun.__dataclass_fields__ if name not in ("tally", "spending", "id")]
_COLUMNS = f"({', '.join(_PLAIN)}, tally_json, spend_json)"
_MARKS = f"({'?, ' * len(_PLAIN)}?, ?)"


def _values(run: SuiteRun) -> list[Any]:
    return [*(getattr(run, name) for name in _PLAIN), dumps(run.tally), dumps(run.spending)]


def add_suite_run(store: Store, run: SuiteRun) -> SuiteRun:
    # Trials count down from -1, so that the runs that people see are numbered without gaps.
    following = "min(number) - 1" if run.kind == Kind.TRIAL else "max(number) + 1"
    (number,) = store.execute(
        f"select {following} from (select 0 as number union all select number from suite_runs where suite = ?)",
        (run.suite,),
    ).fetchone()
    run = replace(run, number=number)
    cursor = store.execute(f"insert into suite_runs {_COLUMNS} values {_MARKS}", _values(run))
    return replace(run, id=cursor.lastrowid or 0)


def update_suite_run(store: Store, run: SuiteRun) -> None:
    store.execute(f"update suite_runs set {_COLUMNS} = {_MARKS} where id = ?", (*_values(run), run.id))


def _select(store: Store, clause: str, parameters: Sequence[Any] = ()) -> list[SuiteRun]:
    runs = []
    cursor = store.execute(f"select * from suite_runs {clause}", parameters)
    for values in cursor.fetchall():
        row = {column[0]: value for column, value in zip(cursor.description, values, strict=True)}
        tally = Tally(*json.loads(row.pop("tally_json")))
        spending = {purpose: Spend(*spend) for purpose, spend in json.loads(row.pop("spend_json")).items()}
        run = SuiteRun(**row, tally=tally, spending=spending)
        if run.state == State.RUNNING:
            query = "select verdict, count(*) from results where suite_run = ? and not carried group by 1"
            counts = Counter(dict(store.execute(query, (run.id,))))
            state = State.RUNNING if store.is_owned(run.lock) else State.INTERRUPTED
            run = replace(run, tally=Tally.of(counts), state=state)
        runs.append(run)
    return runs


def suite_run(store: Store, run_id: int) -> SuiteRun:
    return _select(store, "where id = ?", (run_id,))[0]


def history(store: Store, suite: str, limit: int = 500) -> list[SuiteRun]:
    """Newest first, without trials."""
    return _select(store, "where suite = ? and kind != 'trial' order by number desc limit ?", (suite, limit))


def latest_runs(store: Store) -> list[SuiteRun]:
    """The last run of every suite."""
    return _select(store, "where id in (select max(id) from suite_runs where kind != 'trial' group by suite)")


def labelled(store: Store, label: str, suite: str | None) -> list[SuiteRun]:
    """The latest run with this label or number, in each suite that has one."""
    number = int(label) if label.isdecimal() and len(label) < 10 else None
    for column, value in (("label", label), ("number", number)):
        latest = f"select max(id) from suite_runs where {column} = ? and kind != 'trial' group by suite"
        if found := _select(store, f"where id in ({latest}) and suite = coalesce(?, suite)", (value, suite)):
            return found
    return []


def resumable(store: Store, suite: str, label: str | None) -> SuiteRun | None:
    """The run of this label; else the last one, if it has inconclusive cases; else the last that was cut short."""
    if label:
        return next(iter(labelled(store, label, suite)), None)
    last = "where suite = ? and kind = 'eval' and state is not ? order by number desc limit 1"
    retryable = [run for run in _select(store, last, (suite, None)) if run.tally.inconclusive]
    return next(iter(retryable or _select(store, last, (suite, State.FINISHED))), None)


def baseline(store: Store, suite: str) -> SuiteRun | None:
    return next(iter(_select(store, "where id = (select suite_run from baselines where suite = ?)", (suite,))), None)


def set_baseline(store: Store, suite: str, run_id: int | None) -> None:
    with store.writing():
        store.execute("delete from baselines where suite = ?", (suite,))
        if run_id is not None:
            store.execute("insert into baselines values (?, ?)", (suite, run_id))

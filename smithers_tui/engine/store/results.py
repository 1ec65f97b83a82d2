"""The cases of a suite run, and their grades."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from operator import itemgetter
from typing import Any

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.sequences import IN_MEMORY, PAGE, Paged
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.results import CaseResult, Grade, Row, Tally, Verdict
from smithers_tui.engine.workflow.records import RunRecord

ALL = range(1 << 62)
"""Every position."""
_ROW = ", ".join(Row._fields)
_PUT_ROW = f"insert or replace into results (suite_run, {_ROW}) values (?{', ?' * len(Row._fields)})"
_PAGE_OF_ROWS = (
    f"select json_group_array(json_array({_ROW})) from results where suite_run = ? and position between ? and ?"
)
_RECORD = ", ".join(f"runs.{name}" for name in RunRecord._fields)
_DETAIL = f"""
    select case_id, meaning, passes, repeats, flaky, reused, run_id, grade_json, source, {_RECORD}
    from results join grades on grades.id = grade_id join runs on runs.key = results.run_key join cases using (digest)
    where results.suite_run = ?
"""


def add_cases(store: Store, sources: Iterable[tuple[str, str]]) -> None:
    """Each case's text, by digest. Suite runs share them."""
    store.execute_many("insert or ignore into cases values (?, ?)", sources)


def case_source(store: Store, digest: str) -> str:
    return _text(store.execute("select source from cases where digest = ?", (digest,)).fetchone())


def _text(found: tuple[str] | None) -> str:
    if found is None:
        raise InvalidInput("This result has been pruned from the store.")
    return found[0]


def put_rows(store: Store, suite_run: int, rows: Iterable[Row]) -> None:
    store.execute_many(_PUT_ROW, ((suite_run, *row) for row in rows))


def clear_rows(store: Store, suite_run: int) -> None:
    store.execute("delete from results where suite_run = ?", (suite_run,))


def rows(store: Store, suite_run: int) -> list[Row]:
    return list(paged_rows(store, suite_run))


def paged_rows(store: Store, suite_run: int) -> Sequence[Row]:
    """In order, each page read when it is first wanted. A row that is pruned meanwhile comes back blank."""
    query = "select json_group_array(position) from results where suite_run = ?"
    positions = sorted(json.loads(store.execute(query, (suite_run,)).fetchone()[0]))

    def read(number: int) -> list[Row]:
        wanted = positions[number * PAGE : (number + 1) * PAGE]
        # As one value: sqlite3 gives up the GIL at each row, and beside a busy thread each costs a wait.
        text = store.execute(_PAGE_OF_ROWS, (suite_run, wanted[0], wanted[-1])).fetchone()[0]
        found = {values[0]: Row._make(values) for values in json.loads(text)}
        return [found.get(position) or Row(position, "", 0, "", "", "", "") for position in wanted]

    return Paged(read, len(positions))


def count_rows(store: Store, suite_run: int) -> tuple[Tally, int]:
    """The tally of every row, and how many of them are carried."""
    verdicts = ", ".join(f"count(*) filter (where verdict = '{verdict}')" for verdict in Verdict)
    query = f"select count(*), {verdicts}, count(*) filter (where carried) from results where suite_run = ?"
    *counts, carried = store.execute(query, (suite_run,)).fetchone()
    return Tally(*counts), carried


def row_of_case(store: Store, suite_run: int, case_id: str, position: int) -> Row | None:
    """`position` is where to look first."""
    query = f"select {_ROW} from results where suite_run = ? and case_id = ?"
    found = store.execute(f"{query} and position = ?", (suite_run, case_id, position)).fetchone()
    found = found or store.execute(query, (suite_run, case_id)).fetchone()
    return Row(*found) if found else None


def latest_verdicts(store: Store, suite: str, wanted: set[str]) -> dict[str, str]:
    """For each wanted case, the last verdict that it got in this suite."""
    verdicts: dict[str, str] = {}
    runs = "select id from suite_runs where suite = ? and kind != 'trial' order by number desc"
    for (run_id,) in store.execute(runs, (suite,)).fetchall():
        query = "select case_id, verdict from results where suite_run = ? and verdict is not null and not carried"
        verdicts = dict(store.execute(query, (run_id,))) | verdicts
        if wanted <= verdicts.keys():
            break
    return verdicts


def add_grade(store: Store, suite_run: int, position: int, run_key: int, grade_json: str) -> int:
    query = "insert into grades (suite_run, position, run_key, grade_json) values (?, ?, ?, ?)"
    return store.execute(query, (suite_run, position, run_key, grade_json)).lastrowid or 0


def grade_json(store: Store, grade_id: int) -> str:
    return _text(store.execute("select grade_json from grades where id = ?", (grade_id,)).fetchone())


def case_result(store: Store, suite_run: int, position: int) -> CaseResult | None:
    found = store.execute(f"{_DETAIL} and results.position = ?", (suite_run, position)).fetchone()
    return _result(found) if found else None


def case_results(
    store: Store, suite_run: int, positions: range = ALL, *, red_only: bool = False, fresh_only: bool = False
) -> Iterator[CaseResult]:
    """The run's own graded cases, in order, one at a time. Fresh ones were graded by this very run."""
    only = "and verdict != 'pass' " * red_only + "and grades.suite_run = results.suite_run" * fresh_only
    query = f"{_DETAIL} and results.position between ? and ? and not carried {only} order by results.position"
    return map(_result, store.execute(query, (suite_run, positions.start, positions.stop - 1)))


def next_graded(store: Store, suite_run: int, start: int, most: int) -> list[int]:
    """Positions of the run's own cases from `start` on, up to the first that awaits its verdict."""
    own = "from results where suite_run = ? and position >= ? and not carried"
    found = store.execute(f"select position, grade_id {own} order by 1 limit ?", (suite_run, start, most)).fetchall()
    return [position for position, _ in takewhile(itemgetter(1), found)]


def commonest_causes(store: Store, suite_run: int, most: int) -> list[tuple[str, str, int]]:
    """Of the run's red cases: each verdict and cause, with how many have it."""
    reds = "from results where suite_run = ? and verdict != 'pass' and not carried"
    query = f"select verdict, cause, count(*) {reds} group by 1, 2 order by 3 desc, min(position) limit ?"
    return store.execute(query, (suite_run, most)).fetchall()


def count_by_status(store: Store, suite_run: int) -> dict[str, int]:
    query = "select status, count(*) from results where suite_run = ? and not carried and status is not null group by 1"
    return dict(store.execute(query, (suite_run,)))


def _result(found: tuple[Any, ...]) -> CaseResult:
    case_id, meaning, passes, repeats, flaky, reused, run_id, grade, source, *rest = found
    record, case = RunRecord(*rest), json.loads(source)
    outcome = record.outcome()
    return CaseResult(
        case_id=case_id,
        run_id=run_id,
        status=outcome.status,
        grade=Grade.from_json(json.loads(grade)),
        input=json.loads(record.input_json),
        output=outcome.snapshot,
        error=outcome.error,
        duration_ms=outcome.duration_ms,
        usage=outcome.usage,
        metadata=case.get("metadata") or {},
        tags=tuple(case.get("tags") or ()),
        passes=passes,
        repeats=repeats,
        flaky=bool(flaky),
        reused=bool(reused),
        log=record.log,
        meaning=meaning,
    )


def cases_containing(store: Store, run: SuiteRun, text: str) -> set[str]:
    """Digests of cases whose text has `text`, among them all of this run's."""
    # For a large run, going through every stored case is many times quicker than looking up its own.
    own = "digest in (select digest from results where suite_run = ?2)" if run.tally.total < IN_MEMORY else "?2"
    query = f"select json_group_array(digest) from cases where {own} and source like ?1 escape '!'"
    pattern = "%" + re.sub("[!%_]", r"!\g<0>", text) + "%"
    return set(json.loads(store.execute(query, (pattern, run.id)).fetchone()[0]))


def place_of_run(store: Store, run_key: int) -> tuple[int, int] | None:
    """The suite run and position of a run that was a case."""
    owner = "select suite_run from runs where key = ?"
    query = f"select suite_run, position from results where suite_run = ({owner}) and run_key = ?"
    place: tuple[int, int] | None = store.execute(query, (run_key, run_key)).fetchone()
    return place

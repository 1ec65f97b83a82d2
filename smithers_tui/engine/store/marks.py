"""The user's marks on the judge's verdicts.

A mark belongs to the question that the judge was asked and the verdict that it gave. So it follows a verdict that a
later round reuses, counts once however often that is marked, and outlives its run.
"""

import json
from typing import NamedTuple

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.store import results
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.results import Grade, Judgement
from smithers_tui.engine.workflow.records import now_ms


class Agreement(NamedTuple):
    """How one judge model did on the verdicts that were marked."""

    model: str
    marked: int
    wrong_passes: int
    wrong_fails: int

    @property
    def agreed(self) -> int:
        return self.marked - self.wrong_passes - self.wrong_fails

    def to_json(self) -> dict[str, object]:
        wrong = {"wrongPasses": self.wrong_passes, "wrongFails": self.wrong_fails}
        return {"model": self.model, "marked": self.marked, "agreed": self.agreed, **wrong}


def _verdict(store: Store, grade_id: int | None) -> Judgement | None:
    judgement = Grade.from_json(json.loads(results.grade_json(store, grade_id))).judgement if grade_id else None
    return judgement if judgement and judgement.scored else None


def mark_of(store: Store, grade_id: int | None) -> bool | None:
    """Whether the judge was marked right; None if it is unmarked."""
    if (verdict := _verdict(store, grade_id)) is None:
        return None
    query = "select agreed from judge_marks where question = ? and passed = ?"
    found = store.execute(query, (verdict.question, verdict.passed)).fetchone()
    return bool(found[0]) if found else None


def set_mark(store: Store, grade_id: int | None, right: bool | None) -> Judgement:
    """None takes the mark away. A mark never changes a case's verdict."""
    if (verdict := _verdict(store, grade_id)) is None:
        raise InvalidInput("The judge gave no verdict on this case, so there is nothing to mark.")
    key = (verdict.question, verdict.passed)
    with store.writing():
        store.execute("delete from judge_marks where question = ? and passed = ?", key)
        if right is not None:
            store.execute("insert into judge_marks values (?, ?, ?, ?, ?)", (*key, verdict.model, right, now_ms()))
    return verdict


def latest_grade(store: Store, run_key: int) -> int | None:
    grade_id: int | None = store.execute("select max(id) from grades where run_key = ?", (run_key,)).fetchone()[0]
    return grade_id


def agreements(store: Store) -> list[Agreement]:
    query = """select model, count(*), sum(passed and not agreed), sum(not passed and not agreed)
        from judge_marks group by model order by 2 desc, model"""
    return list(map(Agreement._make, store.execute(query)))

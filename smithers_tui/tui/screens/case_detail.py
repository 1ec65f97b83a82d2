"""The Run screen's detail: one case, read from the store only when the cursor is on it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from smithers_tui.engine.durable.views import ended
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.store import marks, results, runs, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.case_file import line_of_case
from smithers_tui.engine.suite.matching import MISSING
from smithers_tui.engine.suite.results import CaseResult, Grade, Row
from smithers_tui.engine.triage.grouping import Group
from smithers_tui.engine.workflow.info import TaskInfo
from smithers_tui.engine.workflow.records import Attempt, now_ms, snapshot_of
from smithers_tui.text.lines import BLANK, Line, Span, block, field, line
from smithers_tui.text.results import WORDS, badge, headline, result_lines
from smithers_tui.text.scores import mark_lines, run_score_lines
from smithers_tui.text.tasks import task_lines, trail
from smithers_tui.text.units import count, duration, money, plural
from smithers_tui.text.values import brief, outline, snapshot_outline
from smithers_tui.tui.run_view import RunView

GROUP_SAMPLE = 40
INPUT_FIELDS = 4


class CaseDetail:
    def __init__(self, store: Store, view: RunView, row: Row) -> None:
        self.store = store
        self.view = view
        self.row = row
        self._running = list(view.running.get(row.position, {}).values())

    @cached_property
    def result(self) -> CaseResult | None:
        return results.case_result(self.store, self.view.run.id, self.row.position) if self.row.verdict else None

    @cached_property
    def attempts(self) -> list[Attempt]:
        return ended(runs.attempts(self.store, self.row.run_key)) if self.row.run_key else []

    @cached_property
    def case(self) -> dict[str, object]:
        case: dict[str, object] = json.loads(results.case_source(self.store, self.row.digest))
        return case

    def lines(self, tab: str, width: int, fold: bool) -> Sequence[Line]:
        if tab == "Result":
            return self._result(fold)
        if tab == "Tasks":
            if self.view.store:
                return [line(("A report holds no prompts or replies. r runs this case here.", "dim"))]
            printed = block(self.result.log, indent=2, fold=fold) if self.result and self.result.log else []
            lines = task_lines(self.attempts, self._running, now_ms(), width, fold=fold)
            return [*lines, BLANK, line(("Printed", "bold")), *printed] if printed else lines
        if tab == "Scores":
            if self.view.store or not self.row.run_key:
                return [line(("A report holds no scores." if self.view.store else "This case has not run.", "dim"))]
            return run_score_lines(self.store, self.row.run_key)
        if tab == "Output":
            snapshot = self.result.output if self.result else snapshot_of(self.attempts)
            return snapshot_outline(snapshot, fold=fold) or [line(("No output.", "dim"))]
        parts = {key: value for key, value in self.case.items() if value and key not in ("id", "name")}
        ordered = sorted(parts.items(), key=lambda part: part[0] != "input")
        return [
            item
            for key, value in ordered
            for item in (line((key, "bold")), *outline(value, indent=2, fold=fold), BLANK)
        ]

    def _result(self, fold: bool) -> list[Line]:
        result = self.result
        if result is None:
            waiting = "QUEUED" if self.view.awaits(self.row) else "This case did not finish. r runs it."
            lines = [line(("RUN", "run") if self.row.position in self.view.running else (waiting, "dim"))]
            if (earlier := self.view.earlier.get(self.row.case_id)) and (
                last := results.case_result(self.store, earlier[0], earlier[1].position)
            ):
                lines += [line(("Its last result:", "dim")), BLANK, *result_lines(last, passing_last=True)]
        else:
            verdict = line((headline(result), "bold"), lead=[badge(self.row.verdict)])
            lines = [verdict, BLANK, *result_lines(result, passing_last=True)]
        lines += [BLANK, *input_lines(self.case.get("input"))]
        if self.row.judge_score is not None and not self.view.store:
            lines += mark_lines(marks.mark_of(self.store, self.row.grade_id))
        if spans := trail(self.attempts, self._running):
            lines.append(field("Tasks", *spans))
        if self.row.tokens:
            lines.append(field("Spend", f"{count(self.row.tokens)} tokens, {money(self.row.cost_usd)}"))
        return [*lines, *self._provenance(), *self._against_baseline(), *self._last_output(fold)]

    def _last_output(self, fold: bool) -> list[Line]:
        """What the case came to, which a judge's reason or a difference is usually about."""
        last = list(self.result.output.items())[-1:] if self.result else []
        return [BLANK, *snapshot_outline({name: rows[-1:] for name, rows in last}, fold=fold)] if last else []

    def _provenance(self) -> list[Line]:
        row = self.row
        if row.origin is None or not row.verdict or not (row.carried or row.reused):
            return []
        if row.origin == self.view.run.id:
            return [field("Reused", "the tasks that the edit did not affect")]
        number = suite_runs.suite_run(self.store, row.origin).number
        said = (
            f"#{number}; it was not rerun since"
            if row.carried
            else f"the run of #{number}, which took {duration(row.duration_ms)}"
        )
        return [field("From" if row.carried else "Reused", said)]

    def _against_baseline(self) -> list[Line]:
        pinned = suite_runs.baseline(self.store, self.view.run.suite)
        if pinned is None or pinned.id == self.view.run.id:
            return []
        old = results.row_of_case(self.store, pinned.id, self.row.case_id, self.row.position)
        spans: list[Span] = [WORDS[old.verdict] if old else ("not in it", "dim")]
        if old and old.judge_score is not None:
            spans.append((f", judge {old.judge_score:.2f}", ""))
        return [field("Baseline", f"#{pinned.number} ", *spans, ("  c compares", "dim"))]

    @property
    def agent_tasks(self) -> list[TaskInfo]:
        return [task for task in self.view.run.workflow.tasks if task.template is not None and task.path]

    def suspect(self) -> TaskInfo:
        """The agent task that the failure points to, else the last one."""
        tasks, result = self.agent_tasks, self.result
        if not tasks:
            raise InvalidInput("This run has no agent task whose prompt could be edited.")
        blamed = [result.error.node] if result and result.error else []
        for assertion in result.grade.assertions if result else ():
            blamed += [str(difference.path[0]) for difference in assertion.differences if difference.path]
        ran = [attempt.node for attempt in reversed(self.attempts)]
        return next((task for name in (*blamed, *ran) for task in tasks if name in (task.id, task.name)), tasks[-1])

    def case_location(self, root: Path) -> tuple[Path, int]:
        """The case's line today, which edits may have moved."""
        path = root / self.view.run.cases_path
        return path, line_of_case(path, self.row.case_id) or max(1, self.row.line)


def input_lines(given: object) -> list[Line]:
    items = list(given.items()) if isinstance(given, dict) else []
    return [
        field("Input" * (index == 0), (f"{key} ", "key"), brief(value, 300))
        for index, (key, value) in enumerate(items[:INPUT_FIELDS])
    ]


def input_gist(store: Store, digest: str) -> str:
    given = json.loads(results.case_source(store, digest)).get("input") or {}
    return "  ".join(
        " ".join(v[:200].split()) if isinstance(v, str) else brief(v, 200) for v in list(given.values())[:3]
    )


def group_lines(store: Store, group: Group) -> list[Line]:
    """A group's inputs, sorted under what they expected, commonest first."""
    by_expected: dict[str, list[Row]] = defaultdict(list)
    for row in group.rows[:GROUP_SAMPLE]:
        grade = Grade.from_json(json.loads(results.grade_json(store, row.grade_id))) if row.grade_id else None
        wanted = [d.expected for assertion in (grade.assertions if grade else ()) for d in assertion.differences]
        by_expected[brief(wanted[0], 60) if wanted and wanted[0] is not MISSING else ""].append(row)
    size = plural(len(group.rows), "case") + f", of which the first {GROUP_SAMPLE}" * (len(group.rows) > GROUP_SAMPLE)
    lines = [line((group.cause, "bold"), lead=[badge(group.verdict)]), line((size, "dim"), indent=6)]
    wide = 2 + max(len(row.case_id) for row in group.rows[:GROUP_SAMPLE])
    for expected, rows in sorted(by_expected.items(), key=lambda item: -len(item[1])):
        lines += [BLANK, line((f"{len(rows)} expected ", "dim"), (expected, "minus"))] if expected else [BLANK]
        lines += [line(input_gist(store, r.digest), indent=2, lead=[(r.case_id.ljust(wide), "key")]) for r in rows]
    return lines

"""Decides, case by case, how much of an earlier result still holds."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from typing import NamedTuple

from smithers_tui.engine.files import file_digest
from smithers_tui.engine.store import pruning, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, State
from smithers_tui.engine.suite.case_file import Entry
from smithers_tui.engine.suite.execution import Agenda, blank_row
from smithers_tui.engine.suite.ledger import Source, Work
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.suite.results import Row, Verdict

# The options that can change what a run does.
_BEHAVIOUR = (
    *("timeout", "max_concurrency", "agent_model", "allow_side_effects"),
    *("root", "allow_network", "tool_timeout_ms", "max_output_bytes"),
)


class Standing(NamedTuple):
    """How an earlier suite run relates to today's files. `current` means that nothing it ran has changed."""

    same_code: bool
    current: bool
    same_judge: bool


class Known:
    """The latest graded row of each case, and the latest run of it that was cut short."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.graded: dict[str, Row] = {}
        self.unfinished: dict[str, list[Row]] = {}
        self.learn(rows)

    def learn(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row.verdict:
                self.graded[row.case_id] = row
                self.unfinished.pop(row.case_id, None)
            elif row.run_key:
                self.unfinished.setdefault(row.case_id, []).append(row)

    def forget_pruned(self, store: Store) -> None:
        """A watch or a screen can stay open while the runs that it knows are deleted."""
        rows = [*self.graded.values(), *chain.from_iterable(self.unfinished.values())]
        runs, grades = pruning.gone(store, [row.run_key for row in rows], [row.grade_id for row in rows])
        if runs or grades:
            self.graded, self.unfinished = {}, {}
            self.learn(row for row in rows if row.run_key not in runs and row.grade_id not in grades)


class Reuse:
    def __init__(self, store: Store, plan: Plan, known: Known) -> None:
        known.forget_pruned(store)
        self._store = store
        self._plan = plan
        self._known = known
        self._loaded = plan.info.code | plan.info.prompts
        self.standing = cache(self._standing)

    def _standing(self, origin: int | None) -> Standing:
        if origin is None:
            return Standing(False, False, False)
        plan, run = self._plan, suite_runs.suite_run(self._store, origin)
        info, now = run.workflow, plan.options.model_dump(mode="json", exclude_defaults=True)
        same_code = (
            # A run that never ended did not get to record the modules that it imported late.
            run.state in (State.FINISHED, State.STOPPED)
            and run.workflow_path == plan.project.show_workflow(plan.workflow)
            and plan.data.keys() <= info.code.keys()
            and self._unchanged(info.code)
            and all(run.options.get(name) == now.get(name) for name in _BEHAVIOUR)
        )
        same_prompts = self._unchanged(info.prompts) and info.templates == plan.info.templates | plan.patches
        current = same_code and same_prompts and info.setup == plan.info.setup
        return Standing(same_code, current, info.judge == plan.info.judge)

    def _unchanged(self, files: Mapping[str, str]) -> bool:
        return all((self._loaded.get(path) or file_digest(path)) == digest for path, digest in files.items())

    def rerun(self, position: int, entry: Entry) -> Work:
        """Run the case, taking over whatever its earlier runs can give."""
        if self._plan.options.repeat > 1:
            return Work(blank_row(position, entry), entry)
        graded = self._known.graded.get(entry.id)
        earlier = [*([graded] if graded else ()), *self._known.unfinished.get(entry.id, ())]
        sources = [
            Source(row.run_key, self.standing(row.origin).same_code)
            for row in earlier
            if row.run_key and row.run_digest == entry.run_digest
        ]
        return Work(blank_row(position, entry), entry, sources, earlier_grade=self._grade_of(graded))

    def _grade_of(self, row: Row | None) -> int | None:
        """A model's verdict depends only on the question; a function's also depends on the code."""
        by_function = (self._plan.info.judge or "").startswith(("function/", "stand-in/"))
        return row.grade_id if row and (not by_function or self.standing(row.origin).same_code) else None

    def regrade(self, position: int, entry: Entry, row: Row) -> Work:
        return Work(blank_row(position, entry), entry, regrade=row, earlier_grade=self._grade_of(row))

    def agenda(self, cause: str) -> tuple[Agenda, bool]:
        """What a watch round must do, and whether an edit (not just an earlier fault) calls for any of it."""
        plan, rows, ranked, edited = self._plan, [], [], False
        for position, entry in zip(plan.selected, plan.entries, strict=True):
            row = self._known.graded.get(entry.id)
            standing = self.standing(row.origin if row else None)
            same_run = row and standing.current and row.run_digest == entry.run_digest
            same_case = row and row.digest == entry.digest
            same_grading = same_case and (standing.same_judge or not entry.judged)
            usable = row and same_run and row.verdict != Verdict.INCONCLUSIVE and row.repeats == plan.options.repeat
            if row and usable and same_grading:
                rows.append(row._replace(position=position, line=entry.line, reused=True, carried=False))
                continue
            once = plan.options.repeat == 1
            work = self.regrade(position, entry, row) if row and usable and once else self.rerun(position, entry)
            rows.append(work.row)
            edited |= not (same_run and same_grading)
            # What the user just edited comes first, then what was failing.
            ranked.append((0 if row is None or not same_case else _RANKS[row.verdict], position, work))
        return Agenda(rows, [work for *_, work in sorted(ranked)], Kind.WATCH, cause), edited


_RANKS: dict[str | None, int] = {Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 2, Verdict.PASS: 3}

"""Watch mode: after each save, one round that does only what the save affects."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from smithers_tui.engine.errors import InvalidInput, Stopped
from smithers_tui.engine.files import file_digest
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import BrokenWorkflow, Supervisor
from smithers_tui.engine.store import results
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import State, SuiteRun
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.events import Listener
from smithers_tui.engine.suite.execution import Agenda, execute, fresh_agenda
from smithers_tui.engine.suite.plan import Plan, data_files, make_plan
from smithers_tui.engine.suite.results import Verdict
from smithers_tui.engine.triage.changes import Changes
from smithers_tui.engine.triage.flips import Flips
from smithers_tui.engine.triage.reuse import Known, Reuse
from smithers_tui.engine.workflow.records import Spend

DEFAULT_MAX_COST = 5.0


class Round(NamedTuple):
    """A finished round. `fixed` and `broke` are case ids; `spent` covers every round so far."""

    run: SuiteRun
    fixed: list[str]
    broke: list[str]
    spent: Spend


class Broken(NamedTuple):
    """A save left the suite or workflow invalid. The last results stand."""

    message: str


class Idle(NamedTuple):
    """Watching has begun, and the run that it starts from is up to date."""


class Paused(NamedTuple):
    max_cost: float


Notice = Round | Broken | Idle | Paused


class _Allowance(Budget):
    """Stops the round at the limit, so that no case turns inconclusive for lack of money."""

    def __init__(self, max_cost: float, stop: threading.Event) -> None:
        super().__init__(max_cost)
        self.refused = False
        self._stop = stop

    def permit(self, purpose: str) -> bool:
        if self.exhausted:
            self.refused = True
            self._stop.set()
        return not self.refused


class Watch:
    """`start` is a stored run to begin from; with none, the first round runs every case."""

    def __init__(
        self,
        project: Project,
        flags: Mapping[str, Any],
        supervisor: Supervisor,
        listener: Listener,
        notify: Callable[[Notice], None],
        *,
        start: SuiteRun | None = None,
        poll: bool = False,
    ) -> None:
        self._project = project
        self._flags = flags
        self._supervisor = supervisor
        self._listener = listener
        self._notify = notify
        self._start = start
        self._changes = Changes(self._on_change, self._data_files, poll=poll)
        self._wake = threading.Condition(threading.RLock())
        self._changed: set[str] = set()
        self._closed = False
        self._known = Known()
        self._shown: dict[str, str | None] = {}
        self._plan: Plan | None = None
        self._budget = _Allowance(DEFAULT_MAX_COST, supervisor.stop)
        self._allowed = 0.0

    def close(self) -> None:
        """From any thread, or from a signal handler."""
        self._closed = True
        self._supervisor.stop.set()

    def run(self) -> Paused | None:
        """Until closed, or paused at the cost limit; running it again then allows as much once more."""
        self._allowed, self._budget.refused = self._budget.spent.priced_usd, False
        cause = "resumed" if self._plan else self._begin()
        while not self._closed:
            self._round(cause)
            if self._budget.refused:
                paused = Paused(self._budget.max_cost or 0.0)
                self._notify(paused)
                with self._wake:
                    self._supervisor.stop.clear()
                return paused
            cause = self._next_change()
        return None

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self._changes.close()

    def _begin(self) -> str:
        if start := self._start:
            with Store(self._project.root) as store:
                self._known.learn(results.rows(store, start.id))
            self._shown = {case: row.verdict for case, row in self._known.graded.items()}
            files = (*start.workflow.code, *start.workflow.prompts, str(self._project.root / start.cases_path))
            self._changes.follow({path: file_digest(path) for path in files})
            if start.workflow.needs_litellm:
                self._supervisor.nursery.preload_litellm()
        return ""

    def _data_files(self) -> list[Path]:
        return data_files(self._project, self._plan.settings) if self._plan else []

    def _on_change(self, paths: set[str]) -> None:
        with self._wake:
            self._changed |= paths
            self._supervisor.stop.set()
            self._wake.notify()

    def _next_change(self) -> str:
        with self._wake:
            while not self._changed and not self._closed:
                self._wake.wait(0.05)
            changed, self._changed = sorted(map(self._project.show, self._changed)), set()
            self._supervisor.stop.clear()
        more = f" and {len(changed) - 2} more" if len(changed) > 2 else ""
        return f"{', '.join(changed[:2])}{more} changed"

    def _round(self, cause: str) -> None:
        try:
            plan = make_plan(self._project, self._flags, self._supervisor, earlier=self._plan, watching=True)
        except Stopped:
            return
        except InvalidInput as error:
            if self._plan is None and self._start is None:
                raise
            self._changes.any_module = True
            files = error.files if isinstance(error, BrokenWorkflow) else ()
            self._changes.follow({path: file_digest(path) for path in files})
            self._notify(Broken(str(error)))
            return
        self._changes.any_module = False
        self._changes.follow({**plan.info.code, **plan.info.prompts, str(plan.cases.path): plan.cases.digest})
        self._plan = plan
        if plan.info.needs_litellm:
            self._supervisor.nursery.preload_litellm()
        if agenda := self._agenda(plan, cause):
            self._budget.max_cost = self._allowed + (plan.options.max_cost or DEFAULT_MAX_COST)
            self._learn(execute(plan, self._supervisor, self._listener, agenda, self._budget))
        else:
            self._notify(Idle())

    def _agenda(self, plan: Plan, cause: str) -> Agenda | None:
        if not cause and self._start is None:
            return fresh_agenda(plan)
        with Store(self._project.root) as store:
            agenda, edited = Reuse(store, plan, self._known).agenda(cause or "catching up with earlier edits")
        return agenda if cause or edited else None

    def _learn(self, run: SuiteRun) -> None:
        with Store(self._project.root) as store:
            rows = results.rows(store, run.id)
        self._known.learn(rows)
        self._changes.follow(run.workflow.code | run.workflow.prompts)
        if run.state == State.FINISHED:
            flips = Flips()
            for row in rows:
                flips.note(self._shown.get(row.case_id), row)
            self._notify(Round(run, flips.fixed, flips.broke, self._budget.spent))
            self._shown |= {row.case_id: row.verdict for row in rows if row.verdict != Verdict.INCONCLUSIVE}

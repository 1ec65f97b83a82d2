"""The suite that is being worked on: starts, stops and watches its runs, and keeps the view that screens draw."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from smithers_tui.engine.errors import InvalidInput, SmithersError, Stopped
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scoring.live import after_judges
from smithers_tui.engine.store import suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, State, SuiteRun
from smithers_tui.engine.suite import events
from smithers_tui.engine.suite.execution import Agenda, execute, fresh_agenda
from smithers_tui.engine.suite.plan import Plan, make_plan
from smithers_tui.engine.triage.watch import Broken, Notice, Paused, Round, Watch
from smithers_tui.engine.workflow.records import NO_SPEND, Spend
from smithers_tui.text.units import money
from smithers_tui.tui.backstage import Backstage, Errand, Post
from smithers_tui.tui.run_view import RunView

if TYPE_CHECKING:
    from smithers_tui.engine.compare.gate import Gate

Flags = dict[str, Any]
SELECTION = ("case", "tag", "only_failed", "sample", "max_cases", "run_label")
GIVE_WAY_SECONDS = 0.025


def only(flags: Flags, cases: list[str]) -> Flags:
    """The same flags, for just these cases."""
    return {name: value for name, value in flags.items() if name not in (*SELECTION, "report")} | {"case": tuple(cases)}


def lasting(flags: Flags) -> Flags:
    """Without those that belong to one run only."""
    return {name: value for name, value in flags.items() if name not in ("run_label", "resume")}


class Workbench:
    """Its state changes only in the app's thread. `changed` is called after each change.

    `flags` are those of the run in `view`. `problem` is why the last attempt to run came to nothing.
    """

    def __init__(
        self, project: Project, backstage: Backstage, post: Post, changed: Callable[[], None], poll: bool
    ) -> None:
        self.project = project
        self.flags: Flags = {}
        self.view: RunView | None = None
        self.problem: str | None = None
        self.round: Round | None = None
        self.gate: Gate | None = None
        self.watching = False
        self.starting = False
        self._watched = NO_SPEND
        self._backstage = backstage
        self._post = post
        self._changed = changed
        self._poll = poll
        self._heard: deque[events.Event | Notice | RunView] = deque()
        self._poked = False
        self._screen_first_until = 0.0
        self._live: RunView | None = None
        self._errand: Errand | None = None
        self._watch: Errand | None = None
        self._asides: set[Errand] = set()

    @property
    def busy(self) -> bool:
        """A run that the user asked for is under way. A watch round gives way to anything."""
        return self._errand is not None

    @property
    def working(self) -> bool:
        return self.busy or (self._watch is not None and (self.starting or bool(self._live and self._live.live)))

    @property
    def watch_spend(self) -> Spend:
        """Of every round since watching began, the one under way too."""
        live = self._live
        return self._watched.plus(live.spend) if live and live.live and not self.busy else self._watched

    def show(self, view: RunView, flags: Flags) -> None:
        """Put a stored run on screen."""
        if self._live and self._live.run.id == view.run.id and view.store is None:
            view = self._live
        if self.view is None or self.view.run.id != view.run.id or view.store:
            self.stop_watching()
            self.problem, self.round, self.gate = None, None, None
        self.view, self.flags = view, flags
        self._changed()

    def run(self, flags: Flags, cases: list[str] | None = None, agenda: Callable[[Plan], Agenda] | None = None) -> None:
        """Run the suite as `smithers eval` would, or just `cases` beside the results that are on screen."""
        beside = list(self.view.rows) if self.view and cases and self.view.store is None else None

        def work(supervisor: Supervisor) -> None:
            from smithers_tui.exports.api import evaluate_and_export

            plan = make_plan(self.project, only(flags, cases) if cases else flags, supervisor)
            if cases:
                execute(plan, supervisor, self._hear, agenda(plan) if agenda else fresh_agenda(plan, beside))
            elif gate := evaluate_and_export(plan, supervisor, self._hear, whole_cost=False).baseline:
                self._post(partial(setattr, self, "gate", gate))
            after_judges(supervisor, partial(self._post, self._recount))

        self.occupy(work, self._failed)
        if self.flags.get("suite") != flags.get("suite"):
            self.view, self.watching = None, False
        self.flags, self.problem, self.round, self.gate, self.starting = lasting(flags), None, None, None, True
        self._changed()

    def _recount(self) -> None:
        """Judged scorers finish after their run, and add to what it cost."""
        self.catch_up()
        if (view := self._live) and not view.live:
            with suppress(SmithersError), Store(self.project.root, create=False) as store:
                stored = suite_runs.history(store, view.run.suite)
                view.spend = next((run.spend for run in stored if run.id == view.run.id), view.spend)
            self._changed()

    def resume(self, flags: Flags, run: SuiteRun) -> None:
        self.run({"suite": run.suite, "cases": flags["cases"], "resume": True, "run_label": run.label})
        self.flags = flags

    def occupy(self, work: Callable[[Supervisor], object], done: Callable[[Exception | None], object]) -> None:
        """Work that the user asked for. Watching pauses for it."""
        if self.busy:
            raise InvalidInput("A run is under way. x stops it.")

        def finish(error: Exception | None) -> None:
            self._errand = None
            self.catch_up()
            done(error)
            self.starting = False
            if self.watching:
                self._start_watch()
            self._changed()

        self._make_way()
        self._errand = Errand(work, finish)
        self._backstage.submit(self._errand)

    def aside(self, work: Callable[[Supervisor], object], done: Callable[[Exception | None], object]) -> bool:
        """Work that is only nice to have: refused while anything else goes on, and dropped when anything starts."""
        if self.busy or self.watching:
            return False

        def finish(error: Exception | None) -> None:
            self._asides.discard(errand)
            done(error)

        errand = Errand(work, finish)
        self._asides.add(errand)
        self._backstage.submit(errand)
        return True

    def _make_way(self) -> None:
        for errand in (*self._asides, *filter(None, [self._watch])):
            self._backstage.cancel(errand)
        self._watch = None

    def stop(self) -> bool:
        """Whether there was anything to stop. Watching goes on, and its next round finishes what this one left."""
        if self._errand:
            self._backstage.cancel(self._errand)
        elif self.working:
            self._backstage.supervisor.stop.set()
        return self.working

    def watch(self, flags: Flags) -> None:
        """From the run on screen if it is this suite's, else with a first full run."""
        if self.busy and flags.get("suite") != self.flags.get("suite"):
            raise InvalidInput("A run of another suite is under way. x stops it.")
        if self.view and self.view.store:
            raise InvalidInput("A report cannot be watched. R runs its suite here first.")
        if self.view and self.view.run.suite != flags.get("suite"):
            self.view = None
        self.flags, self.watching, self.problem, self.gate = lasting(flags), True, None, None
        self._watched = NO_SPEND
        if not self.busy:
            self._start_watch()
        self._changed()

    def stop_watching(self) -> None:
        self.watching = False
        if self._watch:
            self._make_way()
        self._changed()

    def _start_watch(self) -> None:
        self._make_way()
        start = self.view.run if self.view else None
        listeners = (self._hear, lambda notice: self._hear([notice]))
        session = Watch(self.project, self.flags, self._backstage.supervisor, *listeners, start=start, poll=self._poll)

        def work(_: Supervisor) -> None:
            with session:
                session.run()

        def finish(error: Exception | None) -> None:
            self.catch_up()
            if self._watch is errand:
                self._watch, self.watching, self.starting = None, False, False
                self._failed(error)
            self._changed()

        self.starting = start is None
        self._watch = errand = Errand(work, finish, session.close)
        self._backstage.submit(errand)

    def _failed(self, error: Exception | None) -> None:
        if error and not isinstance(error, Stopped):
            known = isinstance(error, SmithersError)
            self.problem = str(error) if known else f"An internal error: {type(error).__name__}: {error}"
            if self._live and self._live.live:
                self._live.apply(events.SuiteEnded(replace(self._live.run, state=State.INTERRUPTED)))

    def _hear(self, batch: list[Any]) -> None:
        """In the engine's thread. However many batches come, the app takes them in once a frame."""
        # A large suite takes a while to list, and the app must not wait for that.
        self._heard.extend([RunView(e.run, list(e.rows)) if isinstance(e, events.SuiteStarted) else e for e in batch])
        if not self._poked:
            self._poked = True
            self._post(self._changed)
        if (wait := self._screen_first_until - time.monotonic()) > 0:
            time.sleep(wait)

    def give_way(self) -> None:
        """Holds the engine back for a moment, so that a key's effect has the GIL and a core to itself."""
        now = time.monotonic()
        if now > self._screen_first_until + GIVE_WAY_SECONDS / 2:
            self._screen_first_until = now + GIVE_WAY_SECONDS

    def catch_up(self) -> None:
        self._poked = False
        for _ in range(len(self._heard)):
            event = self._heard.popleft()
            if isinstance(event, RunView):
                self._live = event
                if (self.starting or self.watching) and event.run.kind != Kind.TRIAL:
                    if self.view:
                        self._live.follow_on(self.view)
                    self.view, self.starting, self.problem, self.round = self._live, False, None, None
            elif isinstance(event, Notice):
                self._notice(event)
            elif self._live:
                self._live.apply(event)
                if isinstance(event, events.SuiteEnded) and self._watch:
                    self._watched = self._watched.plus(event.run.spend)

    def _notice(self, notice: Notice) -> None:
        if isinstance(notice, Round):
            self.round = notice
        elif isinstance(notice, Broken):
            self.problem = notice.message
        elif isinstance(notice, Paused):
            self.problem = f"Watching has paused: it has spent its {money(notice.max_cost)}. w allows as much again."

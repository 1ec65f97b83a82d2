"""What can be done with a suite from any screen: run it, watch it, open its runs, pin one, optimize it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.store import results, suite_runs
from smithers_tui.engine.store.suite_runs import Kind, State, SuiteRun
from smithers_tui.engine.suite.discovery import NoWorkflow, estimate, suite_options, workflow_of
from smithers_tui.text.exit_codes import Exit
from smithers_tui.text.lines import line, literal
from smithers_tui.text.units import money
from smithers_tui.tui.dialogs import Confirm, Picker
from smithers_tui.tui.run_view import RunView
from smithers_tui.tui.workbench import SELECTION, Flags, lasting

if TYPE_CHECKING:
    from smithers_tui.tui.app import SmithersApp


class SuiteActions:
    def __init__(self, app: "SmithersApp") -> None:
        self._app = app
        self._chosen: dict[str, Flags] = {}

    def flags(self, suite: str, cases: Path) -> Flags:
        """The flags that the TUI was opened with, then those that the user has chosen for this suite."""
        return {**self._chosen.get(suite, self._app.launch.flags), "suite": suite, "cases": cases}

    def choose(self, flags: Flags) -> None:
        self._chosen[flags["suite"]] = lasting(flags)

    def start(self, flags: Flags, *, watch: bool = False, ask: bool = True) -> None:
        """Settles the workflow and asks about a large cost, then runs or watches on the Run screen."""
        app, project = self._app, self._app.project
        options = suite_options(project, project.settings(), app.store, flags)
        try:
            workflow_of(project, app.store, options)
        except NoWorkflow:
            if not (found := project.workflows()):
                raise
            picker = Picker(
                f"Which workflow does {flags['suite']} test?", [[(project.show(path), "")] for path in found]
            )
            app.ask(picker, lambda index: self.start({**flags, "workflow": str(found[index])}, watch=watch, ask=ask))
            return
        self.choose(flags)
        begin = partial(self._begin, flags, watch)
        self.if_affordable(flags, None, begin) if ask else begin()

    def _begin(self, flags: Flags, watch: bool) -> None:
        self._app.bench.watch(flags) if watch else self._app.bench.run(flags)
        self._app.call_next(self._follow)

    async def _follow(self) -> None:
        (await self._app.show("run")).follow()

    def if_affordable(self, flags: Flags, cases: int | None, then: Callable[[], object]) -> None:
        """Work that history prices above the project's `confirm_cost` is confirmed first."""
        app, settings = self._app, self._app.project.settings()
        cost = estimate(app.store, suite_options(app.project, settings, app.store, flags), cases)
        if cost is None or cost <= settings.confirm_cost:
            then()
            return
        said = [line("Going by earlier runs, this will cost about ", (money(cost), "bold"), ".")]
        app.ask(Confirm(f"Run {flags['suite']}?", said, "run"), lambda _: then())

    def open(self, run: SuiteRun) -> None:
        """Puts a stored run on the bench. Reruns use the workflow and the models that it used."""
        app, root = self._app, self._app.project.root
        if app.bench.view and app.bench.view.run.id == run.id and app.bench.view.store is None:
            return
        kept = {name: value for name, value in run.options.items() if name in _KEPT}
        flags = kept | self.flags(run.suite, root / run.cases_path) | {"workflow": str(root / run.workflow_path)}
        self._show(RunView.stored(app.store, run), _whole(flags))

    def _show(self, view: RunView, flags: Flags) -> None:
        self._app.bench.show(view, flags)
        self._app.run_worker(view.read_ahead(), group="read ahead", exclusive=True, exit_on_error=False)

    def resume(self, run: SuiteRun) -> None:
        if (
            run.kind != Kind.EVAL
            or run.state == State.RUNNING
            or (run.state == State.FINISHED and not run.tally.inconclusive)
        ):
            raise InvalidInput("Only a run that was stopped, or has inconclusive cases, can be continued.")
        self.open(run)
        self._app.bench.resume(self._app.bench.flags, run)
        self._app.call_next(self._follow)

    def open_report(self, path: Path) -> None:
        from smithers_tui.engine.compare.reports import open_report

        app, root = self._app, self._app.project.root
        try:
            store, run = open_report(path, root)
        except InvalidInput as error:
            app.exit(return_code=Exit.INVALID, message=Text(literal(f"Error: {error}")))
            return
        flags = {"suite": run.suite, "cases": root / run.cases_path, "workflow": str(root / run.workflow_path)}
        self._show(RunView.stored(store, run), flags)

    async def open_run(self, run_key: int) -> None:
        app = self._app
        place = results.place_of_run(app.store, run_key)
        if place is None:
            (await app.show("runs")).select(run_key)
            return
        self.open(suite_runs.suite_run(app.store, place[0]))
        (await app.show("run")).select(place[1])

    def pin(self, run: SuiteRun) -> None:
        """Makes the run its suite's baseline; or no longer, if it is."""
        if run.state != State.FINISHED:
            raise InvalidInput("Only a finished run can be the baseline.")
        pinned = suite_runs.baseline(self._app.store, run.suite)
        unpin = pinned is not None and pinned.id == run.id
        suite_runs.set_baseline(self._app.store, run.suite, None if unpin else run.id)
        self._app.say(f"{run.suite} #{run.number} is {'no longer' if unpin else 'now'} the baseline.")

    async def optimize(self, flags: Flags) -> None:
        (await self._app.show("optimize")).start(_whole(flags))

    async def review(self, flags: Flags, patches: dict[str, str]) -> None:
        page = await self._app.show("optimize")
        with self._app.explaining():
            page.review_draft(_whole(flags), patches)


def _whole(flags: Flags) -> Flags:
    return {name: value for name, value in flags.items() if name not in SELECTION}


_KEPT = (
    "agent_model",
    "judge_provider",
    "judge_model",
    "optimization",
    "concurrency",
    "timeout",
    "include_output",
    "include_input",
)

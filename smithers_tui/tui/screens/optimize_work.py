"""What the Optimize screen has the engine do. It has a thread of its own, so suites can run meanwhile."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from smithers_tui.engine.errors import InvalidInput, Stopped
from smithers_tui.engine.optimize.apply import Edit, carry_out, plan_apply, plan_undo
from smithers_tui.engine.optimize.artifact import Artifact
from smithers_tui.engine.optimize.library import Filed
from smithers_tui.engine.optimize.plan import OptimizePlan
from smithers_tui.engine.optimize.planning import plan_optimization
from smithers_tui.engine.optimize.progress import Phase, Progress
from smithers_tui.engine.optimize.session import Optimization
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.text import optimizations
from smithers_tui.text.lines import BLANK
from smithers_tui.text.optimization_search import plan_lines
from smithers_tui.text.plans import note_lines
from smithers_tui.tui.backstage import Backstage, Errand
from smithers_tui.tui.dialogs import Confirm, Form

if TYPE_CHECKING:
    from smithers_tui.tui.app import SmithersApp

T = TypeVar("T")
Flags = dict[str, Any]
# Few, so that the edit itself is in view on a small screen.
REGRESSIONS_SHOWN = 3
_FIELDS = {"Provider": "provider", "Model": "model", "Max calls": "max_calls", "Max cost ($)": "max_cost"}


@dataclass
class Live:
    """An optimization under way. The engine's thread replaces `progress`; the screen only reads it."""

    plan: OptimizePlan
    flags: Flags
    progress: Progress = field(default_factory=Progress)
    optimization: Optimization | None = None
    warned: bool = False


class OptimizeWork:
    """One thing at a time. `changed` is called when work begins or ends, with what it has made, if anything."""

    def __init__(self, app: "SmithersApp", changed: Callable[[Filed | None], None]) -> None:
        self._app = app
        self._changed = changed
        self._backstage: Backstage | None = None
        self._errand: Errand | None = None
        self.doing = ""
        self.live: Live | None = None
        self.last_flags: Flags = {}

    def do(self, doing: str, work: Callable[[Supervisor], T], then: Callable[[T], object]) -> None:
        if self._errand:
            raise InvalidInput(f"Still {self.doing}. Wait, or press x on the Optimize screen.")
        made: list[T] = []

        def done(error: Exception | None) -> None:
            self._errand, self.doing, self.live = None, "", None
            self._changed(None)
            if isinstance(error, Stopped):
                self._app.say(str(error).replace("--resume", "C"))
            elif error:
                raise error
            elif made:
                then(made[0])

        self._backstage = self._backstage or Backstage(Supervisor(), self._app.post)
        self._errand, self.doing = Errand(lambda supervisor: made.append(work(supervisor)), done), doing
        self._backstage.submit(self._errand)
        self._changed(None)

    def offer(self, flags: Flags, source: Filed | None = None) -> None:
        """Shows the plan, and spends nothing until it is accepted. `source` is what is being verified."""
        planning = partial(plan_optimization, self._app.project, flags, fall_back=True)
        self.do("checking the plan", planning, partial(self._ask, flags, source))

    def _ask(self, flags: Flags, source: Filed | None, plan: OptimizePlan) -> None:
        lines, begin = [*plan_lines(plan), *note_lines(plan.suite.info)], partial(self._begin, flags, source, plan)
        verb = "Verify on" if plan.draft else "Continue optimizing" if flags.get("resume") else "Optimize"
        title = f"{verb} {plan.suite.suite}"
        if plan.draft or (plan.suite.info.stand_ins and not plan.searches):
            self._app.ask(Confirm(title, lines, "start"), lambda _: begin())
            return
        own = "the workflow's own, or heuristic" if plan.searches else "heuristic, or one such as openai"
        hints = (own, "the provider's default", f"{plan.max_calls}", "no limit")
        shown = {
            label: (str(plan.record.flags.get(name) or ""), hint)
            for (label, name), hint in zip(_FIELDS.items(), hints, strict=True)
        }

        def answered(typed: dict[str, str]) -> None:
            if all(typed[label] == value for label, (value, _) in shown.items()):
                begin()
            else:
                chosen = flags | {name: typed[label] for label, name in _FIELDS.items()}
                self.offer({name: value for name, value in chosen.items() if value != ""})

        self._app.ask(Form(title, lines, "start, or check a change", shown), answered)

    def _begin(self, flags: Flags, source: Filed | None, plan: OptimizePlan) -> None:
        live = Live(plan, flags)

        def run(supervisor: Supervisor) -> Artifact:
            live.optimization = Optimization(plan, supervisor, partial(setattr, live, "progress"))
            artifact = live.optimization.run()
            if source and source.is_draft and artifact.artifact_path and not plan.options.node:
                source.path.unlink(missing_ok=True)
            return artifact

        def ended(artifact: Artifact) -> None:
            self._changed(Filed(plan.artifact_path, artifact))
            if self._app.current_mode != "optimize":
                self._app.say(f"Optimizing {plan.suite.suite}: {optimizations.verdict(artifact)[0]}. Press 4.")

        self.do("optimizing", run, ended)
        self.live, self.last_flags = live, self.last_flags if source else flags
        self._changed(None)

    def apply(self, artifact: Artifact, shown: str) -> None:
        def ask(edit: Edit) -> None:
            if not edit.files:
                raise InvalidInput("These patches are in the source already.")
            lines = [
                *optimizations.caution_lines(artifact, REGRESSIONS_SHOWN),
                BLANK,
                *optimizations.edit_lines(edit)[:-1],
            ]
            self._app.ask(Confirm("Apply to the source?", lines, "apply"), lambda _: self._write(edit))

        self.do("working out the edit", partial(plan_apply, self._app.project, artifact, shown), ask)

    def undo(self, artifact: Artifact) -> None:
        self.do("working out the edit", partial(plan_undo, self._app.project, artifact), self._write)

    def _write(self, edit: Edit) -> None:
        if not edit.files:
            raise InvalidInput("There is nothing to undo: these patches are not in the source.")
        files = optimizations.sentence([file.path for file in edit.files])
        said = f"Put back {files}." if edit.undoing else f"Edited {files}. u undoes it."
        self.do("writing", partial(carry_out, self._app.project, edit), lambda _: self._app.say(said))

    def wrap_up(self) -> None:
        live = self.live
        if live and live.optimization and live.optimization.wrap_up():
            live.warned = True
            self._app.say("Ending the search; its best so far is verified next. x again stops that too.")
        elif live and live.plan.searches and live.progress.phase == Phase.VERIFYING and not live.warned:
            # The key may have been meant for the search, which ended a moment ago.
            live.warned = True
            self._app.say("The search has ended, and its best is being verified. x again stops that.")
        elif self._errand:
            self.stop()
        else:
            raise InvalidInput("No optimization is running.")

    def stop(self) -> None:
        if self._backstage and self._errand:
            self._backstage.cancel(self._errand)

    def close(self) -> None:
        if self._backstage:
            self._backstage.close()

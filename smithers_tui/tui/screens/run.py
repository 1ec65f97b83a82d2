"""Screen 2: the triage of a suite run's red cases, live or stored."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.store import marks
from smithers_tui.engine.triage.accept import Edit, propose_accept
from smithers_tui.engine.triage.actions import regrade_agenda
from smithers_tui.text.edits import edit_lines
from smithers_tui.text.lines import Span
from smithers_tui.text.plans import eval_command
from smithers_tui.tui import outside
from smithers_tui.tui.dialogs import Confirm, Picker
from smithers_tui.tui.keys import Key
from smithers_tui.tui.screens.case_detail import CaseDetail
from smithers_tui.tui.screens.run_browser import RunBrowser
from smithers_tui.tui.workbench import only


class RunPage(RunBrowser):
    KEYS = (
        Key("x", "stop", "Stop the run, keeping what has finished", "stop"),
        Key("n", "next(1)", "Go to the next red case", "next red"),
        Key("r", "rerun", "Rerun the case, or the group", "rerun"),
        Key("f", "rerun_reds", "Rerun the red and unfinished cases", "reds"),
        Key("R", "rerun_all", "Rerun every case", "all"),
        Key("w", "watch", "Watch the files and redo what each save affects, or stop watching", "watch"),
        Key("e", "edit", "Open $EDITOR at the case; on the Tasks tab, at the prompt", "edit"),
        Key("t", "try", "Edit a task's prompt here and try it", "try"),
        Key("a", "accept", "Accept the actual value as expected", "accept"),
        Key("m", "group", "Group the red cases by cause, or list every case", "group"),
        Key("c", "app.show('compare')", "Compare with the baseline, or with the run before", "compare"),
        Key(
            "C",
            "continue",
            "Continue a stopped run from each case's last finished task, and retry its inconclusive cases",
        ),
        Key("E", "edit_prompt", "Open $EDITOR at the prompt that the failure points to"),
        Key("A", "mark(True)", "Agree with the judge's verdict, or take that mark back"),
        Key("D", "mark(False)", "Disagree with the judge's verdict, or take that mark back"),
        Key("u", "undo", "Undo the last accept"),
        Key("b", "baseline", "Pin this run as the baseline, or unpin it"),
        Key("O", "optimize", "Optimize the suite's prompts"),
    )

    def __init__(self) -> None:
        super().__init__()
        self._accepted: list[Edit] = []
        self.drafts: dict[tuple[str, str], str] = {}

    def footer_keys(self) -> Sequence[Key]:
        return self.KEYS if self.bench.working else self.KEYS[1:]

    def location(self) -> tuple[Path, int]:
        root = self.smithers.project.root
        if place := outside.place_named(root, self.bench.problem or ""):
            return place
        if self.TABS[self.tab] == "Tasks":
            return self._prompt_location()
        return self.case.case_location(root)

    def _prompt_location(self) -> tuple[Path, int]:
        task = self._telling_case().suspect()
        return Path(task.path), task.line

    def _telling_case(self) -> CaseDetail:
        """The selected case, or the first of the selected group."""
        group = self.cases.group(self.rows.cursor) if self.cases else None
        return CaseDetail(self.store, self.view, group.rows[0]) if group else self.case

    def action_edit_prompt(self) -> None:
        outside.edit(self.app, *self._prompt_location())

    def command(self) -> str:
        self.view  # noqa: B018 - raises if no run is open
        row = self.row
        return eval_command(self.smithers.project, only(self.bench.flags, [row.case_id]) if row else self.bench.flags)

    def rerun(self, cases: list[str] | None) -> None:
        flags = self.bench.flags
        self.smithers.suites.if_affordable(flags, cases and len(cases), partial(self.bench.run, flags, cases))  # type: ignore[arg-type]

    def action_rerun(self) -> None:
        if self.cases is None:
            self.action_rerun_all()
        elif group := self.cases.group(self.rows.cursor):
            self.rerun([row.case_id for row in group.rows])
        else:
            self.rerun([self.case.row.case_id])

    def action_rerun_reds(self) -> None:
        reds = [row.case_id for row in self.view.rows if row.red or not row.verdict]
        if not reds:
            raise InvalidInput("No case is red.")
        self.rerun(reds)

    def action_rerun_all(self) -> None:
        if not self.bench.flags:
            raise InvalidInput("No run is open. Pick a suite on screen 1.")
        self.rerun(None)

    def action_continue(self) -> None:
        self.smithers.suites.resume(self.view.run)

    def action_stop(self) -> None:
        if not self.bench.stop():
            raise InvalidInput("Nothing is running here.")

    def action_watch(self) -> None:
        if self.bench.watching:
            self.bench.stop_watching()
        elif self.bench.flags:
            self.bench.watch(self.bench.flags)
        else:
            raise InvalidInput("No run is open. Pick a suite on screen 1.")

    def action_accept(self) -> None:
        edit = propose_accept(self.smithers.project, self.store, self.view.run, self.case.row)

        def write(_: bool) -> None:
            self._write(edit, "accepted")
            self._accepted.append(edit)
            self.smithers.say(f"{edit.case_id} now expects what it got. u undoes it.")

        self.smithers.ask(Confirm(f"Accept the actual value for {edit.case_id}?", edit_lines(edit), "write it"), write)

    def action_mark(self, right: bool) -> None:
        grade_id = self.case.row.grade_id
        if self.view.store:
            raise InvalidInput("Only a stored run's verdicts can be marked, not a report's.")
        mark = None if marks.mark_of(self.store, grade_id) == right else right
        marks.set_mark(self.store, grade_id, mark)
        said = f"Marked the judge {'right' if right else 'wrong'}. Screen 5 has its record."
        self.smithers.say("Took the mark back." if mark is None else said)
        self.show_detail(keep_place=True)

    def action_undo(self) -> None:
        if not self._accepted:
            raise InvalidInput("There is no accept to undo.")
        self._write(self._accepted[-1].reversed(), "undid the accept of")
        self.smithers.say(f"{self._accepted.pop().case_id} is as it was.")

    def _write(self, edit: Edit, did: str) -> None:
        """Watching sees the edit by itself; otherwise the case is graded again here."""
        edit.apply()
        bench, view = self.bench, self.view
        if not (bench.watching or bench.busy or view.store) and edit.shown == view.run.cases_path:
            agenda = partial(regrade_agenda, rows=list(view.rows), cause=f"{did} {edit.case_id}")
            bench.run(bench.flags, [edit.case_id], agenda)

    def action_try(self) -> None:
        from smithers_tui.tui.screens.try_prompt import TryPrompt

        case = self._telling_case()
        suspect, tasks = case.suspect(), case.agent_tasks

        def edit(index: int) -> None:
            self.app.push_screen(TryPrompt(tasks[index], case.view, case.row, self.drafts))

        if len(tasks) == 1:
            edit(0)
            return
        show = self.smithers.project.show
        choices: list[list[Span]] = [[(task.id.ljust(20), "bold"), (show(task.path), "dim")] for task in tasks]
        self.smithers.ask(Picker("Whose prompt?", choices, tasks.index(suspect)), edit)

    def action_baseline(self) -> None:
        if self.view.store:
            raise InvalidInput("Only a stored run can be pinned, not a report.")
        self.smithers.suites.pin(self.view.run)
        self.reload()

    async def action_optimize(self) -> None:
        await self.smithers.suites.optimize({**self.bench.flags, "suite": self.view.run.suite})

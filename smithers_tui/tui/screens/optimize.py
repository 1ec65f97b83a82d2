"""Screen 4: the search while it runs, and the review of its patches before any is applied."""

import shlex
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from threading import Thread

from textual.app import ComposeResult
from textual.containers import Vertical

from smithers_tui.engine.errors import InvalidInput, SmithersError
from smithers_tui.engine.files import read_text
from smithers_tui.engine.jsontext import utf8
from smithers_tui.engine.optimize.artifact import Artifact, Outcome
from smithers_tui.engine.optimize.guards import template_problem
from smithers_tui.engine.optimize.library import Filed, discard, draft_for_suite, find_artifacts, save_draft
from smithers_tui.engine.optimize.pool import Candidate, Fate
from smithers_tui.text import optimizations as review
from smithers_tui.text.lines import Line, Span, block, line
from smithers_tui.text.optimization_search import optimize_command
from smithers_tui.tui import outside
from smithers_tui.tui.dialogs import Confirm
from smithers_tui.tui.keys import Key
from smithers_tui.tui.page import Page
from smithers_tui.tui.screens import optimize_views as views
from smithers_tui.tui.screens.optimize_views import CaseRow, PatchRow, Row
from smithers_tui.tui.screens.optimize_work import Flags, OptimizeWork
from smithers_tui.tui.widgets.bar import Item, Items
from smithers_tui.tui.widgets.rows import RowList
from smithers_tui.tui.workbench import SELECTION

REDRAW_SECONDS = 0.1
EVAL_ONLY = (*SELECTION, "resume", "markdown", "junit", "html", "report", "baseline", "repeat", "optimization")
PATCH_TABS = ("Diff", "Why", "Prompt")


class OptimizePage(Page):
    CSS_PATH = "optimize.tcss"
    KEYS = (
        Key("a", "apply", "Apply the patches to the source, after showing the edit", "apply"),
        Key("u", "undo", "Take the applied patches out of the source", "undo"),
        Key("space", "include", "Leave the patch out, or include it again", "include"),
        Key("e", "edit", "Edit the patch in $EDITOR", "edit"),
        Key("r", "verify", "Verify the patches as they now are, on the whole suite", "verify"),
        Key("d", "discard", "Discard the artifact", "discard"),
        Key("x", "stop", "End the search and verify its best; again to stop that too", "stop"),
        Key("v", "view", "Show diffs side by side, or one above the other", "split/unified"),
        Key("C", "continue", "Continue the suite's last optimization, without paying again"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.work = OptimizeWork(self.smithers, self._work_changed)
        self.rows = RowList(self.draw_row, id="list")
        self.artifacts = RowList(self._draw_filed, id="artifacts")
        self.filed: list[Filed] = []
        # Set together with `listed`, since the artifacts' cursor moves a moment before the review is drawn anew.
        self.current: Filed | None = None
        self.listed: list[Row] = []
        self.split = False
        self._unwritten: list[Filed] = []
        self._left_out: dict[Path, set[str]] = {}
        self._readings = 0
        self._nothing = block("Reading the artifacts…", "dim")
        self._drawn: object = None

    def start(self, flags: Flags) -> None:
        self.work.offer({name: value for name, value in flags.items() if name not in EVAL_ONLY})

    def review_draft(self, flags: Flags, patches: dict[str, str]) -> None:
        drafting = partial(draft_for_suite, self.smithers.project, flags, patches)

        def offer(draft: Filed) -> None:
            self._work_changed(draft)
            self.action_verify()

        self.work.do("reading the workflow", drafting, offer)

    def compose_panes(self) -> ComposeResult:
        yield Vertical(self.artifacts, self.rows, id="lists")
        yield self.detail

    def on_mount(self) -> None:
        self.set_interval(REDRAW_SECONDS, self._follow)

    def on_unmount(self) -> None:
        self.work.close()

    @property
    def live_work(self) -> str | None:
        return "An optimization is running" if self.work.live else None

    def stop_work(self) -> None:
        self.work.stop()

    # What is selected.

    @property
    def row(self) -> Row:
        return self.listed[self.rows.cursor] if self.listed else None

    @property
    def TABS(self) -> Sequence[str]:  # type: ignore[override]
        return PATCH_TABS if isinstance(self.row, PatchRow) else ()

    def _reviewed(self) -> tuple[Filed, Artifact, Artifact]:
        """The selected file, its artifact, and that artifact less the patches that are left out."""
        if (filed := self.current) is None or filed.artifact is None:
            raise InvalidInput(
                "Wait for the result, or press x."
                if self.work.live
                else filed.problem
                if filed
                else "There is no artifact yet."
            )
        left_out = self._left_out.get(filed.path, set())
        included = {node: text for node, text in filed.artifact.patches.items() if node not in left_out}
        return filed, filed.artifact, filed.artifact.with_patches(included) if left_out else filed.artifact

    def reload(self) -> None:
        """Reads in a thread, since a project may have hundreds of artifacts. Only the latest reading is shown."""
        self._readings += 1
        app, reading, known = self.smithers, self._readings, self.filed

        def read() -> None:
            try:
                app.post(partial(self._take, reading, find_artifacts(app.project, known), views.WELCOME))
            except (SmithersError, OSError) as error:
                app.post(partial(self._take, reading, [], block(str(error), "fail")))

        Thread(target=read, daemon=True).start()

    def _take(self, reading: int, found: list[Filed], nothing: list[Line]) -> None:
        if reading == self._readings:
            self._nothing, paths = nothing, {filed.path for filed in found}
            self._unwritten = [filed for filed in self._unwritten if filed.path not in paths]
            self._list([*self._unwritten, *found])

    def _list(self, filed: list[Filed], select: Path | None = None) -> None:
        before = self.filed[self.artifacts.cursor].path if self.filed else None
        self.filed, paths, wanted = filed, [each.path for each in filed], select or before
        self.artifacts.show(len(paths), paths.index(wanted) if wanted in paths else 0)
        self.artifacts.display = len(paths) > 1 and not self.work.live
        self.title_pane(self.artifacts, (f"Artifacts {len(paths):,}", "bold"))
        self.refilter(anew=bool(select) or before not in paths)

    def refilter(self, *, anew: bool = False) -> None:
        live, before = self.work.live, views.row_name(self.row)
        filed = self.current = self.filed[self.artifacts.cursor] if self.filed and not live else None
        at_end = self.rows.cursor >= len(self.listed) - 1
        rows: list[Row] = list(live.progress.candidates) if live else []
        banner: list[Line] = []
        if filed and filed.artifact:
            _, whole, chosen = self._reviewed()
            rows, banner = views.review_rows(whole, chosen), [line((review.reason(chosen), "dim"))]
        self.listed = [
            row
            for row in rows
            if self.wanted.lower() in views.row_name(row).lower() and (not self.attention or self._stands_out(row))
        ]
        names = [views.row_name(row) for row in self.listed]
        first_patch = next((index for index, row in enumerate(self.listed) if isinstance(row, PatchRow)), 0)
        cursor = (
            len(names) - 1 if live and at_end else names.index(before) if before in names and not anew else first_patch
        )
        empty = "Nothing fits." if rows else "Starting…" if live else filed.problem if filed else ""
        self.rows.show(len(self.listed), cursor, block(empty, "dim") if empty else self._nothing)
        self.set_class(not rows and not live, "-empty")
        self.title_pane(self.rows, ("Candidates" if live else "Review", "bold"))
        stand_ins = live.plan.suite.info.stand_ins if live else filed and filed.artifact and filed.artifact.stand_ins
        self.detail.border_subtitle = "stand-ins, not a real model" if stand_ins else ""
        self.show_banner(banner)
        self.show_detail(keep_place=not anew and views.row_name(self.row) == before)
        self.redraw_bars()

    def _work_changed(self, made: Filed | None) -> None:
        if made and not made.path.exists():
            self._unwritten = [made, *(filed for filed in self._unwritten if filed.path != made.path)]
        if made and made.artifact and made.artifact.standing == Outcome.KEPT:
            self._left_out.clear()
        if self.is_attached:
            others = [filed for filed in self.filed if not made or filed.path != made.path]
            self._list([made, *others] if made else others, made.path if made else None)
            self.reload()
            if made or self.work.live:
                self.rows.focus()

    def _follow(self) -> None:
        if (live := self.work.live) and live.progress is not self._drawn and self.is_current:
            self._drawn = live.progress
            self.refilter()

    def on_row_list_moved(self, event: RowList.Moved) -> None:  # type: ignore[override]
        if event.rows is self.artifacts:
            self.refilter(anew=True)

    def action_open(self) -> None:
        (self.rows if self.artifacts.has_focus else self.detail).focus()

    # Drawing.

    def _draw_filed(self, index: int, width: int) -> Sequence[Span]:
        return views.filed_row(self.filed[index], width)

    def draw_row(self, index: int, width: int) -> Sequence[Span]:
        if isinstance(row := self.listed[index], Candidate):
            return views.candidate_row(row, width)
        return views.review_row(row, *self._reviewed()[1:], width)

    def draw_status(self, width: int) -> Items:
        if live := self.work.live:
            return views.live_status(live, width), []
        doing = [Item([(f"{self.work.doing}…", "run")])] * bool(self.work.doing)
        if (filed := self.current) is None or filed.artifact is None:
            return doing, []
        return views.review_status(filed, self._reviewed()[2], width), doing

    def footer_keys(self) -> Sequence[Key]:
        if self.work.live or (filed := self.current) is None:
            return [key for key in self.KEYS if key.action in ("stop", "view") and self.work.live]
        if filed.artifact is None:
            return [key for key in self.KEYS if key.action == "discard"]
        hidden = ("stop", "apply" if filed.applied else "undo")
        unverified = self._reviewed()[2].standing != Outcome.KEPT
        return [key for key in self.KEYS if key.action not in hidden and not (unverified and key.action == "apply")]

    def _stands_out(self, row: Row) -> bool:
        if isinstance(row, PatchRow):
            return bool(review.warnings(self._reviewed()[1], row.node))
        return row.fate == Fate.ACCEPTED if isinstance(row, Candidate) else bool(row and row.word[1] != "pass")

    def needs_attention(self, index: int) -> bool:
        return self._stands_out(self.listed[index])

    def detail_title(self) -> str:
        return views.row_name(self.row) if self.listed else ""

    def detail_lines(self, width: int, *, fold: bool = True) -> Sequence[Line]:
        row, live = self.row, self.work.live
        if isinstance(row, Candidate):
            return views.candidate_lines(live, row, width, split=self.split) if live else ()
        if not self.listed:
            return ()
        _, whole, chosen = self._reviewed()
        if isinstance(row, PatchRow):
            return views.patch_lines(whole, row.node, PATCH_TABS[self.tab], width, split=self.split, fold=fold)
        if isinstance(row, CaseRow):
            return views.case_lines(self.smithers.store, whole, row.case, width, split=self.split)
        return views.summary_lines(chosen, width)

    def command(self) -> str:
        project = self.smithers.project
        if live := self.work.live:
            heuristic = {"provider": live.plan.optimizer} if not (live.plan.searches or live.plan.draft) else {}
            return optimize_command(project, live.flags | heuristic)
        filed, whole, chosen = self._reviewed()
        if not filed.path.exists():
            raise InvalidInput("This result was not kept, so there is no artifact to name.")
        if chosen.standing == Outcome.KEPT:
            return shlex.join(["smithers", "apply", project.show(filed.path)])
        return optimize_command(project, {"verify": filed.path, "node": list(chosen.patches) * (chosen != whole)})

    # Actions.

    def _patch(self) -> str:
        self._reviewed()
        if not isinstance(row := self.row, PatchRow):
            raise InvalidInput("Select a patch first.")
        return row.node

    def action_apply(self) -> None:
        filed, _, chosen = self._reviewed()
        if chosen.standing == Outcome.UNVERIFIED:
            raise InvalidInput("These patches are unverified. Press r to measure them first.")
        if chosen.standing != Outcome.KEPT:
            raise InvalidInput(f"Only patches that were kept can be applied. {chosen.reason}")
        self.work.apply(chosen, self.smithers.project.show(filed.path))

    def action_undo(self) -> None:
        self.work.undo(self._reviewed()[1])

    def action_include(self) -> None:
        node, path = self._patch(), self._reviewed()[0].path
        self._left_out[path] = self._left_out.get(path, set()) ^ {node}
        self.refilter()

    def action_edit(self) -> None:
        """The edit becomes a draft beside the artifact, whose figures stay true. Even a broken one is kept."""
        node, (filed, whole, _) = self._patch(), self._reviewed()
        old = whole.patches[node]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "prompt.md")).write_bytes(utf8(old))
            outside.edit(self.app, path, 1)
            text = read_text(path, "the edited patch")
        if not old.endswith("\n"):
            text = text.removesuffix("\n")
        if text == old:
            raise InvalidInput("The patch is unchanged.")
        draft = save_draft(self.smithers.project, whole.with_patches(whole.patches | {node: text}), over=filed)
        self._left_out[draft.path] = self._left_out.pop(filed.path, set()) - {node}
        self._work_changed(draft)
        self.rows.go(self.listed.index(PatchRow(node)) if PatchRow(node) in self.listed else 0)
        if problem := template_problem(whole.task(node).prompt or old, text):
            raise InvalidInput(f"The patch {problem}. It is saved; press e to put it right.")

    def action_verify(self) -> None:
        filed, whole, chosen = self._reviewed()
        if not chosen.patches:
            raise InvalidInput("There is no patch to verify." + " Include one with space." * bool(whole.patches))
        if not filed.path.exists():
            filed = save_draft(self.smithers.project, whole)
        opened_with = {name: value for name, value in self.smithers.launch.flags.items() if name not in EVAL_ONLY}
        nodes = {"node": list(chosen.patches)} if chosen != whole else {}
        self.work.offer({**opened_with, "verify": filed.path, **nodes}, filed)

    def action_discard(self) -> None:
        if (filed := self.current) is None:
            raise InvalidInput("There is nothing to discard.")
        if filed.path.exists():
            stays = " Its patches stay in the source, and u can no longer take them out." * filed.applied
            lines = [line(f"This deletes {self.smithers.project.show(filed.path)} and its reports.{stays}")]
            self.smithers.ask(Confirm("Discard it?", lines, "delete"), lambda _: self._discard(filed))
        else:
            self._discard(filed)

    def _discard(self, filed: Filed) -> None:
        discard(self.smithers.project, filed)
        self._unwritten = [each for each in self._unwritten if each.path != filed.path]
        self._list([each for each in self.filed if each.path != filed.path])
        self.reload()

    def action_stop(self) -> None:
        self.work.wrap_up()

    def action_continue(self) -> None:
        filed, view = self.current, self.smithers.bench.view
        shown = filed.artifact.suite_id if filed and filed.artifact else None
        suite = self.work.last_flags.get("suite") or shown or (view and view.run.suite)
        self.work.offer({"resume": True} | ({"suite": suite} if suite else {}))

    def action_view(self) -> None:
        self.split = not self.split
        self.show_detail()

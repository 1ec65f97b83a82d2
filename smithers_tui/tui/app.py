"""The app: it wires screens to the engine, and owns what they share."""

import asyncio
import gc
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.message import Message
from textual.screen import Screen
from textual.worker import WorkerFailed

from smithers_tui.engine.errors import SmithersError
from smithers_tui.engine.runner.nursery import Nursery
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scoring.live import is_scoring
from smithers_tui.engine.store import real_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.text.exit_codes import Exit
from smithers_tui.text.lines import Span, line, literal
from smithers_tui.tui import themes
from smithers_tui.tui.backstage import Backstage
from smithers_tui.tui.dialogs import Confirm
from smithers_tui.tui.effort import FRAME_SECONDS
from smithers_tui.tui.keys import EVERYWHERE, MOVING, PAGES, SWITCHING
from smithers_tui.tui.launch import Launch
from smithers_tui.tui.page import Page
from smithers_tui.tui.suite_actions import SuiteActions
from smithers_tui.tui.workbench import Workbench

TWICE_SECONDS = 2.0
WAITING_POLL_SECONDS = 2.0


def page_class(name: str) -> type[Page]:
    """Start-up pays for importing one screen; the others follow once it is drawn."""
    page: type[Page] = getattr(import_module(f"smithers_tui.tui.screens.{name}"), f"{name.title()}Page")
    return page


def _collect_little_and_often() -> None:
    """Drawing leaves garbage in cycles. At the command's usual threshold, collecting it would freeze the screen."""
    gc.set_threshold(3000, 5, 1000)


class Posted(Message):
    def __init__(self, call: Callable[[], object]) -> None:
        super().__init__()
        self.call = call


class SmithersApp(App[None]):
    TITLE = "smithers"
    CSS_PATH = "app.tcss"
    MODES: ClassVar = {name: partial(lambda name: page_class(name)(), name) for name in PAGES}
    BINDINGS: ClassVar = [
        Binding("ctrl+c", "interrupt", priority=True),
        Binding("ctrl+q", "leave", priority=True),
        Binding("ctrl+z", "suspend_process"),
    ]

    def __init__(self, launch: Launch, nursery: Nursery) -> None:
        super().__init__()
        self.launch = launch
        self.project = launch.project
        self.badges: dict[str, str] = {}
        self.backstage = Backstage(Supervisor(nursery), self.post)
        self.bench = Workbench(self.project, self.backstage, self.post, self._bench_changed, launch.poll)
        self.suites = SuiteActions(self)
        self.pages: dict[str, Page] = {}
        self.bug: BaseException | None = None
        self._store: Store | None = None
        self._visited: list[str] = []
        self._drawn_at = self._interrupted_at = 0.0
        self._frame_due = False
        self.animation_level = "none"
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.theme = chosen if (chosen := themes.remembered()) in self.available_themes else themes.DARK.name
        self.palette = themes.palette_of(self.current_theme, self.get_css_variables())

    async def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, self._theme_changed, immediate=True)
        with suppress(RuntimeError):
            asyncio.get_running_loop().add_signal_handler(
                signal.SIGTERM, partial(self.exit, return_code=Exit.TERMINATED)
            )
        launch = self.launch
        await self.action_show("run" if launch.first or launch.report else "suites")
        self.set_interval(WAITING_POLL_SECONDS, self.count_waiting)
        self.call_after_refresh(self.count_waiting)
        self.call_after_refresh(_collect_little_and_often)
        self.call_after_refresh(self.run_worker, lambda: list(map(page_class, PAGES)), thread=True)
        with self.explaining():
            if launch.report:
                self.suites.open_report(launch.report)
            elif launch.first:
                self.suites.start(launch.first, watch=launch.watch, ask=False)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self.bench.give_way()
        await super().on_event(event)

    def count_waiting(self) -> None:
        """The Runs tab counts the waiting runs of any process, and never takes the focus."""
        with suppress(SmithersError), self.store.explaining():
            waiting = real_runs.count_waiting(self.store)
            self.badges["runs"] = f"({waiting})" if waiting else ""
        if page := self.pages.get(self.current_mode):
            page.redraw_bars()

    def on_unmount(self) -> None:
        for page in self.pages.values():
            page.stop_work()
        self.backstage.close()
        if self._store:
            self._store.close()

    def _theme_changed(self, _: object) -> None:
        palette = themes.palette_of(self.current_theme, self.get_css_variables())
        if palette != self.palette:
            self.palette = palette
            themes.remember(self.theme)
            self.page.refilter()

    @property
    def store(self) -> Store:
        """For reading, in the app's thread. It stays empty until a run makes the real one."""
        if self._store is None or self._store.outdated:
            self._store = Store(self.project.root, create=False)
        return self._store

    @property
    def page(self) -> Page:
        return self.pages[self.current_mode]

    def post(self, call: Callable[[], object]) -> None:
        """From any thread: have `call` called in the app's."""
        with suppress(RuntimeError):
            self.post_message(Posted(call))

    def on_posted(self, message: Posted) -> None:
        with self.explaining():
            message.call()

    def say(self, text: str, *, warning: bool = False) -> None:
        self.clear_notifications()
        shown = "\n".join(literal(row) for row in text[:1000].split("\n")[:8])
        self.notify(shown, severity="warning" if warning else "information", markup=False, timeout=3 + len(shown) / 30)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Whatever cannot be done says why, and the app lives on."""
        try:
            with self._store.explaining() if self._store else nullcontext():
                yield
        except SmithersError as error:
            self.say(str(error), warning=True)

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print every local variable, and some hold keys. The command reports the bug instead."""
        self.bug = self.bug or (error.error if isinstance(error, WorkerFailed) else error)
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        self.panic()

    async def _dispatch_action(self, *arguments: Any) -> bool:
        with self.explaining():
            return await super()._dispatch_action(*arguments)
        return True

    def ask(self, dialog: Screen[Any], then: Callable[[Any], object]) -> None:
        """`then` gets the dialog's answer, unless it was cancelled."""
        self.push_screen(dialog, lambda answer: None if answer is None else self.post(partial(then, answer)))

    def _bench_changed(self) -> None:
        """Redraws at once after a quiet spell, and at most once a frame under load."""
        if not self._frame_due:
            self._frame_due = True
            wait = self._drawn_at + FRAME_SECONDS - time.monotonic()
            self.set_timer(wait, self._frame) if wait > 0.001 else self.call_next(self._frame)

    def _frame(self) -> None:
        self._frame_due, self._drawn_at = False, time.monotonic()
        with self.explaining():
            self.bench.catch_up()
        if page := self.pages.get(self.current_mode):
            with self.explaining():
                page.bench_changed()
            page.redraw_bars()

    def corner(self, page: str, room: int) -> list[Span]:
        """The right end of the tab row: work that is out of sight, or that stand-ins are answering."""
        view = self.bench.view
        if page != "run" and self.bench.working and view:
            return [(f"running {view.tally.done}/{view.tally.total}", "run")]
        if page in ("run", "compare") and view and view.run.workflow.stand_ins:
            return [("stand-ins, not a real model" if room > 27 else "stand-ins", "incon")]
        home, root = f"{Path.home()}/", str(self.project.root)
        place = f"~/{root.removeprefix(home)}" if root.startswith(home) else self.project.root.name
        return [(place if len(place) < room else "", "dim")]

    async def show(self, name: str) -> Any:
        """Go to a screen, and return it."""
        if name != self.current_mode:
            if self.current_mode in PAGES:
                self._visited = [*(seen for seen in self._visited if seen != self.current_mode), self.current_mode]
            await self.switch_mode(name)
        self.pages[name] = self.get_screen_stack(name)[0]  # type: ignore[assignment]
        return self.pages[name]

    async def action_show(self, name: str) -> None:
        await self.show(name)

    def go_back(self) -> None:
        earlier = [name for name in self._visited if PAGES.index(name) < PAGES.index(self.current_mode)]
        self.call_next(self.show, earlier[-1] if earlier else "suites")

    async def open_run(self, run_key: int) -> None:
        """Show one run: among its suite's cases if it was one, else among the real runs."""
        await self.suites.open_run(run_key)

    def _live_work(self) -> list[str]:
        own = [work for page in self.pages.values() if (work := page.live_work)]
        return [*["A suite is running"] * self.bench.working, *own]

    def action_leave(self) -> None:
        if work := self._live_work() or ["Scoring is under way"] * is_scoring(self.backstage.supervisor):
            lines = [line(f"{name}. Quitting stops it, and keeps what has finished.") for name in work]
            self.ask(Confirm("Quit?", lines, "quit"), lambda _: self.exit())
        else:
            self.exit()

    def action_interrupt(self) -> None:
        if time.monotonic() - self._interrupted_at < TWICE_SECONDS:
            self.exit(return_code=Exit.INTERRUPTED)
            return
        self._interrupted_at, working = time.monotonic(), bool(self._live_work())
        self.bench.stop()
        for page in self.pages.values():
            page.stop_work()
        self.say(f"{'Stopping.' if working else 'Nothing is running.'} ctrl+c again quits.")

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, Page):
            for key in (*screen.KEYS, *SWITCHING, *(key for key in EVERYWHERE if key not in MOVING)):
                shown = key.shown[-1 if key.shown[0] == "[" else 0]  # A bracket would be read as markup.
                yield SystemCommand(f"{key.help}  ({shown})", "", partial(self.run_action, key.action, screen))
        yield SystemCommand("Change the theme", "", self.action_change_theme)

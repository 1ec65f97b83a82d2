"""The frame that the six screens share: tabs, a status row, a list, a detail that follows the cursor, a footer."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Input

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.text.lines import BLANK, Line, Span, line, plain_text
from smithers_tui.tui import outside
from smithers_tui.tui.dialogs import Dialog
from smithers_tui.tui.effort import Effort
from smithers_tui.tui.keys import EVERYWHERE, OF_THE_APP, PAGES, SWITCHING, Key, bindings
from smithers_tui.tui.widgets.bar import Bar, Item, Items
from smithers_tui.tui.widgets.canvas import app_of, fit, rich_text
from smithers_tui.tui.widgets.document import Document
from smithers_tui.tui.widgets.footer import hint, hints
from smithers_tui.tui.widgets.moving import Moving
from smithers_tui.tui.widgets.rows import RowList

if TYPE_CHECKING:
    from smithers_tui.tui.app import SmithersApp

WIDE = 100
TYPING_SECONDS = 0.25


class Page(Moving[None]):
    """A screen declares `KEYS` and `TABS`, and answers the questions below. An action that cannot act raises
    `InvalidInput` with the reason, which the app shows. With nothing to show or act on, it has the class `-empty`.
    """

    KEYS: ClassVar[Sequence[Key]] = ()
    TABS: ClassVar[Sequence[str]] = ()
    ATTENTION = False
    FILTER_HINT = "text"
    AUTO_FOCUS = "#list"
    HORIZONTAL_BREAKPOINTS = [(0, "-stacked"), (WIDE, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar = bindings([*EVERYWHERE, *SWITCHING])

    def __init_subclass__(cls, **options: Any) -> None:
        cls.BINDINGS = bindings(cls.KEYS)
        super().__init_subclass__(**options)

    def __init__(self) -> None:
        super().__init__()
        # Textual would take a new screen's styles for stale, and parse every stylesheet twice before showing it.
        self._css_update_count = self.app._css_update_count
        self.page_name = type(self).__name__.removesuffix("Page").lower()
        self.rows = RowList(self.draw_row, self.draw_header, id="list")
        self.detail = Document(id="detail", classes="pane")
        self.status = Bar(self.draw_status, id="status")
        self._tabs, self._footer = Bar(self._draw_tabs, id="tabs"), Bar(self._draw_footer, id="footer")
        self.banner = Document(id="banner")
        self.banner.can_focus = self.banner.display = False
        self.tab = 0
        self.wanted = ""
        self.attention = self.ATTENTION
        self._filtering = Effort()
        self._banner_lines: Sequence[Line] = ()

    @property
    def smithers(self) -> "SmithersApp":
        return app_of(self)

    # What a screen answers.

    def reload(self) -> None:
        """Read afresh what the screen shows. Called whenever it comes into view."""

    def bench_changed(self) -> None:
        """The workbench's run has moved on. Called at most once a frame, and only on the screen in view."""

    def refilter(self) -> None:
        """Fill the list anew, going by `wanted` and `attention`."""

    def draw_row(self, index: int, width: int) -> Sequence[Span]:
        raise NotImplementedError

    def draw_header(self, width: int) -> str:
        return ""

    def draw_status(self, width: int) -> Items:
        return [], []

    def detail_title(self) -> str:
        return ""

    @property
    def has_tabs(self) -> bool:
        return self.rows.count > 0

    def detail_lines(self, width: int, *, fold: bool = True) -> Sequence[Line]:
        """Without `fold`, everything, for the pager and the clipboard."""
        return ()

    def needs_attention(self, index: int) -> bool:
        return False

    def location(self) -> tuple[Path, int]:
        raise InvalidInput("There is no file to edit here.")

    def command(self) -> str:
        raise InvalidInput("No command does what this screen shows.")

    @property
    def live_work(self) -> str | None:
        """Work of the screen's own that quitting would stop."""
        return None

    def stop_work(self) -> None:
        """Ask that work to stop, without waiting for it."""

    # The frame.

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield self.status
        yield self.banner
        with Container(id="panes"):
            yield from self.compose_panes()
        yield self._footer

    def compose_panes(self) -> ComposeResult:
        yield self.rows
        yield self.detail

    def on_screen_resume(self) -> None:
        with self.smithers.explaining():
            self.reload()

    def on_resize(self) -> None:
        self.call_after_refresh(self._title_detail)

    def on_row_list_moved(self) -> None:
        self.show_detail()

    async def on_row_list_opened(self) -> None:
        await self.app.run_action("open", self)

    def _draw_tabs(self, width: int) -> Items:
        tabs = []
        for key, name in zip(SWITCHING, PAGES, strict=True):
            title = name.title() + self.smithers.badges.get(name, "")
            here = [(f" {key.keys} {title} ", "tab")]
            tabs.append(
                Item(here if name == self.page_name else [(f" {key.keys}", "dim"), (f" {title} ", "")], key.action)
            )
        return tabs, [Item(self.smithers.corner(self.page_name, width - 62))]

    def footer_keys(self) -> Sequence[Key]:
        return self.KEYS

    def _draw_footer(self, width: int) -> Items:
        palette = [hint("ctrl+p", "commands", "app.command_palette")] * (width >= 130)
        keys = (
            [hint("q", "quit", "app.leave")] if self.has_class("-empty") else hints([*self.footer_keys(), *EVERYWHERE])
        )
        return keys, [*palette, hint("?", "help", "help", gap="")]

    def redraw_bars(self) -> None:
        for bar in (self._tabs, self.status, self._footer):
            bar.redraw()

    def title_pane(self, pane: RowList | Document, *spans: Span, plain: bool = False) -> None:
        title = rich_text(spans, self.smithers.palette)
        if pane is self.rows:
            notes = [f"/{fit(self.wanted, 20).rstrip()}"] * bool(self.wanted) + ["! only"] * (
                self.attention and not plain
            )
            title += rich_text([(f"  {note}", "accent") for note in notes], self.smithers.palette)
        pane.border_title = title

    def show_banner(self, lines: Sequence[Line]) -> None:
        """Lines between the status row and the panes."""
        if lines != self._banner_lines:
            self._banner_lines = lines
            self.banner.display = bool(lines)
            self.banner.show(lambda width: lines)

    def show_detail(self, *, keep_place: bool = False) -> None:
        self._title_detail()
        self.detail.show(self._safe_detail, keep_place=keep_place)

    def _safe_detail(self, width: int) -> Sequence[Line]:
        with self.smithers.explaining():
            return self.detail_lines(width)
        return ()

    def _title_detail(self) -> None:
        palette, tabs = self.smithers.palette, Text()
        for index, name in enumerate(self.TABS if self.has_tabs else ()):
            click = Style.from_meta({"@click": f"screen.pick_tab({index})"})
            tabs.append(f" {name} ", palette["tab" if index == self.tab else "dim"] + click)
        room = max(8, self.detail.outer_size.width - len(tabs) - 8)
        name = fit(self.detail_title(), room).rstrip()
        self.detail.border_title = rich_text([(name + " " * bool(name and tabs), "bold")], palette) + tabs

    # The keys that work everywhere.

    def action_open(self) -> None:
        if self.has_class("-empty"):
            raise InvalidInput("Nothing is selected.")
        self.detail.focus()

    def action_back(self) -> None:
        if self.has_class("-zoomed"):
            self.action_zoom()
        elif self.query("#filter") or self.wanted:
            self._close_filter("")
        elif not self.rows.has_focus:
            self.rows.focus()
        elif self.attention != self.ATTENTION:
            self.action_attention()
        else:
            self.smithers.go_back()

    def action_tab(self, by: int) -> None:
        if not self.TABS:
            raise InvalidInput("This screen's detail has no tabs.")
        self.action_pick_tab((self.tab + by) % len(self.TABS))

    def action_pick_tab(self, index: int) -> None:
        self.tab = index
        self.show_detail()

    def action_scroll_detail(self, by: int) -> None:
        self.detail.move(by)

    def action_zoom(self) -> None:
        if self.has_class("-empty") and not self.has_class("-zoomed"):
            raise InvalidInput("Nothing is selected.")
        self.toggle_class("-zoomed")
        self.call_after_refresh((self.detail if self.has_class("-zoomed") else self.rows).focus)
        self.call_after_refresh(self._title_detail)

    async def action_filter(self) -> None:
        if not self.query("#filter"):
            field = Input(self.wanted, f"filter: {self.FILTER_HINT}", id="filter", compact=True, select_on_focus=False)
            await self.mount(field, before="#footer")
            self.set_focus(field)

    def on_input_changed(self, event: Input.Changed) -> None:
        """Where filtering is slow, it waits for a pause in the typing."""
        apply = partial(self._filter_by, event.input, event.value)
        self.set_timer(TYPING_SECONDS, apply) if self._filtering.heavy else apply()

    def _filter_by(self, field: Input, typed: str) -> None:
        if field.is_attached and field.value == typed:
            self._want(typed)

    def _want(self, wanted: str) -> None:
        if wanted != self.wanted:
            self.wanted = wanted
            with self.smithers.explaining(), self._filtering:
                self.refilter()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_filter(event.value.strip())

    def _close_filter(self, wanted: str) -> None:
        self.set_focus(self.rows)
        self.query("#filter").remove()
        self._want(wanted)

    def action_attention(self) -> None:
        self.attention = not self.attention
        self.refilter()

    def action_next(self, direction: int) -> None:
        count, at = self.rows.count, self.rows.cursor
        ahead = (range(at + 1, count), range(min(count, at + 1)))
        behind = (range(at - 1, -1, -1), range(count - 1, at - 1, -1))
        found = next(filter(self.needs_attention, chain(*(ahead if direction > 0 else behind)) if count else ()), None)
        if found is None:
            raise InvalidInput("Nothing here needs attention.")
        self.rows.go(found)

    def action_edit(self) -> None:
        outside.edit(self.app, *self.location())
        self.reload()

    def action_pager(self) -> None:
        outside.page(self.app, self._detail_text() + "\n")

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._detail_text())
        self.smithers.say("Copied the detail.")

    def _detail_text(self) -> str:
        if not self.rows.count:
            raise InvalidInput("Nothing is selected.")
        return plain_text([line(self.detail_title()), *self.detail_lines(self.size.width, fold=False)])

    def action_copy_command(self) -> None:
        self.app.copy_to_clipboard(command := self.command())
        self.smithers.say(f"Copied: {command}")

    def action_help(self) -> None:
        lines: list[Line] = []
        for title, keys in ((self.page_name.title(), self.KEYS), ("Everywhere", (*EVERYWHERE, *OF_THE_APP))):
            lines += [
                line((title, "bold")),
                *(line(k.help, lead=[(f"  {' '.join(k.shown):<10}", "run")]) for k in keys),
                BLANK,
            ]
        self.app.push_screen(Dialog("Keys", [*lines[:-1], line("Go to that screen", lead=[("  1 to 6    ", "run")])]))

"""One row of text whose parts can be clicked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from smithers_tui.tui.widgets.canvas import app_of, paint, width_of


class Item(NamedTuple):
    spans: Sequence[tuple[str, str]]
    action: str = ""


Items = tuple[list[Item], list[Item]]


class Bar(Widget):
    """`draw(width)` gives the left and the right items. Left ones that do not fit are dropped, last first."""

    DEFAULT_CSS = "Bar { height: 1; padding: 0 1; }"
    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int], Items], id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._drawn: list[Item] = []

    def redraw(self) -> None:
        if self._items() != self._drawn:
            self.refresh()

    def _items(self) -> list[Item]:
        left, right = self._draw(self.size.width)
        room = self.size.width - sum(width_of(item.spans) for item in right)
        kept: list[Item] = []
        for item in left:
            if width_of(item.spans) > room and kept:
                break
            kept.append(item)
            room -= width_of(item.spans)
        return [*kept, Item([(" " * room, "")]), *right] if room >= 0 else kept

    @property
    def text(self) -> str:
        return self.render_line(0).text

    def render_line(self, y: int) -> Strip:
        self._drawn = self._items()
        spans = (span for item in self._drawn for span in item.spans)
        return paint(spans, self.size.width, app_of(self).palette, self.rich_style)

    async def on_click(self, event: events.Click) -> None:
        edge = self.gutter.left
        for item in self._items():
            edge += width_of(item.spans)
            if event.x < edge:
                if item.action:
                    await self.app.run_action(item.action, self.screen)
                return

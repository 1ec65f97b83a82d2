"""The one list widget. It draws only the rows in view, so it is as quick with 100,000 as with 10."""

from collections.abc import Callable, Sequence

from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from smithers_tui.text.lines import Line, Span
from smithers_tui.tui.widgets.canvas import paint, wrap
from smithers_tui.tui.widgets.pane import Pane

MARGIN = 2


class RowList(Pane, can_focus=True, inherit_bindings=False):
    """`draw(index, width)` gives a row, and `header(width)` the row that stays above them."""

    class Moved(Message):
        def __init__(self, rows: "RowList") -> None:
            super().__init__()
            self.rows = rows

    class Opened(Message):
        """A double click."""

    def __init__(
        self,
        draw: Callable[[int, int], Sequence[Span]],
        header: Callable[[int], str] | None = None,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id, classes="pane")
        self.count = 0
        self.cursor = 0
        self._draw = draw
        self._header = header
        self._top = int(header is not None)
        self._empty: Sequence[Line] = ()

    def show(self, count: int, cursor: int | None = None, empty: Sequence[Line] = ()) -> None:
        """`empty` says what belongs here while there is nothing."""
        before = self.cursor
        self.count, self._empty = count, empty
        self.virtual_size = Size(0, count + self._top if count else len(empty))
        self.cursor = max(0, min(count - 1, before if cursor is None else cursor))
        if self.cursor != before:
            self.call_after_refresh(self._reveal)
        self.refresh()

    @property
    def page(self) -> int:
        return max(1, self.size.height - self._top)

    @property
    def in_view(self) -> range:
        return range(self.scroll_offset.y, min(self.count, self.scroll_offset.y + self.page))

    def go(self, index: int) -> None:
        index = max(0, min(self.count - 1, index))
        if index != self.cursor:
            self.cursor = index
            self.post_message(self.Moved(self))
            self.refresh()
        self._reveal()

    def move(self, by: int) -> None:
        self.go(self.cursor + by)

    def jump(self, index: int) -> None:
        self.go(index % max(1, self.count))

    def _reveal(self) -> None:
        margin = min(MARGIN, (self.page - 1) // 3)
        top = min(max(self.scroll_offset.y, self.cursor - self.page + 1 + margin), self.cursor - margin)
        self.scroll_to(y=max(0, top), animate=False, immediate=True)

    def on_resize(self) -> None:
        self.call_after_refresh(self._reveal)

    def render_line(self, y: int) -> Strip:
        width, palette, ground = self._easel
        index = self.scroll_offset.y + y - self._top
        spans: Sequence[Span] = ()
        if not self.count:
            rows = [row for line in self._empty for row in wrap(line, width - 2)]
            spans = [(" ", ""), *rows[y]] if y < len(rows) else ()
        elif y < self._top and self._header:
            spans = [(f" {self._header(width - 2)}", "dim")]
        elif index == self.cursor:
            ground += palette["cursor" if self.has_focus else "resting-cursor"]
            spans = [("▌", "run" if self.has_focus else "dim"), *self._draw(index, width - 2)]
        elif index < self.count:
            spans = [(" ", ""), *self._draw(index, width - 2)]
        return paint(spans, width, palette, ground)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y >= self._top and (index := self.scroll_offset.y + offset.y - self._top) < self.count:
            if event.chain > 1:
                self.post_message(self.Opened())
            else:
                self.go(index)

"""A scrolling pane of lines, wrapped to its width."""

from collections.abc import Callable, Sequence

from textual.geometry import Size
from textual.strip import Strip

from smithers_tui.text.lines import Line, Span
from smithers_tui.tui.widgets.canvas import paint, wrap
from smithers_tui.tui.widgets.pane import Pane

Source = Callable[[int], Sequence[Line]]


class Document(Pane, can_focus=True, inherit_bindings=False):
    """Its source is asked for lines whenever the width changes, so that bars and columns can fit it."""

    def __init__(self, source: Source = lambda width: (), id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._source = source
        self._rows: list[list[Span]] = []
        self._width = 0

    def show(self, source: Source, *, keep_place: bool = False) -> None:
        self._source = source
        self._lay_out(self.size.width)
        if not keep_place:
            self.scroll_to(y=0, animate=False, immediate=True)

    def _lay_out(self, width: int) -> None:
        self._width = width
        if width:
            # The last column is kept for the scrollbar, so that its coming and going rewraps nothing.
            self._rows = [row for line in self._source(width - 1) for row in wrap(line, width - 1)]
            self.virtual_size = Size(0, len(self._rows))
            self.refresh(layout=self.styles.height is not None and self.styles.height.is_auto)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return sum(len(wrap(line, width - 1)) for line in self._source(width - 1)) if width > 1 else 0

    def on_resize(self) -> None:
        if self.size.width != self._width:
            self._lay_out(self.size.width)

    @property
    def text(self) -> str:
        return "\n".join("".join(text for text, _ in row) for row in self._rows)

    @property
    def page(self) -> int:
        return max(1, self.size.height - 1)

    def move(self, by: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + by, animate=False, immediate=True)

    def jump(self, index: int) -> None:
        self.scroll_to(y=0 if index == 0 else self.max_scroll_y, animate=False, immediate=True)

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        spans = self._rows[index] if index < len(self._rows) else ()
        return paint(spans, *self._easel)

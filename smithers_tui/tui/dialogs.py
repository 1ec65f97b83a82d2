"""Dialogs: read and confirm, pick one, or fill in a few values. `enter` decides, and `esc` leaves."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from smithers_tui.text.lines import Line, Span, literal
from smithers_tui.tui.keys import MOVING, Key, bindings
from smithers_tui.tui.widgets.bar import Bar
from smithers_tui.tui.widgets.canvas import app_of, rich_text
from smithers_tui.tui.widgets.document import Document
from smithers_tui.tui.widgets.footer import hint
from smithers_tui.tui.widgets.moving import Moving
from smithers_tui.tui.widgets.rows import RowList

T = TypeVar("T")
FRAME_ROWS = 8


class Dialog(ModalScreen[T | None], Moving[T | None]):
    """Dismisses with None on `esc`. `verb` labels `enter`; a dialog with none is only to be read."""

    BINDINGS: ClassVar = bindings([*MOVING, Key("enter", "accept", "Accept"), Key("escape,q", "cancel", "Cancel")])

    def __init__(self, title: str, lines: Sequence[Line] = (), verb: str | None = None) -> None:
        super().__init__()
        self.heading = title
        self.lines = lines
        self.verb = verb

    def compose(self) -> ComposeResult:
        accept = [hint("enter", self.verb, "accept")] if self.verb else []
        with Vertical(id="dialog") as box:
            box.border_title = rich_text([(self.heading, "bold")], app_of(self).palette)
            yield Bar(lambda width: ([*accept, hint("esc", "cancel" if self.verb else "close", "cancel")], []))
            if self.lines:
                yield Document(lambda width: self.lines)
            yield from self.fields()

    def fields(self) -> ComposeResult:
        return ()

    def on_mount(self) -> None:
        """A notice from before would cover the hints."""
        self.app.clear_notifications()

    def on_resize(self) -> None:
        """The text gets what the frame, the fields and the hints leave."""
        fields = sum(widget.outer_size.height or 1 for widget in self.query("#dialog > .field, #dialog > RowList"))
        for text in self.query(Document):
            text.styles.max_height = max(3, self.size.height - FRAME_ROWS - fields)

    def answer(self) -> T | None:
        return None

    def action_accept(self) -> None:
        self.dismiss(self.answer())

    def action_cancel(self) -> None:
        self.dismiss(None)


class Confirm(Dialog[bool]):
    def answer(self) -> bool:
        return True


class Picker(Dialog[int]):
    """Dismisses with the index of the choice."""

    AUTO_FOCUS = "RowList"

    def __init__(
        self, title: str, choices: Sequence[Sequence[Span]], cursor: int = 0, lines: Sequence[Line] = ()
    ) -> None:
        super().__init__(title, lines, "choose")
        self._rows = RowList(lambda index, width: choices[index])
        self._shown = (len(choices), cursor)

    def fields(self) -> ComposeResult:
        self._rows.styles.height = min(12, self._shown[0])
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(*self._shown)

    def on_row_list_opened(self) -> None:
        self.action_accept()

    def answer(self) -> int:
        return self._rows.cursor


class Form(Dialog[dict[str, str]]):
    """`values` are by label, each a value and a placeholder. Dismisses with what was typed, by label."""

    AUTO_FOCUS = "Input"

    def __init__(self, title: str, lines: Sequence[Line], verb: str, values: Mapping[str, tuple[str, str]]) -> None:
        super().__init__(title, lines, verb)
        self._inputs = {
            label: Input(literal(value), literal(placeholder), compact=True)
            for label, (value, placeholder) in values.items()
        }

    def fields(self) -> ComposeResult:
        for label, field in self._inputs.items():
            yield Horizontal(Label(label, markup=False), field, classes="field")

    def action_move(self, by: int) -> None:
        self.focus_next(Input) if by > 0 else self.focus_previous(Input)

    def on_input_submitted(self) -> None:
        self.action_accept()

    def answer(self) -> dict[str, str]:
        return {label: field.value.strip() for label, field in self._inputs.items()}

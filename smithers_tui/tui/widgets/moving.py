"""The movement keys, which act on whichever list or document has the focus."""

from typing import TypeVar

from textual.screen import Screen

from smithers_tui.tui.widgets.document import Document
from smithers_tui.tui.widgets.rows import RowList

T = TypeVar("T")


class Moving(Screen[T]):
    def action_move(self, by: int) -> None:
        if isinstance(pane := self.focused, RowList | Document):
            pane.move(by)

    def action_turn(self, direction: int) -> None:
        if isinstance(pane := self.focused, RowList | Document):
            pane.move(direction * pane.page)

    def action_jump(self, index: int) -> None:
        if isinstance(pane := self.focused, RowList | Document):
            pane.jump(index)

"""Key hints, for a screen's footer or a dialog's."""

from collections.abc import Iterable

from smithers_tui.text.lines import Line, line
from smithers_tui.tui.keys import Key
from smithers_tui.tui.widgets.bar import Item


def hint(key: str, label: str, action: str, gap: str = "  ") -> Item:
    return Item([(key, "run"), (f" {label}{gap}", "dim")], action)


def key_hint(key: str, does: str) -> Line:
    """For the text of a pane."""
    return line((key, "run"), (f" {does}", "dim"))


def hints(keys: Iterable[Key]) -> list[Item]:
    return [hint(key.shown[0], key.label, key.action) for key in keys if key.label]

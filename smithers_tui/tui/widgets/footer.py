"""Key hints, for a screen's footer or a dialog's."""

from collections.abc import Iterable

from smithers_tui.text.lines import Line, line
from smithers_tui.tui.keys import Key
from smithers_tui.tui.widgets.bar import Item


def hint(key: str, label: str, action: str, gap: str = "  ") -> Item:
    return Item([(key, "run"), (f" {label}{gap}", "dim")], action)


def advice(text: str) -> Line:
    """A line of our own for a pane, with keys in backticks."""
    return line(*((part, "run" if index % 2 else "dim") for index, part in enumerate(text.split("`"))))


def hints(keys: Iterable[Key]) -> list[Item]:
    return [hint(key.shown[0], key.label, key.action) for key in keys if key.label]

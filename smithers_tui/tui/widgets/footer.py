"""Key hints, for a screen's footer or a dialog's."""

from collections.abc import Iterable

from smithers_tui.tui.keys import Key
from smithers_tui.tui.widgets.bar import Item


def hint(key: str, label: str, action: str, gap: str = "  ") -> Item:
    return Item([(key, "run"), (f" {label}{gap}", "dim")], action)


def hints(keys: Iterable[Key]) -> list[Item]:
    return [hint(key.shown[0], key.label, key.action) for key in keys if key.label]

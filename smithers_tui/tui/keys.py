"""Keys, declared once. Bindings, the footer, help, the palette and the docs all come from these."""

from collections.abc import Iterable
from typing import NamedTuple

from textual.binding import Binding, BindingType

_SHOWN = {
    "question_mark": "?",
    "slash": "/",
    "exclamation_mark": "!",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "plus": "+",
    "escape": "esc",
    "down": "↓",
    "up": "↑",
    "left": "←",
    "right": "→",
}


class Key(NamedTuple):
    """`keys` are Textual's names, with commas between. A key with a `label` appears in the footer, if there is room."""

    keys: str
    action: str
    help: str
    label: str = ""

    @property
    def shown(self) -> list[str]:
        return [_SHOWN.get(key, key) for key in self.keys.split(",")]


def bindings(keys: Iterable[Key]) -> list[BindingType]:
    return [Binding(key.keys, key.action, key.help, show=False) for key in keys]


PAGES = ("suites", "run", "compare", "optimize", "scores", "runs")
MOVING = (
    Key("j,down", "move(1)", "Move down"),
    Key("k,up", "move(-1)", "Move up"),
    Key("g,home", "jump(0)", "Go to the top"),
    Key("G,end", "jump(-1)", "Go to the bottom"),
    Key("pagedown", "turn(1)", "Move down a page"),
    Key("pageup", "turn(-1)", "Move up a page"),
)
EVERYWHERE = (
    *MOVING,
    Key("enter", "open", "Open what is selected"),
    Key("escape", "back", "Go back: leave the zoom, the detail, the filter, then the screen"),
    Key("tab", "app.focus_next", "Go to the next pane"),
    Key("right_square_bracket,right", "tab(1)", "Show the next detail tab"),
    Key("left_square_bracket,left", "tab(-1)", "Show the previous detail tab"),
    Key("J", "scroll_detail(3)", "Scroll the detail down"),
    Key("K", "scroll_detail(-3)", "Scroll the detail up"),
    Key("z", "zoom", "Zoom the detail, or leave the zoom"),
    Key("slash", "filter", "Filter the list", "filter"),
    Key("exclamation_mark", "attention", "Show only what needs attention, or everything"),
    Key("n", "next(1)", "Go to the next row that needs attention"),
    Key("N", "next(-1)", "Go to the previous row that needs attention"),
    Key("e", "edit", "Open $EDITOR at the line"),
    Key("o", "pager", "Open the whole detail in $PAGER"),
    Key("y", "copy", "Copy the detail"),
    Key("Y", "copy_command", "Copy the equivalent command"),
    Key("question_mark", "help", "List the keys"),
    Key("q", "app.leave", "Quit, asking first if work is live"),
)
SWITCHING = tuple(
    Key(str(number), f"app.show('{name}')", f"Go to {name.title()}") for number, name in enumerate(PAGES, 1)
)
OF_THE_APP = (
    Key("ctrl+p", "app.command_palette", "Open the command palette, which also changes the theme"),
    Key("ctrl+c", "app.interrupt", "Stop the work; twice to quit at once"),
    Key("ctrl+z", "app.suspend_process", "Suspend to the shell, pausing the work until fg"),
)

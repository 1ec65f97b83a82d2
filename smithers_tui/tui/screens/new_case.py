"""`+` on the Runs screen: a case made from a real run, to edit before it joins a suite."""

import json
from pathlib import Path
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.widgets import TextArea

from smithers_tui.engine.durable.capture import add_case
from smithers_tui.text.lines import literal
from smithers_tui.tui.keys import Key
from smithers_tui.tui.widgets.bar import Bar, Item
from smithers_tui.tui.widgets.canvas import app_of, rich_text
from smithers_tui.tui.widgets.footer import hints

KEYS = (
    Key("ctrl+s", "save", "Add the case to the suite", "add to the suite"),
    Key("escape", "dismiss", "Cancel", "cancel"),
)


class NewCase(ModalScreen[None]):
    DEFAULT_CSS = "NewCase { background: $background; TextArea { height: 1fr; background: $background; } }"
    BINDINGS: ClassVar = [Binding(key.keys, key.action, priority=True) for key in KEYS]

    def __init__(self, case: dict[str, Any], path: Path) -> None:
        super().__init__()
        self._path = path
        # What `literal` makes of the control characters that JSON leaves alone is their JSON escape.
        text = "\n".join(map(literal, json.dumps(case, indent=2, ensure_ascii=False).split("\n")))
        self.editor = TextArea(text, classes="pane", show_line_numbers=True)

    def compose(self) -> ComposeResult:
        app = app_of(self)
        self.editor.border_title = rich_text([(app.project.show(self._path), "bold")], app.palette)
        said = [(" A new case", "bold"), ("  it expects what the run did; change what should have differed", "dim")]
        yield Bar(lambda width: ([Item(said)], []), id="tabs")
        yield self.editor
        yield Bar(lambda width: (hints(KEYS), []), id="footer")

    def action_save(self) -> None:
        app = app_of(self)
        add_case(self._path, shown := app.project.show(self._path), self.editor.text)
        self.dismiss()
        app.say(f"Added to {shown}.")

"""Tools: give them to an `Agent`, or await them in a task."""

from smithers_tui.engine.tools.files import edit, grep, read, write
from smithers_tui.engine.tools.shell import bash
from smithers_tui.engine.tools.tool import tool
from smithers_tui.engine.tools.workspace import root

__all__ = ["bash", "edit", "grep", "read", "root", "tool", "write"]

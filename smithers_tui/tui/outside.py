"""Hands the terminal to the user's editor or pager. Work in the background goes on meanwhile."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from smithers_tui.engine.errors import InvalidInput


def place_named(root: Path, message: str) -> tuple[Path, int] | None:
    """The file and line that an error message starts with."""
    place = re.match(r"(.{1,200}?):(\d{1,9}): ", message)
    return (root / place[1], int(place[2])) if place and (root / place[1]).is_file() else None


def editor_command(path: Path, line: int) -> list[str]:
    editor = _words(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
    name = Path(editor[0]).name
    if name in ("code", "code-insiders", "codium", "cursor"):
        return [*editor, "--goto", f"{path}:{line}"]
    return [*editor, f"{path}:{line}"] if name in ("subl", "zed", "hx") else [*editor, f"+{line}", str(path)]


def edit(app: App[Any], path: Path, line: int) -> None:
    _hand_over(app, editor_command(path, line), None, "EDITOR")


def page(app: App[Any], text: str) -> None:
    _hand_over(app, _words(os.environ.get("PAGER") or "less -+F"), text.encode(), "PAGER")


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command) or [command]
    except ValueError:
        return [command]


def _hand_over(app: App[Any], command: list[str], text: bytes | None, variable: str) -> None:
    # Ctrl-C is meant for the other program, but the terminal sends it to both.
    before, problem = signal.signal(signal.SIGINT, lambda *_: None), None
    try:
        with app.suspend():
            try:
                subprocess.run(command, input=text, check=False)
            except OSError as error:
                problem = f"Cannot run {command[0]}: {error.strerror}. Set ${variable}."
    except SuspendNotSupported:
        problem = "This terminal cannot be handed to another program."
    finally:
        signal.signal(signal.SIGINT, before)
    if problem:
        raise InvalidInput(problem)

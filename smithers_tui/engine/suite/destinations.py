"""Refuses, before anything is spent, a path where a report or an export could not or should not go."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from smithers_tui.engine.errors import InvalidInput


def check_destination(
    path: Path, flag: str, *, force: bool, inputs: Collection[Path], is_ours: Callable[[bytes], bool]
) -> None:
    """`is_ours` tells from a file's first bytes that this flag wrote it, so that it may be replaced unasked."""
    if path.resolve() in inputs:
        raise InvalidInput(f"{flag}: {path} is an input of this run. Choose another path.")
    if path.is_dir():
        raise InvalidInput(f"{flag}: {path} is a folder. Name a file in it.")
    if path.is_file() and not force and (start := _start_of(path)) and not is_ours(start):
        raise InvalidInput(f"{path} exists and is not a report. Pass --force to replace it, or choose another {flag}.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if (path.is_file() or not path.exists()) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InvalidInput(f"The report cannot be written to {path}: {folder} is not a writable folder.")


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(2048)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}, which would be replaced: {error.strerror}.") from None

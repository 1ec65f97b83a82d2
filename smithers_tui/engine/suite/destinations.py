"""Refuses, before anything is spent, a path where a report or an export could not or should not go."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from smithers_tui.engine.errors import InvalidInput, StorageError


def check_destination(
    path: Path, flag: str, *, force: bool, inputs: Collection[Path], is_ours: Callable[[bytes], bool]
) -> None:
    """`is_ours` tells from a file's first bytes that this flag wrote it, so that it may be replaced unasked."""
    target = Path(os.path.realpath(path))
    if target in inputs:
        raise InvalidInput(f"{flag}: {path} is an input of this run. Choose another path.")
    try:
        if path.is_dir():
            raise InvalidInput(f"{flag}: {path} is a folder. Name a file in it.")
        if path.is_file() and not force and (start := _start_of(path)) and not is_ours(start):
            raise InvalidInput(
                f"{path} exists and is not a report. Pass --force to replace it, or choose another {flag}."
            )
        if path.exists() and not path.is_file():
            return
        folder = next(parent for parent in target.parents if parent.exists())
    except OSError as error:
        raise InvalidInput(f"{flag}: cannot use {path}: {error.strerror}.") from None
    if not folder.is_dir():
        raise InvalidInput(f"Cannot write {path}: {folder} is not a writable folder.")
    for needed in (folder, target):
        if needed.exists() and not os.access(needed, os.W_OK):
            raise StorageError(f"Cannot write {path}: {needed} is read-only.")


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2048)

"""Puts back a store that was deleted while in use, as an agent's `git clean -x` does. An open connection still has it.

Every writer looks for the file once it has the write lock, so nothing is added to a deleted store, and any
connection's copy is whole. A copy's `user_version` names its original, which tells it from an unrelated new store.
"""

import logging
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from smithers_tui.engine.errors import StorageError
from smithers_tui.engine.store import locks

# Whatever deletes the folder may not have finished.
SETTLE_SECONDS = 0.2


def make_folder(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name(".gitignore").write_text("*\n")


def put_back(deleted: sqlite3.Connection, inode: int, path: Path, lock_folder: Path) -> None:
    """Afterwards `path` holds all that `deleted` does, and this process owns its runs there."""
    original = _original(deleted) or inode % (2**31 - 1) + 1
    time.sleep(SETTLE_SECONDS)
    make_folder(path)
    with locks.in_turn(lock_folder / "migration"):
        if not path.exists():
            _copy(deleted, original, path)
            logging.getLogger("smithers").warning("The store was deleted while in use, and has been put back.")
        with closing(sqlite3.connect(path)) as found:
            is_copy = _original(found) == original
        if not is_copy:
            if not (kept := path.with_name(f"replaced-{original}.db")).exists():
                _copy(deleted, original, kept)
            raise StorageError(
                f"The store {path} was replaced while in use. The old one is kept as {kept.name}. "
                f"To go back to it, rename it to {path.name} while nothing is running."
            )
    if not locks.take_again(lock_folder):
        raise StorageError(f"The store {path} was deleted while in use, and another process has taken over this run.")


def _original(connection: sqlite3.Connection) -> int:
    return int(connection.execute("pragma user_version").fetchone()[0])


def _copy(source: sqlite3.Connection, original: int, path: Path) -> None:
    draft = path.with_name(f"restoring-{os.getpid()}.db")
    try:
        with closing(sqlite3.connect(draft)) as copy:
            source.backup(copy)
            copy.execute(f"pragma user_version = {original}")
        for leftover in ("-wal", "-shm"):
            path.with_name(path.name + leftover).unlink(missing_ok=True)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

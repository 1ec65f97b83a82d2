"""The file locks that say who owns a run. The system frees them if their process dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import IO

_held: dict[Path, IO[str]] = {}
_changing = Lock()


def _opened(path: Path) -> IO[str]:
    path.parent.mkdir(exist_ok=True)
    return path.open("w")


@contextmanager
def in_turn(path: Path) -> Iterator[None]:
    """Waits for the lock."""
    with _opened(path) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def owning(path: Path) -> Iterator[bool]:
    """Whether this process got the lock."""
    while True:
        with _opened(path) as lock:
            if not _take(lock):
                yield False
                return
            # The last owner removes the file, perhaps after it was opened here.
            if _is_at(lock, path):
                _held[path] = lock
                try:
                    yield True
                finally:
                    with _changing, suppress(OSError):
                        del _held[path]
                        path.unlink()
                return


def is_owned(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def take_again(folder: Path) -> bool:
    """After the folder was deleted: whether this process has got back every lock that it held there."""
    with _changing:
        for path, lock in list(_held.items()):
            if path.parent == folder and not _is_at(lock, path):
                with _opened(path) as fresh:
                    if not _take(fresh):
                        return False
                    os.dup2(fresh.fileno(), lock.fileno(), inheritable=False)
    return True


def _is_at(lock: IO[str], path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(lock.fileno()))
    except FileNotFoundError:
        return False


def _take(lock: IO[str]) -> bool:
    """A few tries, since `is_owned` holds the lock for an instant."""
    for _ in range(5):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        else:
            return True
    return False

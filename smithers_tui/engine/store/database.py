"""Opens the store, and holds its transactions and the locks that say who owns a run."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Self

from smithers_tui.engine.errors import StorageError
from smithers_tui.engine.store import schema

BUSY_SECONDS = 60
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some disk space; nothing already stored is lost.",
    sqlite3.SQLITE_BUSY: f"Another process has held it for {BUSY_SECONDS} s; end that process and try again.",
    sqlite3.SQLITE_CORRUPT: "It is left untouched. Move its folder aside to start a new one.",
    sqlite3.SQLITE_NOTADB: "It is left untouched. Move its folder aside to start a new one.",
}


def store_path(root: Path) -> Path:
    return root / ".smithers" / "store" / "smithers.db"


class Store:
    """One connection, for one thread at a time. Inside `with`, database errors become one clear message.

    With `create=False`, a project that has no store gets an empty one in memory, and nothing is written.
    """

    def __init__(self, root: Path, *, create: bool = True, memory: bool = False) -> None:
        self.root = root
        self.path = store_path(root)
        self.on_disk = not memory and (create or self.path.exists())
        try:
            self._open()
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from None

    def _open(self) -> None:
        if self.on_disk and not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.with_name(".gitignore").write_text("*\n")
        self._connection = sqlite3.connect(
            self.path if self.on_disk else ":memory:", BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self.execute("pragma synchronous = normal")
        if not self.on_disk:
            schema.migrate(self._connection)
        elif self._needs_migration():
            # Changing the journal mode does not wait for other connections, so openers take turns.
            with self._lock_file("migration").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self.execute("pragma journal_mode = wal")
                with self.writing():
                    schema.migrate(self._connection)

    def _needs_migration(self) -> bool:
        applied, known = schema.applied(self._connection), {file.stem for file in schema.FILES}
        if applied - known:
            raise StorageError(f"The store {self.path} is from a newer smithers-tui. Upgrade to open it.")
        return applied != known

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()
        if isinstance(error, sqlite3.Error):
            raise self._explain(error) from None

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """The same messages, for a store that stays open."""
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def close(self) -> None:
        self._connection.close()

    def _explain(self, error: Exception) -> StorageError:
        remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "Check that its folder can be written.")
        return StorageError(f"Cannot use the store {self.path}: {getattr(error, 'strerror', None) or error}. {remedy}")

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self._connection.execute(sql, parameters)

    def commit_durably(self) -> None:
        """From now on, a commit survives a power cut and not only a crash."""
        self.execute("pragma synchronous = full")

    def execute_many(self, sql: str, rows: Any) -> None:
        self._connection.executemany(sql, rows)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, which takes the write lock up front."""
        self.execute("begin immediate")
        try:
            yield
            self.execute("commit")
        finally:
            if self._connection.in_transaction:
                self.execute("rollback")

    def _lock_file(self, name: str) -> Path:
        folder = self.path.with_name("locks")
        folder.mkdir(exist_ok=True)
        return folder / name

    @contextmanager
    def owning(self, name: str) -> Iterator[bool]:
        """Whether this process got the lock called `name`. The system frees it if the process dies."""
        path = self._lock_file(name)
        while True:
            with path.open("w") as lock:
                if not _take(lock, patience=5):
                    yield False
                    return
                # The last owner removes the file, perhaps after it was opened here.
                if path.exists() and path.stat().st_ino == os.fstat(lock.fileno()).st_ino:
                    try:
                        yield True
                    finally:
                        path.unlink(missing_ok=True)
                    return

    def is_owned(self, name: str) -> bool:
        try:
            with (self.path.with_name("locks") / name).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False


def _take(lock: IO[str], patience: int) -> bool:
    """A few tries, since `is_owned` holds the lock for an instant."""
    for _ in range(patience):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        else:
            return True
    return False

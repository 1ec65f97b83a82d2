"""Opens the store, holds its transactions, and explains its errors."""

import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from smithers_tui.engine.errors import StorageError
from smithers_tui.engine.jsontext import encodable
from smithers_tui.engine.store import locks, restoring, schema

BUSY_SECONDS = 60
_MAKE_ROOM = "Free some disk space. Nothing that was stored is lost, and --resume carries on a run that was cut short."
_MAKE_WRITABLE = "Make its folder and files writable."
_START_AFRESH = "Move its folder aside to start a new one; `.recover` in sqlite3 may save some of the old."
_REMEDIES = {
    sqlite3.SQLITE_FULL: _MAKE_ROOM,
    # SQLite says this of a quota, and of a disk that is too full even for the index of its log.
    sqlite3.SQLITE_IOERR: f"The disk may be full. {_MAKE_ROOM}",
    sqlite3.SQLITE_READONLY: _MAKE_WRITABLE,
    sqlite3.SQLITE_CANTOPEN: "Check its permissions, and that the disk is not full.",
    sqlite3.SQLITE_BUSY: f"Another process has held it for {BUSY_SECONDS} s; end that process and try again.",
    sqlite3.SQLITE_CORRUPT: _START_AFRESH,
    sqlite3.SQLITE_NOTADB: _START_AFRESH,
}
_OS_REMEDIES: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), _MAKE_ROOM),
    **dict.fromkeys((errno.EROFS, errno.EACCES, errno.EPERM), _MAKE_WRITABLE),
}


def store_path(root: Path) -> Path:
    return root / ".smithers" / "store" / "smithers.db"


class Store:
    """One connection, for one thread at a time. Inside `with`, database errors become one clear message.

    With `create=False`, a project that has no store gets an empty, temporary one, and nothing is written.
    A store in a read-only folder can be read. One that is deleted while open is put back at the next statement;
    with `create=False`, only at the next write.
    """

    def __init__(self, root: Path, *, create: bool = True, temporary: bool = False) -> None:
        self.root = root
        self.path = store_path(root)
        self.log_path = self.path.with_name(f"{self.path.name}-wal")
        self._locks = self.path.with_name("locks")
        self._synchronous = "normal"
        self._creates = create
        with self.explaining(OSError), ExitStack() as on_failure:
            self.on_disk = not temporary and (create or self.path.exists())
            if self.on_disk and not self.path.exists():
                restoring.make_folder(self.path)
            # Even to read, SQLite makes a log beside the file, unless it is told that nobody is writing.
            self._frozen = self.on_disk and not self._writable() and not self.log_path.exists()
            self._connect()
            on_failure.callback(self.close)
            self._prepare()
            on_failure.pop_all()

    def _connect(self) -> None:
        uri = self.path.absolute().as_uri() + "?immutable=1" * self._frozen if self.on_disk else ""
        self._connection = sqlite3.connect(uri, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        self._inode = _inode_at(self.path) if self.on_disk else None
        self._connection.execute(f"pragma synchronous = {self._synchronous}")

    def _writable(self) -> bool:
        return os.access(self.path.parent, os.W_OK)

    @property
    def outdated(self) -> bool:
        """Whether this connection misses what is being written, so that one that stays open must be made anew."""
        if self._frozen:
            return self._writable() or self.log_path.exists()
        return _inode_at(self.path) not in (None, self._inode)

    def _prepare(self) -> None:
        if not self.on_disk:
            schema.migrate(self._connection)
        elif self._needs_migration():
            # Changing the journal mode does not wait for other connections, so openers take turns.
            with locks.in_turn(self._locks / "migration"):
                self.execute("pragma journal_mode = wal")
                with self.writing():
                    if self._needs_migration():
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
    def explaining(self, *also: type[OSError]) -> Iterator[None]:
        """The same messages, for a store that stays open. `also` is for work on its folder and locks."""
        explained: tuple[type[Exception], ...] = (sqlite3.Error, *also)
        try:
            yield
        except explained as error:
            raise self._explain(error) from None

    def close(self) -> None:
        self._connection.close()

    def _explain(self, error: Exception) -> StorageError:
        if isinstance(error, OSError):
            cause, remedy = error.strerror, _OS_REMEDIES.get(error.errno, "")
        else:
            cause, remedy = str(error)[:200], _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
        return StorageError(f"Cannot use the store {self.path}: {cause}. {remedy}".rstrip())

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        if self._creates and not self._connection.in_transaction and self._is_gone():
            self._restore()
        try:
            return self._connection.execute(sql, parameters)
        except UnicodeEncodeError:
            # A name that a model or a file system made can hold half of a surrogate pair, which UTF-8 cannot.
            return self._connection.execute(sql, [encodable(p) if isinstance(p, str) else p for p in parameters])

    def check_sound(self) -> None:
        """Reads the whole file. SQLite otherwise notices damage only in the pages that it happens to need."""
        if self.execute("pragma quick_check(1)").fetchall() != [("ok",)]:
            raise StorageError(f"Cannot use the store {self.path}: the file is damaged. {_START_AFRESH}")

    def commit_durably(self) -> None:
        """From now on, a commit survives a power cut and not only a crash."""
        self._synchronous = "full"
        self.execute("pragma synchronous = full")

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, which takes the write lock up front."""
        self._connection.execute("begin immediate")
        while self._is_gone():
            self._connection.rollback()
            self._restore()
            self._connection.execute("begin immediate")
        try:
            yield
            self.execute("commit")
        finally:
            if self._connection.in_transaction:
                self.execute("rollback")

    def _is_gone(self) -> bool:
        """A project that is moved takes its store along, and one that is deleted needs none."""
        return self._inode is not None and _inode_at(self.path) != self._inode and self.root.exists()

    def _restore(self) -> None:
        assert self._inode is not None
        # Waits for any writer that began while the file was still there.
        self._connection.execute("begin immediate")
        self._connection.rollback()
        with self.explaining(OSError):
            restoring.put_back(self._connection, self._inode, self.path, self._locks)
        self._connect()

    @contextmanager
    def owning(self, name: str) -> Iterator[bool]:
        """Whether this process got the lock called `name`."""
        with ExitStack() as stack:
            with self.explaining(OSError):
                mine = stack.enter_context(locks.owning(self._locks / name))
            yield mine

    def is_owned(self, name: str) -> bool:
        with self.explaining(OSError):
            return locks.is_owned(self._locks / name)


def _inode_at(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None

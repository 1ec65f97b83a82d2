"""Reading and replacing users' files, with errors that name the file."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from smithers_tui.engine.errors import InvalidInput, StorageError
from smithers_tui.engine.jsontext import digest
from smithers_tui.engine.limits import megabytes

ABSENT = "absent"


def read_bytes(path: Path, shown: str, limit: int | None = None) -> bytes:
    try:
        if limit and (size := path.stat().st_size) > limit:
            raise InvalidInput(f"Cannot read {shown}: it is {megabytes(size)}, and the limit is {megabytes(limit)}.")
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {shown}: {error.strerror}.") from None


def decode(data: bytes, shown: str) -> str:
    line = 1
    try:
        # UTF-16 can pass for UTF-8, with a NUL beside each letter.
        if b"\0" not in data[:200]:
            return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
    raise InvalidInput(f"{shown}:{line}: this is not UTF-8 text. Save the file as UTF-8.", line=line)


def read_text(path: Path, shown: str) -> str:
    return decode(read_bytes(path, shown), shown)


def file_digest(path: str | Path) -> str:
    try:
        return digest(Path(path).read_bytes())
    except OSError:
        return ABSENT


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then move into place, so that a reader sees the old file or the new one."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as device:
                yield device
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                if target.exists():
                    _take_after(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. What was there is unchanged.") from None


def _take_after(target: Path, draft: Path) -> None:
    """Replacing a file must come to the same as writing into it: no way round its mode, and no new owner."""
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    stat = target.stat()
    with suppress(OSError):
        os.chown(draft, stat.st_uid, stat.st_gid)
    draft.chmod(stat.st_mode)

"""Reading and replacing users' files, with errors that name the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from smithers_tui.engine.errors import InvalidInput, StorageError
from smithers_tui.engine.jsontext import digest

ABSENT = "absent"


def read_bytes(path: Path, shown: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {shown}: {error.strerror}.") from None


def decode(data: bytes, shown: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{shown}:{line}: this is not UTF-8 text. Save the file as UTF-8.", line=line) from None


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
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        if target.exists() and not target.is_file():
            with path.open("wb") as device:
                yield device
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. What was there is unchanged.") from None

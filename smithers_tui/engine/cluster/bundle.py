"""What a worker gets of a project: the files that git tracks, as they are now. Never a `.env`."""

import io
import os
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.jsontext import digest

MAX_BYTES = 2**29


class Bundle(NamedTuple):
    digest: str
    archive: bytes


def tracked_files(root: Path) -> list[Path]:
    """A link is listed only if it leads into the project, and is never followed."""
    try:
        git = subprocess.run(
            ["git", "ls-files", "-z", "--recurse-submodules"], cwd=root, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        raise InvalidInput(
            f"--scheduler sends workers the files that git tracks, and git lists none in {root}. "
            "Run `git init` and `git add` there."
        ) from None
    paths = (root / os.fsdecode(name) for name in dict.fromkeys(git.stdout.split(b"\0")) if name)
    return [
        path
        for path in paths
        if not any(part.startswith(".env") for part in path.relative_to(root).parts)
        and (path.is_file() or path.is_symlink())
        and Path(os.path.realpath(path)).is_relative_to(root)
    ]


def pack(root: Path, files: list[Path]) -> Bundle:
    def relinked(member: tarfile.TarInfo) -> tarfile.TarInfo:
        if member.issym():
            member.linkname = os.path.relpath(os.path.realpath(root / member.name), (root / member.name).parent)
        return member

    archive = io.BytesIO()
    try:
        if sum(path.lstat().st_size for path in files) > MAX_BYTES:
            raise InvalidInput(
                f"--scheduler: the project's tracked files come to more than {MAX_BYTES >> 20} MB. "
                "Keep large data where the workers can read it themselves."
            )
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path in files:
                tar.add(path, str(path.relative_to(root)), filter=relinked)
    except OSError as error:
        raise InvalidInput(f"--scheduler: cannot read {error.filename}: {error.strerror}.") from None
    return Bundle(digest(archive.getvalue()), archive.getvalue())


def unpack(archive: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")

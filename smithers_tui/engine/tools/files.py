"""The file tools. Their docstrings are what a model reads. None of them can leave the root."""

import errno
import fnmatch
import time
from collections.abc import Callable, Iterator
from itertools import islice, product, starmap
from pathlib import Path
from typing import TypeVar

import regex

from smithers_tui.engine.errors import HarnessFault, RunError, StorageError
from smithers_tui.engine.files import replacing
from smithers_tui.engine.jsontext import utf8
from smithers_tui.engine.tools.listing import visible
from smithers_tui.engine.tools.output import Capture, clip
from smithers_tui.engine.tools.tool import noted, tool
from smithers_tui.engine.tools.workspace import Workspace, open_workspace
from smithers_tui.engine.workflow.attempt import current_task
from smithers_tui.engine.workflow.faults import REMEDIES
from smithers_tui.engine.workflow.threads import call_user_function

T = TypeVar("T")
BLOCK_CHARACTERS = 1 << 18


@tool
async def read(path: str, start_line: int = 1, lines: int | None = None) -> str:
    """Read a text file. For a part of it, give the line to start at and the number of lines."""
    workspace, first = await open_workspace(), max(start_line - 1, 0)

    def content() -> Iterator[bytes]:
        with _regular(workspace.find(path).real, path).open("rb") as file:
            yield from islice(file, first, None if lines is None else first + max(lines, 0))

    return await _clipped(path, content())


@tool
async def write(path: str, content: str) -> str:
    """Create or replace a text file, and any folders that it needs."""
    workspace, data = await open_workspace(writing=True), utf8(content)

    def change() -> None:
        with workspace.lock, replacing(_regular(workspace.inside(path), path)) as file:
            file.write(data)

    await _in_thread(path, change)
    return f"Wrote {len(data)} bytes to {path}."


@tool
async def edit(path: str, old: str, new: str, replace_all: bool = False) -> str:
    """Replace the exact text `old` with `new` in a file. It must occur once, unless `replace_all` is set."""
    workspace = await open_workspace(writing=True)

    def change() -> int:
        with workspace.lock:
            target = _regular(workspace.inside(path), path)
            data = target.read_bytes()
            found = data.count(utf8(old)) if old else 0
            if found == 0 or (found > 1 and not replace_all):
                raise RunError("EDIT_MISMATCH", f"the old text occurs {found} times in {path}, which is unchanged")
            with replacing(target) as file:
                file.write(data.replace(utf8(old), utf8(new)))
            return found

    count = await _in_thread(path, change)
    return f"Made {count} replacement{'s' * (count > 1)} in {path}."


@tool
async def grep(pattern: str, path: str = ".", glob: str = "*") -> str:
    """Search text files under `path` for a regular expression. `glob` picks file names. Gives path:line:text."""
    workspace = await open_workspace()
    deadline = time.monotonic() + current_task().run.settings.tools.timeout_ms / 1000
    try:
        wanted = regex.compile(pattern)
    except regex.error as error:
        raise RunError("PATTERN_INVALID", f"{pattern} is not a regular expression: {error}") from None

    needles = _needles(pattern)

    def matches() -> Iterator[bytes]:
        for name, file in _searched(workspace, path, glob):
            for number, line in _candidates(file, needles, deadline):
                if wanted.search(line, timeout=_left(deadline), concurrent=True):
                    yield utf8(f"{name}:{number}:{line}\n")

    return await _clipped(path, matches())


def _searched(workspace: Workspace, path: str, glob: str) -> Iterator[tuple[str, Path]]:
    """Each file's name from the root, and where it is. A folder that git ignores is searched only if it is named."""
    top, start, hidden = workspace.find(path)
    if not start.is_dir():
        yield str(start.relative_to(top)), _regular(start, path)
        return
    ignored = start != top and not any(visible(top, hidden, start))
    for entry in visible(start, hidden) if ignored else visible(top, hidden, start):
        names, globs = (entry.name, entry.path.removeprefix(f"{start}/")), (glob, glob.replace("**/", ""))
        if entry.is_file(follow_symlinks=False) and any(starmap(fnmatch.fnmatch, product(names, globs))):
            yield entry.path.removeprefix(f"{top}/"), Path(entry.path)


def _needles(pattern: str) -> list[str]:
    """Plain texts, of which every match holds one. Looking for those first is many times quicker."""
    if "(?" in pattern or "(*" in pattern or ("|" in pattern and regex.search(r"[(\[]|\\[|]", pattern)):
        return [""]
    starts = (regex.match(r"(?:\^|\\b)?((?:[\w ](?![?*{]))*)", branch) for branch in pattern.split("|"))
    return [start[1] if start else "" for start in starts]


def _candidates(file: Path, needles: list[str], deadline: float) -> Iterator[tuple[int, str]]:
    """The numbered lines of a text file that hold a needle."""
    with file.open(encoding="utf-8", errors="replace") as text:
        first = 1
        while _left(deadline) and (block := text.read(BLOCK_CHARACTERS)):
            if first == 1 and "\0" in block[:4096]:
                return
            block = (block + text.readline()).removesuffix("\n")
            if found := [needle for needle in needles if needle in block]:
                lines = enumerate(block.split("\n"), first)
                yield from (pair for pair in lines if any(map(pair[1].__contains__, found)))
            first += block.count("\n") + 1


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _regular(real: Path, path: str) -> Path:
    """Opening a pipe or a device could block for ever."""
    if real.exists() and not real.is_file():
        raise RunError("FILE_ERROR", f"{path} is {'a folder' if real.is_dir() else 'not a regular file'}")
    return real


async def _clipped(path: str, chunks: Iterator[bytes]) -> str:
    limit = current_task().run.settings.tools.max_output_bytes
    capture = Capture(limit)

    def collect() -> None:
        for chunk in chunks:
            capture.add(chunk)

    await _in_thread(path, collect)
    return clip(capture.text, limit, capture.size)


async def _in_thread(path: str, work: Callable[[], T]) -> T:
    """Errors name the path as it was given, since the scratch folder's own name changes with every run."""
    try:
        result: T = await call_user_function(work, current_task().threads)
        return result
    except TimeoutError:
        raise RunError("TOOL_TIMEOUT", f"searching {path} took too long") from None
    except (OSError, StorageError) as error:
        cause = error if isinstance(error, OSError) else error.__context__
    assert isinstance(cause, OSError)
    if cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE):
        code = "OUT_OF_RESOURCES"
        raise noted(HarnessFault(f"{path}: {cause.strerror}", code=code, remedy=REMEDIES[code]))
    raise RunError("FILE_NOT_FOUND" if cause.errno == errno.ENOENT else "FILE_ERROR", f"{path}: {cause.strerror}")

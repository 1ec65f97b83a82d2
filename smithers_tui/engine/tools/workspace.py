"""Where a run's tools work: `--root`, or a scratch copy of the project that is made before the first write.

Until then, reads look at the project itself, and see only what the copy would hold.

A scratch folder is named after its run and removed when the run ends. One that a killed runner leaves behind is
found again by the resume, whose later tasks need what the earlier ones wrote.
"""

import asyncio
import errno
import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from smithers_tui.engine.agents.calls import Call
from smithers_tui.engine.errors import HarnessFault, RunError
from smithers_tui.engine.tools.listing import visible
from smithers_tui.engine.tools.settings import ToolSettings
from smithers_tui.engine.tools.tool import noted
from smithers_tui.engine.workflow.attempt import current_task
from smithers_tui.engine.workflow.records import Attempt

PREFIX = "smithers-run-"
ABANDONED_SECONDS = 3 * 24 * 3600


class Found(NamedTuple):
    """`real` lies under `top`, where what is `hidden` must not be seen."""

    top: Path
    real: Path
    hidden: Collection[Path] = ()


class Workspace:
    """`lock` keeps parallel edits of one file from losing each other."""

    def __init__(self, uid: str, settings: ToolSettings) -> None:
        self._settings = settings
        self._folder = Path(tempfile.gettempdir(), f"{PREFIX}{uid}").resolve()
        self.root = Path(settings.root).resolve() if settings.root else self._folder / "root"
        self.temp = self._folder / "tmp"
        self.lock = threading.Lock()
        self.ready = False
        self._project = Path(settings.project).resolve()
        self._hidden = {self._folder.parent, self._folder, *(Path(path).resolve() for path in settings.hidden)}

    def reads_in_place(self, recorded: Sequence[Attempt]) -> bool:
        return not (self._settings.root or self.root.exists() or wrote_files(recorded))

    def prepare(self, recorded: Sequence[Attempt]) -> None:
        with self.lock:
            if self.ready:
                return
            _remove_abandoned(self._folder.parent)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            if not _is_ours(self._folder):
                raise PermissionError(f"{self._folder} belongs to another user")
            os.utime(self._folder)
            self.temp.mkdir(exist_ok=True)
            if self._settings.root:
                if not self.root.is_dir():
                    raise NotADirectoryError(f"the root {self.root} is not a folder")
            elif not self.root.exists():
                if wrote_files(recorded):
                    remedy = "Run the case again from its start."
                    raise HarnessFault("the files that earlier tasks wrote are gone", code="ROOT_LOST", remedy=remedy)
                self._copy_project()
            self.ready = True

    def _copy_project(self) -> None:
        project, draft = self._project, Path(tempfile.mkdtemp(dir=self._folder))
        for entry in visible(project, self._hidden):
            target = draft / entry.path[len(str(project)) :].lstrip("/")
            if entry.is_symlink():
                target.symlink_to(_relinked(Path(entry.path), project))
            elif entry.is_dir():
                target.mkdir()
            elif entry.is_file():
                # Editors' files come and go while we look.
                with suppress(FileNotFoundError):
                    shutil.copy2(entry.path, target)
        draft.rename(self.root)

    def inside(self, path: str | Path) -> Path:
        """The real path, after every link and `..`. Raises `RunError` if that is not under the root."""
        return _inside(self.root, path)

    def find(self, path: str) -> Found:
        """For reading. While there is no copy, that is in the project."""
        in_root = self.inside(path)
        if self.ready:
            return Found(self.root, in_root)
        real = _inside(self._project, path)
        if real != self._project and not any(visible(self._project, self._hidden, real)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return Found(self._project, real, self._hidden)

    def remove(self) -> None:
        with self.lock:
            _remove(self._folder)


def _inside(root: Path, path: str | Path) -> Path:
    real = Path(os.path.realpath(root / path))
    # A loop of links stops `realpath` early, and what follows the loop is then left unresolved.
    if not real.is_relative_to(root) or Path(os.path.realpath(real)) != real:
        raise RunError("PATH_OUTSIDE_ROOT", f"{path} is outside the root")
    return real


def _relinked(link: Path, project: Path) -> Path:
    """A link into the project must lead into the copy, and a link out of it to where it led."""
    target = Path(os.path.realpath(link))
    return Path(os.path.relpath(target, link.parent)) if target.is_relative_to(project) else target


def _is_ours(folder: Path) -> bool:
    return folder.lstat().st_uid == os.getuid() and not folder.is_symlink()


def _remove(folder: Path) -> None:
    """Package managers leave read-only folders, which `rmtree` cannot empty."""
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


@cache
def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if _is_ours(folder) and time.time() - folder.stat().st_mtime > ABANDONED_SECONDS:
                _remove(folder)


def wrote_files(attempts: Sequence[Attempt]) -> bool:
    return any(call.get("wrote") for attempt in attempts for call in json.loads(attempt.calls_json))


async def open_workspace(*, writing: bool = False) -> Workspace:
    """The workspace of the running task's run."""
    scope = current_task()
    run, scope.has_children = scope.run, True
    if "workspace" not in run.resources:
        run.resources["workspace"] = Workspace(run.spec.uid, run.settings.tools)
        run.cleanup.push_async_callback(asyncio.to_thread, run.resources["workspace"].remove)
    workspace: Workspace = run.resources["workspace"]
    try:
        if not workspace.ready and (writing or not workspace.reads_in_place(run.spec.recorded)):
            await asyncio.to_thread(workspace.prepare, run.spec.recorded)
    except HarnessFault as fault:
        raise noted(fault) from None
    except OSError as error:
        remedy = "Check --root, and that the project can be read and the temporary folder written."
        raise noted(HarnessFault(f"cannot set up the root: {error}", code="ROOT_UNUSABLE", remedy=remedy)) from None
    if writing and not any(call.wrote for call in scope.calls):
        scope.calls.append(Call("", "", wrote=True))
    return workspace


async def root() -> Path:
    """The folder that this run's tools work in, for a task or tool of your own to use."""
    return (await open_workspace(writing=True)).root

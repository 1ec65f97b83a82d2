"""Notices when a followed file's content changes. Saves that change nothing, and our own writes, go unheard."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from smithers_tui.engine.files import ABSENT, file_digest

STEP_MS = 10
CHECK_MS = 250


class Changes:
    """Folders are watched and not files, since editors save by replacing the file.

    `found` lists files that are followed by pattern. `changed` is called from another thread.
    """

    def __init__(
        self, changed: Callable[[set[str]], None], found: Callable[[], Iterable[Path]], *, poll: bool = False
    ) -> None:
        self.any_module = False
        self._changed = changed
        self._found = found
        self._poll = poll
        self._lock = threading.Lock()
        self._seen: dict[str, str] = {}
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._folders: set[Path] = set()
        self._restart = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._watch, name="smithers-changes", daemon=True)

    def follow(self, digests: Mapping[str, str]) -> None:
        """Follow these files too, each from the content that it had when it was read."""
        with self._lock:
            self._seen = {**digests, **self._seen}
            paths = [Path(path) for path in self._seen]
        folders = {folder for path in paths for folder in (path.parent, path.resolve().parent) if folder.is_dir()}
        if folders != self._folders:
            self._folders = folders
            self._restart.set()
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._restart.set()
        if self._thread.ident is not None:
            self._thread.join()

    def _watch(self) -> None:
        import watchfiles

        while True:
            self._restart.clear()
            if self._closed:
                return
            self._check(set())
            # Where the system refuses another watch, or a folder has gone, the regular check still sees every edit.
            with suppress(OSError, RuntimeError):
                for events in watchfiles.watch(
                    *self._folders,
                    watch_filter=None,
                    recursive=False,
                    step=STEP_MS,
                    debounce=CHECK_MS,
                    rust_timeout=CHECK_MS,
                    yield_on_timeout=True,
                    stop_event=self._restart,
                    force_polling=self._poll or None,
                    poll_delay_ms=CHECK_MS,
                ):
                    self._check({path for _, path in events})
            self._restart.wait(CHECK_MS / 1000)

    def _check(self, touched: set[str]) -> None:
        changed = {path for path in touched if self.any_module and path.endswith(".py") and path not in self._seen}
        found: dict[str, str] = {}
        # A folder can go while it is being listed, as in a checkout. The next check lists it again.
        with suppress(OSError):
            found = dict.fromkeys(map(str, self._found()), ABSENT)
        with self._lock:
            self._seen = found | self._seen
            for path, before in self._seen.items():
                stamp = _stamp(path)
                if path in touched or stamp != self._stamps.get(path):
                    self._stamps[path], self._seen[path] = stamp, file_digest(path)
                    if self._seen[path] != before:
                        changed.add(path)
        if changed:
            self._changed(changed)


def _stamp(path: str) -> tuple[int, ...]:
    try:
        stat = Path(path).stat()
    except OSError:
        return ()
    return stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino

"""Renders a run's results for its report in the run's quiet moments, so that its end does not wait for them all."""

import time
from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from smithers_tui.engine.store import results
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.report import result_chunks

STEP_RESULTS = 20
STEP_SECONDS = 0.002
IN_MEMORY_BYTES = 1 << 20


class Draft:
    """It holds every result before the position `_next`."""

    def __init__(self, store: Store, run: SuiteRun) -> None:
        self._store = store
        self._run = run
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._next = 0

    def advance(self) -> bool:
        """A moment's work. Whether there was any."""
        graded = [] if self._file.closed else results.next_graded(self._store, self._run.id, self._next, STEP_RESULTS)
        if not graded:
            return False
        deadline = time.monotonic() + STEP_SECONDS
        chunks = result_chunks(self._store, self._run, range(graded[0], graded[-1] + 1))
        try:
            for position, chunk in zip(graded, chunks, strict=True):
                self._file.write(chunk)
                self._next = position + 1
                if time.monotonic() > deadline:
                    break
            self._file.flush()
        except OSError:
            # With no room in the temporary folder, the report can still be made from the store.
            self.close()
        return True

    def chunks(self) -> Iterator[bytes]:
        """All the results of the run, once it has ended."""
        if self._next:
            self._file.seek(0)
            yield from iter(lambda: self._file.read(IN_MEMORY_BYTES), b"")
        yield from result_chunks(self._store, self._run, results.ALL[self._next :])

    def close(self) -> None:
        self._next = 0
        with suppress(OSError):
            self._file.close()

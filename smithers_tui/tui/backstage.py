"""The thread in which the engine works, so that the screen never waits for it."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from smithers_tui.engine.runner.supervisor import Supervisor

Post = Callable[[Callable[[], object]], None]
"""Has the app call something, in its own thread. Safe from any thread."""
LEAVE_SECONDS = 1.5


@dataclass(eq=False)
class Errand:
    """`done` gets the error that ended `work`, if any, in the app's thread. `stop` ends work that outlasts a stop."""

    work: Callable[[Supervisor], object]
    done: Callable[[Exception | None], object]
    stop: Callable[[], object] = lambda: None


class Backstage:
    """One errand at a time, in order, all on one supervisor."""

    def __init__(self, supervisor: Supervisor, post: Post) -> None:
        self.supervisor = supervisor
        self._post = post
        self._waiting: deque[Errand | None] = deque()
        self._current: Errand | None = None
        self._ready = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name="smithers-engine", daemon=True)
        self._thread.start()

    def submit(self, errand: Errand | None) -> None:
        with self._ready:
            self._waiting.append(errand)
            self._ready.notify()

    def cancel(self, errand: Errand) -> None:
        """Its `done` is still called."""
        with self._ready:
            if errand is self._current:
                errand.stop()
                self.supervisor.stop.set()
            elif errand in self._waiting:
                self._waiting.remove(errand)
                self._post(lambda: errand.done(None))

    def close(self) -> None:
        with self._ready:
            self._waiting.clear()
            if self._current:
                self.cancel(self._current)
            self.submit(None)
        self._thread.join(LEAVE_SECONDS)
        self.supervisor.stop.set()
        self.supervisor.close()

    def _serve(self) -> None:
        while errand := self._take():
            problem = None
            try:
                errand.work(self.supervisor)
            except Exception as error:
                problem = error
            self._post(partial(errand.done, problem))

    def _take(self) -> Errand | None:
        with self._ready:
            self._current = None
            self._ready.wait_for(lambda: self._waiting)
            self._current = self._waiting.popleft()
            self.supervisor.stop.clear()
            return self._current

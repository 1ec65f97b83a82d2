"""Keeps a loaded runner ready for the CLI and the TUI alike. `batch.py` feeds it cases."""

import select
import time
from contextlib import ExitStack
from threading import Event
from typing import TYPE_CHECKING, Self

from smithers_tui.engine.errors import InvalidInput, SmithersError, Stopped
from smithers_tui.engine.files import file_digest
from smithers_tui.engine.runner.handle import Runner
from smithers_tui.engine.runner.nursery import Nursery
from smithers_tui.engine.runner.protocol import Load, Loaded, LoadFailed, WantsLitellm
from smithers_tui.engine.runner.source import RunnerSource
from smithers_tui.engine.workflow.info import WorkflowInfo

if TYPE_CHECKING:
    from smithers_tui.engine.cluster.bundle import Bundle
    from smithers_tui.engine.cluster.cluster import Cluster

LOAD_SECONDS = 120
POLL_SECONDS = 0.02
MAX_LOST_LOADS = 3


class BrokenWorkflow(InvalidInput):
    """`files` are the project files that were read before loading failed."""

    def __init__(self, message: str, files: list[str]) -> None:
        super().__init__(message)
        self.files = files


class Supervisor:
    """For one thread at a time. Any thread may set `stop`; whoever starts the next piece of work clears it.

    `cluster` is where the loaded workflow runs, if not on this machine. `spares` are loaded there for the next batch.
    """

    def __init__(self, nursery: RunnerSource | None = None) -> None:
        self._local = nursery or Nursery()
        self._clusters: dict[str, Cluster] = {}
        self.cluster: Cluster | None = None
        self.spares: list[Runner] = []
        self.stop = Event()
        self.runner: Runner | None = None
        self.info: WorkflowInfo | None = None
        self.request: Load | None = None
        # Work that goes on in the background, such as scoring, and is waited for at exit.
        self.cleanup = ExitStack()

    @property
    def nursery(self) -> RunnerSource:
        return self.cluster or self._local

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.discard()
        try:
            self.cleanup.close()
        finally:
            for source in (*self._clusters.values(), self._local):
                source.close()

    def discard(self) -> None:
        for runner in filter(None, (self.runner, *self.spares)):
            runner.kill()
        self.runner, self.spares = None, []

    def load(self, request: Load, *, keep_warm: bool = False) -> WorkflowInfo:
        """Loads the workflow in a new runner; with `keep_warm`, only if it or the request has changed."""
        if keep_warm and self.runner and self.info and request == self.request and not self.cluster:
            files = self.info.code | self.info.prompts
            if all(file_digest(path) == digest for path, digest in files.items()):
                return self.info
        return self._load(request, None)

    def load_on(self, scheduler: str, bundle: "Bundle", request: Load) -> WorkflowInfo:
        """Loads the workflow on a Dask cluster, where every runner then starts, until the next `load`."""
        from smithers_tui.engine.cluster.cluster import Cluster

        cluster = self._clusters.get(scheduler)
        if not (cluster and cluster.usable):
            self.discard()
            if cluster:
                cluster.close()
            cluster = self._clusters[scheduler] = Cluster(scheduler, self.stop)
        cluster.use(bundle)
        return self._load(request, cluster)

    def _load(self, request: Load, cluster: "Cluster | None") -> WorkflowInfo:
        self.discard()
        self.request, self.cluster = request, cluster
        try:
            self.runner, self.info = self.spawn(may_defer=not (cluster or request.inspect_only))
        except WantsLitellm:
            self.nursery.preload_litellm()
            self.runner, self.info = self.spawn()
        return self.info

    def muster(self, count: int) -> None:
        """Has this many runners loaded before a batch begins, or the first to load would take every case."""
        assert self.request
        starting = [Runner(self.nursery, self.request) for _ in range(count - bool(self.runner) - len(self.spares))]
        try:
            while starting:
                if self._loaded(runner := starting.pop()):
                    self.spares.append(runner)
        finally:
            for runner in starting:
                runner.kill()

    def lost(self, runner: Runner) -> bool:
        """Whether its worker has gone, taking the runner with it."""
        return bool(self.cluster and runner.pid and self.cluster.lost(runner.pid))

    def note_files(self, later: WorkflowInfo) -> None:
        """Files that the runner first read during its runs count as loaded too."""
        if self.info:
            self.info = self.info._replace(code=later.code, prompts=later.prompts)

    def spawn(self, *, may_defer: bool = False) -> tuple[Runner, WorkflowInfo]:
        """One more runner of the workflow that was last loaded."""
        assert self.request
        for _ in range(MAX_LOST_LOADS):
            if info := self._loaded(runner := Runner(self.nursery, self.request._replace(may_defer=may_defer))):
                return runner, info
        raise SmithersError(f"{MAX_LOST_LOADS} Dask workers in a row were lost while loading {self.request.path}.")

    def _loaded(self, runner: Runner) -> WorkflowInfo | None:
        """None if its worker was lost meanwhile."""
        assert self.request
        deadline, path = time.monotonic() + LOAD_SECONDS, self.request.path
        try:
            while time.monotonic() < deadline:
                if self.stop.is_set():
                    raise Stopped("Stopped before anything ran.")
                select.select([runner], [runner] if runner.has_unsent else [], [], POLL_SECONDS)
                runner.flush()
                for message in runner.receive():
                    if isinstance(message, Loaded):
                        return message.info
                    if isinstance(message, WantsLitellm):
                        raise message
                    assert isinstance(message, LoadFailed)
                    raise BrokenWorkflow(message.message, message.files)
                if runner.closed and self.lost(runner):
                    runner.kill()
                    return None
                if runner.closed:
                    raise BrokenWorkflow(f"{path} does not load: its process {runner.cause_of_death()}.", [path])
            raise BrokenWorkflow(f"{path} did not load within {LOAD_SECONDS} s. Move slow work into tasks.", [path])
        except BaseException:
            runner.kill()
            raise

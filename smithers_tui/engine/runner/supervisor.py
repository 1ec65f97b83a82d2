"""Keeps a loaded runner ready for the CLI and the TUI alike. `batch.py` feeds it cases."""

import select
import time
from contextlib import ExitStack
from threading import Event
from typing import Self

from smithers_tui.engine.errors import InvalidInput, Stopped
from smithers_tui.engine.files import file_digest
from smithers_tui.engine.runner.handle import Runner
from smithers_tui.engine.runner.nursery import Nursery
from smithers_tui.engine.runner.protocol import Load, Loaded, LoadFailed
from smithers_tui.engine.workflow.info import WorkflowInfo

LOAD_SECONDS = 120
POLL_SECONDS = 0.02


class BrokenWorkflow(InvalidInput):
    """`files` are the project files that were read before loading failed."""

    def __init__(self, message: str, files: list[str]) -> None:
        super().__init__(message)
        self.files = files


class Supervisor:
    """For one thread at a time. Any thread may set `stop`; whoever starts the next piece of work clears it."""

    def __init__(self, nursery: Nursery | None = None) -> None:
        self.nursery = nursery or Nursery()
        self.stop = Event()
        self.runner: Runner | None = None
        self.info: WorkflowInfo | None = None
        self.request: Load | None = None
        # Work that goes on in the background, such as scoring, and is waited for at exit.
        self.cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.discard()
        try:
            self.cleanup.close()
        finally:
            self.nursery.close()

    def discard(self) -> None:
        if self.runner:
            self.runner.kill()
        self.runner = None

    def load(self, request: Load, *, keep_warm: bool = False) -> WorkflowInfo:
        """Loads the workflow in a new runner; with `keep_warm`, only if it or the request has changed."""
        if keep_warm and self.runner and self.info and request == self.request:
            files = self.info.code | self.info.prompts
            if all(file_digest(path) == digest for path, digest in files.items()):
                return self.info
        self.discard()
        self.request = request
        self.runner, self.info = self.spawn()
        return self.info

    def note_files(self, later: WorkflowInfo) -> None:
        """Files that the runner first read during its runs count as loaded too."""
        if self.info:
            self.info = self.info._replace(code=later.code, prompts=later.prompts)

    def spawn(self) -> tuple[Runner, WorkflowInfo]:
        """One more runner of the workflow that was last loaded."""
        assert self.request
        runner, deadline, path = (
            Runner(self.nursery, self.request),
            time.monotonic() + LOAD_SECONDS,
            self.request.path,
        )
        try:
            while time.monotonic() < deadline:
                if self.stop.is_set():
                    raise Stopped("Stopped before anything ran.")
                select.select([runner], [runner] if runner.has_unsent else [], [], POLL_SECONDS)
                runner.flush()
                for message in runner.receive():
                    if isinstance(message, Loaded):
                        return runner, message.info
                    assert isinstance(message, LoadFailed)
                    raise BrokenWorkflow(message.message, message.files)
                if runner.closed:
                    raise BrokenWorkflow(f"{path} does not load: its process {runner.cause_of_death()}.", [path])
            raise BrokenWorkflow(f"{path} did not load within {LOAD_SECONDS} s. Move slow work into tasks.", [path])
        except BaseException:
            runner.kill()
            raise

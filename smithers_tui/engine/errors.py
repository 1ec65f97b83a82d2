"""The exceptions that users meet. Each says where the trouble is and what to do next."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from smithers_tui.engine.workflow.records import Failure, Fault


class SmithersError(Exception):
    """A command could not do its job. `code` is stable, for programs; the message is for people."""

    code = "ERROR"


class InvalidInput(SmithersError):
    """A flag, case file, setting or workflow is wrong, and nothing was run."""

    code = "INVALID_INPUT"

    def __init__(self, message: str, *, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class StorageError(SmithersError):
    """The store or a report cannot be read or written."""

    code = "STORAGE_ERROR"


class Stopped(SmithersError):
    """The user stopped the work before it had anything to show."""

    code = "STOPPED"


class HarnessFault(Exception):
    """The environment broke, not the workflow. A case that meets one is inconclusive."""

    def __init__(self, message: str = "", *, code: str = "HARNESS_FAULT", remedy: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.remedy = remedy


class ProviderFault(HarnessFault):
    """A harness fault that has had the gateway's retries, so a task's own retries leave it alone."""


class RunError(Exception):
    """A real failure that the engine names itself, such as a refusal or a timeout."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class TaskFailed(Exception):
    """A task has used up its attempts. `type` and `message` describe the last one's error."""

    def __init__(self, failure: Failure, fault: Fault | None = None) -> None:
        super().__init__(f"task {failure.node} failed: {failure.code}: {failure.message}")
        self.type = failure.code
        self.message = failure.message
        self.failure = failure
        self.fault = fault

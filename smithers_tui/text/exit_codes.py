"""Every exit code, and the one place that maps outcomes to them. The TUI shows the same numbers."""

from enum import IntEnum

from smithers_tui.engine.errors import InvalidInput, SmithersError, Stopped


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    CANCELLED = 2
    WAITING = 3
    INVALID = 4
    INCONCLUSIVE = 5
    INTERRUPTED = 130
    TERMINATED = 143


def for_verdict(verdict: str) -> Exit:
    return {"pass": Exit.OK, "fail": Exit.FAILED, "inconclusive": Exit.INCONCLUSIVE}[verdict]


def for_error(error: SmithersError) -> Exit:
    """Trouble that is not in the input, such as a full disk, says nothing about the workflow."""
    if isinstance(error, Stopped):
        return Exit.INTERRUPTED
    return Exit.INVALID if isinstance(error, InvalidInput) else Exit.INCONCLUSIVE


def for_status(status: str) -> Exit:
    """Of a real run. One that another process is still driving counts as waiting."""
    if status in ("finished", "continued"):
        return Exit.OK
    if status in ("failed", "interrupted"):
        return Exit.FAILED
    return Exit.CANCELLED if status == "cancelled" else Exit.WAITING

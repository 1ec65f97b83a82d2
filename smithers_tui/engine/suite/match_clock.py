"""The time that one expectation may take to match. It is processor time, so a busy machine changes no verdict."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from smithers_tui.engine import limits
from smithers_tui.engine.errors import HarnessFault

_DEADLINE: ContextVar[float | None] = ContextVar("smithers_match_deadline", default=None)


@contextmanager
def time_limited() -> Iterator[None]:
    token = _DEADLINE.set(time.thread_time() + limits.MATCH_SECONDS)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def seconds_left() -> float:
    """Raises once there are none. Whatever can take longer than reading its values calls this as it goes."""
    deadline = _DEADLINE.get()
    left = limits.MATCH_SECONDS if deadline is None else deadline - time.thread_time()
    if left <= 0:
        raise out_of_time("outputContains", "Expect fewer elements, or give each a plain field that tells it apart.")
    return left


def out_of_time(what: str, remedy: str) -> HarnessFault:
    return HarnessFault(f"matching {what} took over {limits.MATCH_SECONDS:g} s", code="MATCH_TIMEOUT", remedy=remedy)

"""Keeps what user code prints with the run that printed it."""

import io
import sys
from contextvars import ContextVar
from typing import Any

MAX_LOG_CHARACTERS = 100_000
LOG: ContextVar["Log | None"] = ContextVar("smithers_log", default=None)


class Log:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._size = 0

    def add(self, text: str) -> None:
        if self._size <= MAX_LOG_CHARACTERS:
            self._parts.append(text)
        self._size += len(text)

    def text(self) -> str:
        whole = "".join(self._parts)
        if self._size <= MAX_LOG_CHARACTERS:
            return whole
        # Cut between words, so that no half of a key escapes the mask.
        return f"{whole[:MAX_LOG_CHARACTERS].rpartition(' ')[0]}\n[cut: {self._size} characters in all]"


class _Stream(io.TextIOWrapper):
    def write(self, text: Any) -> int:
        if (log := LOG.get()) is not None and isinstance(text, str):
            log.add(text)
        return super().write(text)


def capture_printing() -> None:
    """The descriptors underneath already lead nowhere."""
    sys.stdout = _Stream(sys.stdout.buffer, "utf-8", "backslashreplace")
    sys.stderr = _Stream(sys.stderr.buffer, "utf-8", "backslashreplace")

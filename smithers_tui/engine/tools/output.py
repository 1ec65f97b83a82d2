"""Holds a tool's output to `--max-output-bytes`, keeping its start and its end."""

from smithers_tui.engine.jsontext import utf8
from smithers_tui.engine.secrets import masked

# Kept beyond the limit, so that a key which lies across the cut is still whole when it is masked.
MARGIN = 8192


class Capture:
    """A stream of any length, in bounded memory: `data` lacks the middle of its `size` bytes."""

    def __init__(self, limit: int) -> None:
        self.data = bytearray()
        self.size = 0
        self._end = limit // 2 + MARGIN

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        self.size += len(chunk)
        if len(self.data) > 2 * self._end:
            del self.data[self._end : -self._end]

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


def clip(text: str, limit: int, size: int | None = None) -> str:
    """`size` is the length in bytes of the whole, if `text` comes from a `Capture`."""
    size = len(utf8(text)) if size is None else size
    if size <= limit:
        return text
    data = utf8(masked(text))
    head = data[: limit - limit // 2]
    tail = data[max(len(head), len(data) - limit // 2) :]
    mark = f"\n[cut: {size - limit} of {size} bytes left out]\n"
    return head.decode(errors="ignore") + mark + tail.decode(errors="ignore")

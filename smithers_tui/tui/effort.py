"""Keeps work that grows with a list from crowding out key presses."""

import time

FRAME_SECONDS = 1 / 20
REST = 20


class Effort:
    """Times the work inside `with`."""

    def __init__(self) -> None:
        self._began = self._ended = 0.0

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._ended = time.monotonic()

    @property
    def heavy(self) -> bool:
        """Whether it last took long enough to be felt."""
        return self._ended - self._began > FRAME_SECONDS / 2

    @property
    def rested(self) -> bool:
        """Whether doing it again now would keep it to a small share of the time."""
        return time.monotonic() - self._ended > REST * (self._ended - self._began)

"""How many cases run at once: a fixed number, or as many as the provider turns out to admit."""

import time

MAX_AUTO = 256
FIRST_AUTO = 4
MIN_EPOCH_SECONDS = 0.05
EASE_SECONDS = 0.25
EASE_TO = 0.9
QUEUEING = 2.5
STAGGER_SECONDS = 0.0012


class Pace:
    """Slots open `stagger` seconds apart. Cases that start together stay together, and queue at every later step."""

    def __init__(self, limit: int, stagger: float = STAGGER_SECONDS) -> None:
        self.limit = limit
        self._stagger = stagger
        self._opened_at = time.monotonic()

    @property
    def slots(self) -> int:
        """How many are open by now."""
        elapsed = time.monotonic() - self._opened_at
        return self.limit if elapsed >= self._stagger * self.limit else 1 + int(elapsed / self._stagger)

    def called(self) -> None:
        """A model call has been answered."""

    def throttled(self) -> None:
        """A provider has turned a call away for coming too fast."""


class AutoPace(Pace):
    """Doubles until a provider first objects; then it adds one each round of calls, and eases off at each objection.

    A server with no rate limit queues instead, so it also stops growing once calls take much longer than at their best.
    """

    def __init__(self) -> None:
        super().__init__(FIRST_AUTO)
        self._calls = 0
        self._began = time.monotonic()
        self._eased_at: float | None = None
        self._best_seconds = float("inf")

    def called(self) -> None:
        self._calls += 1
        now = time.monotonic()
        if self._calls < self.limit or now - self._began < MIN_EPOCH_SECONDS:
            return
        seconds = (now - self._began) * self.limit / self._calls
        self._calls, self._began = 0, now
        # A best that is slowly forgotten lets it recover from one round of unusually quick calls.
        self._best_seconds = min(self._best_seconds * 1.01, seconds)
        if seconds <= QUEUEING * self._best_seconds:
            self.limit = min(MAX_AUTO, self.limit * 2 if self._eased_at is None else self.limit + 1)

    def throttled(self) -> None:
        now = time.monotonic()
        if self._eased_at is None or now - self._eased_at > EASE_SECONDS:
            self._eased_at = now
            self.limit = max(1, min(self.limit - 1, round(self.limit * EASE_TO)))

"""Gives each element of an expected array an actual element of its own: a maximum bipartite matching."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from smithers_tui.engine.suite.match_clock import seconds_left
from smithers_tui.engine.suite.matchers import is_matcher

Fits = Callable[[Any, Any], bool]


def pair_up(expected: list[Any], actual: list[Any], fits: Fits) -> list[int | None]:
    """For each expected element, the index of its partner. `fits` is asked about no pair twice."""
    pairing = _Pairing(expected, actual, fits)
    rest = pairing.pair_scalars()
    # Most arrays come in the expected order.
    rest = [left for left in rest if left >= len(actual) or not pairing.take_first(left, (left,))]
    for left in rest:
        if not pairing.take_first(left, pairing.candidates(left)):
            pairing.displace_for(left)
    return pairing.partner


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _identity(scalar: Any) -> Hashable:
    """1 is 1.0, but neither is true."""
    return scalar, isinstance(scalar, bool)


def _fields(row: dict[str, Any]) -> Iterator[Hashable]:
    return ((key, _identity(value)) for key, value in row.items() if _is_scalar(value))


class _Pairing:
    """`left` is an index into the expected array, and `right` one into the actual."""

    def __init__(self, expected: list[Any], actual: list[Any], fits: Fits) -> None:
        self.partner: list[int | None] = [None] * len(expected)
        self._owner: dict[int, int] = {}
        self._expected = expected
        self._actual = actual
        self._test = fits
        self._tested: dict[tuple[int, int], bool] = {}
        self._by_field: dict[Hashable, list[int]] | None = None

    def _fits(self, left: int, right: int) -> bool:
        if (known := self._tested.get((left, right))) is None:
            known = self._tested[left, right] = self._test(self._expected[left], self._actual[right])
        return known

    def pair_scalars(self) -> list[int]:
        """A scalar fits only its equals, and any of those is as good as another. Returns the other elements."""
        rest = [left for left, wanted in enumerate(self._expected) if not _is_scalar(wanted)]
        if len(rest) < len(self._expected):
            free: dict[Hashable, deque[int]] = defaultdict(deque)
            for right, found in enumerate(self._actual):
                if _is_scalar(found):
                    free[_identity(found)].append(right)
            for left, wanted in enumerate(self._expected):
                if _is_scalar(wanted) and (equals := free.get(_identity(wanted))):
                    self._join(left, equals.popleft())
        return rest

    def _join(self, left: int, right: int) -> None:
        self.partner[left], self._owner[right] = right, left

    def candidates(self, left: int) -> Sequence[int]:
        """An object can fit only the objects that share its rarest field, or an array."""
        seconds_left()
        wanted = self._expected[left]
        if not isinstance(wanted, dict) or is_matcher(wanted) or not (fields := list(_fields(wanted))):
            return range(len(self._actual))
        if self._by_field is None:
            self._by_field = defaultdict(list)
            for right, found in enumerate(self._actual):
                for field in _fields(found) if isinstance(found, dict) else [list] * isinstance(found, list):
                    self._by_field[field].append(right)
        return min((self._by_field[field] for field in fields), key=len) + self._by_field[list]

    def take_first(self, left: int, among: Iterable[int]) -> bool:
        for right in among:
            if right not in self._owner and self._fits(left, right):
                self._join(left, right)
                return True
        return False

    def displace_for(self, start: int) -> None:
        """Looks, breadth first, for a chain of elements that can each give up their partner for another."""
        reached_from: dict[int, int] = {}
        queue = [start]
        for left in queue:
            for right in self.candidates(left):
                if right in reached_from or not self._fits(left, right):
                    continue
                reached_from[right] = left
                if right not in self._owner:
                    self._shift(right, reached_from)
                    return
                if not _is_scalar(self._expected[self._owner[right]]):
                    queue.append(self._owner[right])

    def _shift(self, free: int, reached_from: dict[int, int]) -> None:
        right: int | None = free
        while right is not None:
            left = reached_from[right]
            given_up = self.partner[left]
            self._join(left, right)
            right = given_up

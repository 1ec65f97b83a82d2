"""Sequences that hold next to nothing in memory, so that a suite's size costs none."""

import marshal
import os
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, Generic, TypeVar

S = TypeVar("S")
T = TypeVar("T")
IN_MEMORY = 5000
PAGE = 128


class Mapped(Sequence[T], Generic[S, T]):
    """`function` of each item of `source`, worked out anew whenever it is read."""

    def __init__(self, function: Callable[[S], T], source: Sequence[S]) -> None:
        self._function = function
        self._source = source

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Mapped(self._function, self._source[index])
        return self._function(self._source[index])

    def __iter__(self) -> Iterator[T]:
        return map(self._function, self._source)


class Paged(Sequence[T]):
    """`read(number)` gives a page of `PAGE` items when one is first wanted. The last `keep` pages are kept, or all."""

    def __init__(self, read: Callable[[int], list[T]], length: int, keep: int | None = None) -> None:
        self._page = lru_cache(keep)(read)
        self._indexes = range(length)
        self._pages = len(self._indexes[::PAGE])

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Mapped(self.__getitem__, self._indexes[index])
        number, offset = divmod(self._indexes[index], PAGE)
        return self._page(number)[offset]

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(map(self._page, range(self._pages)))

    @property
    def all_read(self) -> bool:
        return self._page.cache_info().currsize == self._pages


def spooled(items: Iterable[T], make: Callable[[Any], T]) -> Sequence[T]:
    """A list; or, past a few thousand items, a temporary file. Items are plain tuples that `make` rebuilds."""
    pending = iter(items)
    first = list(islice(pending, IN_MEMORY + 1))
    if len(first) <= IN_MEMORY:
        return first
    file, ends = tempfile.TemporaryFile(), array("Q", [0])  # noqa: SIM115 - it lives as long as the sequence
    plain: Iterator[tuple[Any, ...]] = map(tuple, chain(first, pending))  # type: ignore[arg-type]
    length = 0
    while page := list(islice(plain, PAGE)):
        ends.append(ends[-1] + file.write(marshal.dumps(page)))
        length += len(page)
    file.flush()

    def read(number: int) -> list[T]:
        return list(map(make, marshal.loads(os.pread(file.fileno(), ends[number + 1] - ends[number], ends[number]))))

    return Paged(read, length, keep=2)

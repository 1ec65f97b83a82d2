"""Sequences that hold next to nothing in memory, so that a suite's size costs none."""

import marshal
import os
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Generic, TypeVar

S = TypeVar("S")
T = TypeVar("T")
IN_MEMORY = 5000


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


def spooled(items: Iterable[T], make: Callable[[Any], T]) -> Sequence[T]:
    """A list; or, past a few thousand items, a temporary file. Items are plain tuples that `make` rebuilds."""
    pending = iter(items)
    first = list(islice(pending, IN_MEMORY + 1))
    if len(first) <= IN_MEMORY:
        return first
    file, ends = tempfile.TemporaryFile(), array("Q", [0])  # noqa: SIM115 - it lives as long as the sequence
    for item in chain(first, pending):
        ends.append(ends[-1] + file.write(marshal.dumps(tuple(item))))  # type: ignore[arg-type]
    file.flush()

    def read(index: int) -> T:
        return make(marshal.loads(os.pread(file.fileno(), ends[index + 1] - ends[index], ends[index])))

    return Mapped(read, range(len(ends) - 1))

"""Reads a JSON document piece by piece, so that only one piece is in memory at a time."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from smithers_tui.engine.jsontext import STRICT, skip_space

CHUNK = 1 << 20
# A number that is cut short still parses, so a value counts only if this much follows it, or the file's end.
_SLACK = 3
_DECODER = json.JSONDecoder(parse_constant=STRICT.parse_constant, parse_float=STRICT.parse_float)


class JsonStream:
    """Raises `ValueError`, with the line if it can, where the text is not strict JSON."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._line = 1

    def peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        self._at = skip_space(self._text, self._at)
        while self._at == len(self._text) and self._read_more():
            self._at = skip_space(self._text, self._at)
        return self._text[self._at : self._at + 1]

    def value(self) -> tuple[Any, str]:
        """The next value, and its text."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not self._read_more():
                    raise self._error(error.msg.removesuffix(" at"), error.pos) from None
            else:
                if end + _SLACK <= len(self._text) or not self._read_more():
                    start, self._at = self._at, end
                    return value, self._text[start:end]

    def elements(self, brackets: str = "[]") -> Iterator[None]:
        """Stops before each element of the array that comes next, for the caller to read it."""
        self._take(brackets[0])
        if self.peek() != brackets[1]:
            yield
            while self.peek() != brackets[1]:
                self._take(",")
                yield
        self._take(brackets[1])

    def keys(self) -> Iterator[str]:
        """Each key of the object that comes next. The caller reads its value."""
        for _ in self.elements("{}"):
            if self.peek() != '"':
                raise self._error("Expecting a key", self._at)
            key, _text = self.value()
            self._take(":")
            yield key

    def end(self) -> None:
        if self.peek():
            raise self._error("Extra data", self._at)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise self._error(f"Expecting '{character}'", self._at)
        self._at += 1

    def _read_more(self) -> bool:
        """Several times what is waiting, so that a large value is parsed only a few times."""
        if more := self._file.read(max(CHUNK, 3 * (len(self._text) - self._at))):
            self._line += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _error(self, problem: str, at: int) -> ValueError:
        line = self._line + self._text.count("\n", 0, at)
        return ValueError(f"line {line}: {problem}")

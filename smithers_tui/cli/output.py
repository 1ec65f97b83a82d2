"""Everything that the command line prints, and how it hears signals."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from os import environ
from typing import Any

import click

from smithers_tui.text.lines import Line, Role, block, line, literal

_STYLES: dict[Role, dict[str, Any]] = {
    "dim": {"dim": True},
    "track": {"dim": True},
    "bold": {"bold": True},
    "accent": {"fg": "blue"},
    "key": {"fg": "cyan"},
    "pass": {"fg": "green", "bold": True},
    "fail": {"fg": "red", "bold": True},
    "incon": {"fg": "yellow", "bold": True},
    "run": {"fg": "blue"},
    "minus": {"fg": "red"},
    "plus": {"fg": "green"},
    "minus-word": {"fg": "red", "reverse": True},
    "plus-word": {"fg": "green", "reverse": True},
}
_signals: list[int] = []


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def show(lines: Iterable[Line], *, err: bool = False) -> None:
    styles = {} if environ.get("NO_COLOR") else _STYLES
    rows = [
        "".join(click.style(literal(text), **styles[role]) if role in styles else literal(text) for text, role in spans)
        for spans in ((*item.lead, *item.spans) for item in lines)
    ]
    if rows:
        echo("\n".join(rows), err=err)


def echo(text: str, *, err: bool = False, end: str = "\n") -> None:
    """Text of our own, as it is."""
    with _reader_may_leave():
        click.echo(text + end, err=err, nl=False)


def _reader_may_leave() -> AbstractContextManager[None]:
    """As `head` does. The work goes on, and the exit code stays the verdict's; click would make it 1."""
    return suppress(BrokenPipeError)


def error(message: str) -> None:
    first, *rest = block(message)
    show([line(*first.spans, lead=[("Error: ", "fail")]), *(line(*item.spans, indent=7) for item in rest)], err=True)


def document(value: Any) -> None:
    """One JSON document on one line. It is ASCII, so no terminal can take it for control codes."""
    import json

    echo(json.dumps(value, allow_nan=False))


def stream(chunks: Iterable[bytes]) -> None:
    with _reader_may_leave():
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM asks the work to stop and keep what it has. A second one ends the process."""

    def handle(number: int, _: object) -> None:
        _signals.append(number)
        signal.signal(number, signal.SIG_DFL)
        stop()

    _signals.clear()
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def signal_exit() -> int | None:
    return 128 + _signals[0] if _signals else None

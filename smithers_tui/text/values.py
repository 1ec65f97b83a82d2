"""JSON values as an outline that people can read, with long ones folded."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.suite.differences import bare
from smithers_tui.text.lines import BLANK, Line, Span, block, line

MAX_LINES = 1500
INLINE = 60


def brief(value: Any, limit: int = 600) -> str:
    text = dumps(value[: limit + 1] if isinstance(value, str | list) else value)
    return text if len(text) <= limit else f"{text[:limit]}…"


def outline(value: Any, *, indent: int = 0, fold: bool = True) -> list[Line]:
    return _limited(_outline(value, indent, fold), fold)


def snapshot_outline(snapshot: dict[str, Any], *, fold: bool = True) -> list[Line]:
    """Each output under its name, without the bookkeeping that its heading already gives."""

    def rows() -> Iterator[Line]:
        for name, found in snapshot.items():
            for index, row in enumerate(found):
                node = [(f"  from {row['nodeId']}", "dim")] if row.get("nodeId", name) != name else []
                yield line((f"{name}[{index}]" if len(found) > 1 else name, "bold"), *node)  # type: ignore[arg-type]
                yield from _outline(bare(row), 2, fold)
                yield BLANK

    return _limited(rows(), fold)


def _limited(lines: Iterator[Line], fold: bool) -> list[Line]:
    kept = list(islice(lines, MAX_LINES if fold else None))
    return kept if next(lines, None) is None else [*kept, line(("… more; the pager shows it all", "dim"))]


def _outline(value: Any, indent: int, fold: bool) -> Iterator[Line]:
    if not (isinstance(value, dict | list) and value):
        yield from block(value if isinstance(value, str) else dumps(value), indent=indent, fold=fold)
        return
    width = min(18, max(map(len, islice(value, 100)))) if isinstance(value, dict) else 0
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        name: Span = (f"{key:<{width}}  ", "key") if isinstance(key, str) else (f"[{key}] ", "dim")
        if _is_short(item):
            yield line(dumps(item), indent=indent, lead=[name])
        else:
            yield line(name, indent=indent)
            yield from _outline(item, indent + 2, fold)


def _is_short(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= 4 * INLINE and "\n" not in value
    if isinstance(value, list):
        return len(value) <= 12 and not any(isinstance(v, dict | list) for v in value) and len(dumps(value)) <= INLINE
    return not value or not isinstance(value, dict)

"""Rewrites a JSON text to hold a new value, touching only the bytes of what differs."""

import json
from typing import Any

from smithers_tui.engine.jsontext import Member, encodable, members
from smithers_tui.engine.suite.matching import equal


def splice(source: str, new: Any) -> str:
    """`source` is one JSON value with no space around it. What is written anew follows its style."""
    tight = '": ' not in source and '":' in source
    escaped = source.isascii() and "\\u" in source
    return _splice(
        source,
        json.loads(source),
        new,
        json.JSONEncoder(ensure_ascii=escaped, separators=(",", ":") if tight else None),
    )


def _splice(text: str, old: Any, new: Any, encoder: json.JSONEncoder) -> str:
    if equal(old, new):
        return text
    if not (old and new and type(old) is type(new) and isinstance(old, dict | list)):
        return encodable(encoder.encode(new))
    parts = list(members(text, 0))
    wanted: dict[Any, Any] = new if isinstance(new, dict) else dict(enumerate(new))
    keys: list[Any] = [index if part.key is None else part.key for index, part in enumerate(parts)]
    opening, closing = text[: parts[0].key_start], text[parts[-1].end :]
    usual = f",{opening[1:]}" if "\n" in opening else encoder.item_separator
    pieces: list[str] = []
    for index, (key, part) in enumerate(zip(keys, parts, strict=True)):
        if key in wanted:
            value = _splice(text[part.start : part.end], old[key], wanted[key], encoder)
            pieces += [_gap(text, parts, index) or usual, text[part.key_start : part.start] + value]
    for key in (key for key in wanted if key not in keys):
        name = encoder.encode(key) + encoder.key_separator if isinstance(key, str) else ""
        pieces += [usual, encodable(name + encoder.encode(wanted[key]))]
    return opening + "".join(pieces[1:]) + closing


def _gap(text: str, parts: list[Member], index: int) -> str:
    return text[parts[index - 1].end : parts[index].key_start] if index else ""

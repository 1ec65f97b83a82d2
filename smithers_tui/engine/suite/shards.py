"""`--shard I/N`: which cases are a shard's, and the stamp by which `smithers merge` knows shards of one run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from smithers_tui.engine.jsontext import digest, dumps
from smithers_tui.engine.suite.case_file import Entry
from smithers_tui.engine.suite.options import Options

_RESULT_SETTINGS = {"repeat", "stubs", "include_input", "include_output", "allow_network", "allow_side_effects"}


def shard_of(case_id: str, count: int) -> int:
    """From 1. It depends on the id alone, so a case keeps its shard as others come and go."""
    return int(digest(case_id), 16) % count + 1


def own_cases(shard: str, entries: Sequence[Entry], selected: list[int]) -> list[int]:
    index, count = map(int, shard.split("/"))
    return [position for position in selected if shard_of(entries[position].id, count) == index]


def stamp(
    options: Options, entries: Sequence[Entry], selected: list[int], root: Path, code: Mapping[str, str]
) -> dict[str, Any]:
    """`selected` are the cases of all shards together. Nothing here depends on where the project is checked out."""
    assert options.shard
    index, count = map(int, options.shard.split("/"))
    own_code = {
        str(path.relative_to(root)): code[name]
        for name in code
        if (path := Path(name)).is_relative_to(root) and path.suffix in (".py", ".ts", ".tsx")
    }
    settings = options.model_dump(mode="json", include=_RESULT_SETTINGS)
    return {
        "index": index,
        "count": count,
        "selected": len(selected),
        "partial": len(selected) < len(entries),
        "cases": digest(dumps([(position, entries[position].id, entries[position].meaning) for position in selected])),
        "code": digest(dumps(sorted(own_code.items()))),
        "settings": digest(dumps(settings)),
    }

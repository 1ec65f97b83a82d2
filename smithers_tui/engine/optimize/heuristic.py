"""`--provider heuristic`: one proposal, made of what the failing cases' own metadata suggests."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from smithers_tui.engine.jsontext import strings_in
from smithers_tui.engine.optimize.additions import with_additions


class Suggestion(NamedTuple):
    prompt: str
    rationale: str
    cases: list[int]


def suggestions(templates: Mapping[str, str], metadata: Mapping[int, dict[str, Any]]) -> dict[str, Suggestion]:
    """`metadata` is that of the failing cases, by position."""
    found = {}
    for node, template in templates.items():
        patches, hints = (_under(metadata, key, node) for key in ("promptPatches", "optimizationHints"))
        for position, patch in patches.items():
            prompt = patch.get("prompt") if isinstance(patch, dict) else patch
            if isinstance(prompt, str) and prompt != template:
                found[node] = Suggestion(prompt, "Took the prompt that a failing case's metadata gives.", [position])
                break
        else:
            if (prompt := with_additions(template, strings_in(hints))) != template:
                found[node] = Suggestion(prompt, "Appended the hints of the failing cases.", list(hints))
    return found


def _under(metadata: Mapping[int, dict[str, Any]], key: str, node: str) -> dict[int, Any]:
    tables = {position: data.get(key) for position, data in metadata.items()}
    return {position: table[node] for position, table in tables.items() if isinstance(table, dict) and node in table}

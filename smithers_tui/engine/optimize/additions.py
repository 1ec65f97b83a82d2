"""Adds lines of plain text to a template, in a way that can neither break it nor change its variables."""

import re
from collections.abc import Iterable

HEADING = "Also:"


def with_additions(template: str, additions: Iterable[str]) -> str:
    """As a list at its end, which grows if there is one from before. Those that it holds already are left out."""
    lines = template.rstrip().splitlines()
    new = [item for item in dict.fromkeys(_item(text) for text in additions if text.strip()) if item not in lines]
    if not new:
        return template
    above_the_list = next((line for line in reversed(lines) if not line.startswith("- ")), "")
    newline = "\r\n" if "\r\n" in template else "\n"
    parts = [template.rstrip(), *["", HEADING] * (above_the_list != HEADING), *new]
    return newline.join(parts) + newline * template.endswith("\n")


def _item(text: str) -> str:
    """Whatever would open a template tag is written as a string."""
    return "- " + re.sub(r"\{[{%#]+", lambda tag: f'{{{{ "{tag[0]}" }}}}', text.strip())

"""Keeps keys out of everything that leaves a runner.

Grading sees the real text; only what is stored or shown is masked. A mask in JSON text starts with an
escape that no encoder writes, so a replay can put the key back without touching look-alike user text.
"""

import io
import os
import re
from pathlib import Path
from typing import Any

from smithers_tui.engine.files import read_text
from smithers_tui.engine.jsontext import dumps, encodable

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)(_?\d+)?$|BEARER_TOKEN_BEDROCK$", re.IGNORECASE)
_MASK = re.compile(r"\\\\|\\u005bredacted (\w+)\]")
_secrets: dict[str, str] = {}


def learn_environment() -> None:
    for name in os.environ:
        if _SECRET_NAME.search(name):
            learn(name)


def learn_project(root: Path) -> None:
    """For a process that never loads the project's `.env`, but stores text that could hold its keys."""
    learn_environment()
    if (root / ".env").is_file():
        from dotenv import dotenv_values

        for name, value in dotenv_values(stream=io.StringIO(read_text(root / ".env", ".env"), newline=None)).items():
            if value and _SECRET_NAME.search(name):
                learn(name, value)


def learn(variable: str, value: str | None = None) -> None:
    """Treat this variable's value as a key, unless it is a plain word or number that outputs may well hold."""
    global _secrets
    value = (value or os.environ.get(variable, "")).strip()
    if value not in _secrets and len(value) >= (24 if re.fullmatch(r"[A-Za-z_]+|[\d.eE+-]+", value) else 8):
        # A new dict, since other threads may be reading the old one. The longest key is masked first.
        _secrets = dict(sorted([*_secrets.items(), (value, variable)], key=lambda pair: -len(pair[0])))


def masked(text: str) -> str:
    for value, variable in _secrets.items():
        text = text.replace(value, f"[redacted {variable}]")
    return encodable(text)


def mask_json(text: str) -> str:
    for value, variable in _secrets.items():
        text = text.replace(value if value.isalnum() else dumps(value)[1:-1], f"\\u005bredacted {variable}]")
    return text


def stored(value: Any) -> str:
    """A value as the JSON text that the store may hold."""
    return mask_json(dumps(value))


def unmask_json(text: str) -> str:
    if "\\u005bredacted " not in text:
        return text
    return _MASK.sub(lambda m: dumps(os.environ[m[1]].strip())[1:-1] if m[1] and m[1] in os.environ else m[0], text)

"""What a model costs. An unknown price stays unknown; it is never zero."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from smithers_tui.engine.agents.endpoints import Endpoint, Price

MILLION = 1_000_000


def price_of(endpoint: Endpoint, configured: Mapping[str, Price]) -> Price | None:
    """A server at a base URL may charge anything, so only `smithers.toml` can price it."""
    if endpoint.model in configured:
        return configured[endpoint.model]
    if endpoint.base_url:
        return None
    table = _bundled()
    entry = table.get(endpoint.model) or table.get(endpoint.model.partition("/")[2], {})
    if endpoint.model not in table and entry.get("litellm_provider") != endpoint.provider:
        return None
    if "input_cost_per_token" not in entry or "output_cost_per_token" not in entry:
        return None
    return Price(entry["input_cost_per_token"] * MILLION, entry["output_cost_per_token"] * MILLION)


@cache
def _bundled() -> dict[str, dict[str, Any]]:
    """litellm's own table, read without the seconds that importing litellm takes."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    table: dict[str, dict[str, Any]] = json.loads(
        Path(spec.origin).with_name("model_prices_and_context_window_backup.json").read_bytes()
    )
    return table

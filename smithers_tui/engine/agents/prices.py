"""What a model costs. An unknown price stays unknown; it is never zero."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from smithers_tui.engine.agents.endpoints import Endpoint, Price
from smithers_tui.engine.workflow.records import Spend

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


def token_count(usage: Any, name: str) -> int:
    """0 where a reply has no sensible count."""
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count < 2**40 else 0


def spend_of(tokens_in: int, tokens_out: int, price: Price | None, reported_usd: float | None) -> Spend:
    """One call. A reply that counts no tokens has no known cost, unless the model is free."""
    if reported_usd is not None:
        return Spend(1, tokens_in, tokens_out, reported_usd)
    if price is None or (not tokens_in and any(price)):
        return Spend(1, tokens_in, tokens_out, unpriced_calls=1)
    return Spend(1, tokens_in, tokens_out, (tokens_in * price.input + tokens_out * price.output) / MILLION)


@cache
def _bundled() -> dict[str, dict[str, Any]]:
    """litellm's own table, read without the seconds that importing litellm takes."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    table: dict[str, dict[str, Any]] = json.loads(
        Path(spec.origin).with_name("model_prices_and_context_window_backup.json").read_bytes()
    )
    return table

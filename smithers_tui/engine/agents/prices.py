"""What a model costs. An unknown price stays unknown; it is never zero."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from smithers_tui.engine.agents.asks import Ask
from smithers_tui.engine.agents.endpoints import Endpoint, Price
from smithers_tui.engine.agents.sending import Sent, at
from smithers_tui.engine.workflow.records import Spend

MILLION = 1_000_000
CHARACTERS_A_TOKEN = 4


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
    count = at(usage, name)
    return count if type(count) is int and 0 <= count < 2**40 else 0


def spend_of(tokens_in: int, tokens_out: int, price: Price | None, reported_usd: float | None) -> Spend:
    """One call. A reply that counts no tokens has no known cost, unless the model is free."""
    if reported_usd is not None:
        return Spend(1, tokens_in, tokens_out, reported_usd)
    if price is None or (not tokens_in and any(price)):
        return Spend(1, tokens_in, tokens_out, unpriced_calls=1)
    return Spend(1, tokens_in, tokens_out, (tokens_in * price.input + tokens_out * price.output) / MILLION)


def spend_on(ask: Ask, sent: Sent, configured: Mapping[str, Price]) -> Spend:
    usage, price = at(sent.payload, "usage"), price_of(ask.endpoint, configured)
    tokens_in, tokens_out, total = (token_count(usage, f"{kind}_tokens") for kind in ("prompt", "completion", "total"))
    if price and any(price) and not tokens_in:
        # The cost stays unknown, but a budget still has to run out.
        guess_in, guess_out = (len(str(part)) // CHARACTERS_A_TOKEN for part in (ask.request, sent.payload))
        return Spend(1, 0, tokens_out, spend_of(guess_in, guess_out, price, None).priced_usd, unpriced_calls=1)
    # Some servers count a model's thinking in the total only.
    tokens_out = max(tokens_out, total - tokens_in if tokens_in else 0)
    # litellm also knows the rates for cached and long prompts.
    reported = sent.cost_usd if price and ask.endpoint.model not in configured else None
    return spend_of(tokens_in, tokens_out, price, reported or None)


@cache
def _bundled() -> dict[str, dict[str, Any]]:
    """litellm's own table, read without the seconds that importing litellm takes."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    table: dict[str, dict[str, Any]] = json.loads(
        Path(spec.origin).with_name("model_prices_and_context_window_backup.json").read_bytes()
    )
    return table

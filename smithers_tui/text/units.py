"""Numbers as people say them."""

from smithers_tui.engine.stats import wilson_interval
from smithers_tui.engine.suite.results import Tally
from smithers_tui.engine.workflow.records import Spend


def duration(ms: float) -> str:
    if ms < 999.5:
        return f"{ms:.0f}ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def age(ms: float) -> str:
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000)):
        if ms >= size:
            return f"{ms // size:.0f}{unit}"
    return "now"


def count(number: float) -> str:
    if number < 1000:
        return f"{number:.0f}"
    value, unit = (number / 1000, "k") if number < 999_500 else (number / 1_000_000, "M")
    return f"{value:.1f}{unit}" if value < 9.95 else f"{value:.0f}{unit}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "cost unknown"
    if 0 < dollars < 0.0001:
        return "<$0.0001"
    return f"${dollars:.4f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"


def spent(spend: Spend) -> str:
    if not spend.calls:
        return "no model calls"
    return f"{plural(spend.calls, 'call')}, {count(spend.tokens)} tokens, {money(spend.cost_usd)}"


def pass_rate(tally: Tally) -> str:
    """Over the cases that have a real verdict, with its 95% Wilson interval."""
    decided = tally.passed + tally.failed
    interval = wilson_interval(tally.passed, decided)
    if interval is None:
        return "no pass rate"
    return f"{_percent(tally.passed / decided)}% pass (95% CI {_percent(interval[0])}–{_percent(interval[1])}%)"


def _percent(rate: float) -> int:
    """Only all is 100, and only none is 0."""
    return round(rate * 100) if rate in (0, 1) else min(99, max(1, round(rate * 100)))

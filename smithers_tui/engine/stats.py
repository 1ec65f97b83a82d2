"""How much a pass rate, or a change in one, can be trusted."""

import math

Z_95 = 1.959963984540054


def wilson_interval(passed: int, total: int) -> tuple[float, float] | None:
    """The 95% Wilson score interval of a pass rate; None without cases."""
    if not total:
        return None
    middle = (passed + Z_95**2 / 2) / (total + Z_95**2)
    half = Z_95 * math.sqrt(passed * (total - passed) / total + Z_95**2 / 4) / (total + Z_95**2)
    return round(max(0.0, middle - half), 4), round(min(1.0, middle + half), 4)


def sign_test(gains: int, losses: int) -> float:
    """The exact one-sided p-value of at least `gains` among the cases that flipped, were flips a coin toss."""
    flips = gains + losses
    term = ways = 1
    for count in range(1, losses + 1):
        term = term * (flips - count + 1) // count
        ways += term
    return ways / (1 << flips)


def paired_p_value(gains: int, losses: int) -> float:
    """McNemar's exact test, two-sided."""
    return min(1.0, 2 * sign_test(max(gains, losses), min(gains, losses)))

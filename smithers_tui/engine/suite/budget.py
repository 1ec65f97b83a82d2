"""A limit on spending, asked before every model call. One budget can span many suite runs."""

from threading import Lock

from smithers_tui.engine.workflow.records import NO_SPEND, Spend


class Budget:
    """`max_cost` is in dollars. Calls that are under way when it is reached still finish."""

    def __init__(self, max_cost: float | None = None) -> None:
        self.max_cost = max_cost
        self.spent = NO_SPEND
        self._lock = Lock()

    @property
    def limited(self) -> bool:
        return self.max_cost is not None

    @property
    def exhausted(self) -> bool:
        return self.max_cost is not None and self.spent.priced_usd >= self.max_cost

    def permit(self, purpose: str) -> bool:
        return not self.exhausted

    def charge(self, purpose: str, spend: Spend) -> None:
        with self._lock:
            self.spent = self.spent.plus(spend)

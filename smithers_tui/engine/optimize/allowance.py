"""The hard limits of one optimization, and its bill."""

from collections import Counter
from collections.abc import Mapping

from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.workflow.records import NO_SPEND, Spend

WORKFLOW = "workflow"
OPTIMIZER = "optimizer"
PURPOSES = (WORKFLOW, "judge", OPTIMIZER)


class Allowance(Budget):
    """A call counts from the moment that it is permitted, at the price of the dearest of its kind so far.

    The search may not touch the `reserved` calls and dollars, which pay for the verification.
    """

    def __init__(self, max_calls: int, max_cost: float | None, spending: Mapping[str, Spend]) -> None:
        super().__init__(max_cost)
        self.max_calls = max_calls
        self.spending = dict.fromkeys(PURPOSES, NO_SPEND) | dict(spending)
        self.reserved = NO_SPEND
        self.paused = False
        self.refused = False
        self._under_way: Counter[str] = Counter()
        self._dearest = {purpose: spend.priced_usd / max(spend.calls, 1) for purpose, spend in self.spending.items()}
        for spend in spending.values():
            self.spent = self.spent.plus(spend)

    @property
    def limited(self) -> bool:
        return True

    @property
    def calls(self) -> int:
        return self.spending[WORKFLOW].calls

    @property
    def calls_left(self) -> int:
        return self.max_calls - self.calls - self.reserved.calls

    @property
    def dollars_left(self) -> float:
        if self.max_cost is None:
            return float("inf")
        promised = sum(self._dearest.get(purpose, 0) * count for purpose, count in self._under_way.items())
        return self.max_cost - self.spent.priced_usd - self.reserved.priced_usd - promised

    def permit(self, purpose: str) -> bool:
        out_of_calls = purpose == WORKFLOW and self.calls_left < 1
        if self.paused or out_of_calls or self.dollars_left + 1e-12 < self._dearest.get(purpose, 0):
            self.refused = True
            return False
        self._under_way[purpose] += 1
        self._add(purpose, Spend(calls=1))
        return True

    def charge(self, purpose: str, spend: Spend) -> None:
        counted = self._under_way[purpose] > 0
        self._under_way[purpose] -= counted
        self._dearest[purpose] = max(self._dearest.get(purpose, 0), spend.priced_usd)
        self._add(purpose, spend._replace(calls=spend.calls - counted))

    def settle(self) -> None:
        """Nothing is under way: a call that was never charged failed, or was free."""
        self._under_way.clear()

    def _add(self, purpose: str, spend: Spend) -> None:
        self.spending[purpose] = self.spending.get(purpose, NO_SPEND).plus(spend)
        self.spent = self.spent.plus(spend)

"""Whether the limits can pay for the rest, now that the baseline has shown what a case takes."""

import math

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.optimize.allowance import Allowance
from smithers_tui.engine.optimize.plan import OptimizePlan
from smithers_tui.engine.optimize.trials import SPARE_COST, Trials

# The optimizer's first call has no price yet.
CASES_A_REFLECTION = 10


def check_budget(plan: OptimizePlan, trials: Trials, allowance: Allowance) -> None:
    runs = len(plan.suite.selected) * (1 + SPARE_COST * plan.searches) + plan.searches
    if plan.max_calls < _least_calls(plan, trials, allowance) or allowance.dollars_left < trials.per_case[1] * runs:
        raise too_little(plan, trials, allowance)


def too_little(plan: OptimizePlan, trials: Trials, allowance: Allowance) -> InvalidInput:
    """Names the least that works."""
    spent, cases = allowance.spent.priced_usd, len(plan.suite.selected)
    resume = " What was run is kept" + ("." if plan.draft else "; add --resume.")
    if plan.max_calls < (least := _least_calls(plan, trials, allowance)):
        return InvalidInput(plan.too_few_calls(least) + resume)
    runs = 2 * cases - len(trials.marks[0]) + cases * SPARE_COST + (CASES_A_REFLECTION + 1) * plan.searches
    least_cost = math.ceil((spent + (trials.per_case[1] or spent) * runs) * 10_000) / 10_000
    return InvalidInput(f"--max-cost is too low to finish. The least that works is about {least_cost:g}.{resume}")


def _least_calls(plan: OptimizePlan, trials: Trials, allowance: Allowance) -> int:
    calls = trials.per_case[0]
    unfinished = (len(plan.suite.selected) - len(trials.marks[0])) * allowance.refused
    return plan.least_calls(calls) - plan.one_run(calls) + allowance.calls + math.ceil(calls * unfinished)

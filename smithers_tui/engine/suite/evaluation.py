"""One whole eval, as the command and the Python API do it: run the plan, then hold it against its baseline."""

from contextlib import ExitStack

from smithers_tui.engine.compare.comparison import Comparison, Side
from smithers_tui.engine.compare.gate import Gate, confirm, open_baseline
from smithers_tui.engine.errors import Stopped
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import State, SuiteRun
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.events import Listener
from smithers_tui.engine.suite.execution import execute
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.suite.resuming import agenda_of


def evaluate_plan(plan: Plan, supervisor: Supervisor, listener: Listener | None) -> tuple[SuiteRun, Gate | None]:
    root, budget = plan.project.root, Budget(plan.options.max_cost)
    with ExitStack() as stack:
        # Read first: the new report may well replace this very file.
        baseline = stack.enter_context(open_baseline(plan.options.baseline)) if plan.options.baseline else None
        run = execute(plan, supervisor, listener, agenda_of(plan), budget)
        if run.state != State.FINISHED:
            raise Stopped(
                f"Stopped after {run.tally.done} of {run.tally.total} cases. They are kept: add --resume to continue."
            )
        if baseline is None:
            return run, None
        comparison = Comparison(baseline, Side(stack.enter_context(Store(root)), run))
        return run, confirm(comparison, plan, supervisor, budget, listener)

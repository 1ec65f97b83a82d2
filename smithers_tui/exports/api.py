"""A whole eval with its exports, as the command, the pytest plugin and `run_suite` all do it."""

from pathlib import Path
from typing import Any

from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scoring.live import wait_for_judges
from smithers_tui.engine.store import suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.api import SuiteResult, supervised
from smithers_tui.engine.suite.evaluation import evaluate_plan
from smithers_tui.engine.suite.events import Listener
from smithers_tui.engine.suite.plan import Plan, make_plan


def export_paths(plan: Plan) -> dict[str, Path]:
    options, read = plan.options, map(Path, plan.info.code | plan.info.prompts)
    if not (options.junit or options.markdown or options.html):
        return {}
    from smithers_tui.exports.files import check_exports

    inputs = [plan.cases.path, plan.workflow.path, *read, *filter(None, [options.baseline])]
    return check_exports(dict(options), inputs, plan.report_path)


def evaluate_and_export(
    plan: Plan, supervisor: Supervisor, listener: Listener | None = None, *, whole_cost: bool = True
) -> SuiteResult:
    """For the `whole_cost`, or for exports, it waits for judged scorers. Else they add to the stored run later."""
    paths = export_paths(plan)
    run, gate = evaluate_plan(plan, supervisor, listener)
    if (whole_cost or paths) and wait_for_judges(supervisor):
        with Store(plan.project.root) as store:
            run = suite_runs.suite_run(store, run.id)
    if paths:
        from smithers_tui.exports.files import write_exports
        from smithers_tui.exports.of_run import run_sheet

        with Store(plan.project.root) as store:
            write_exports(run_sheet(store, run, gate), paths)
    return SuiteResult(plan.project, run, gate)


async def run_suite(
    workflow: str | Path | None = None, *, on_events: Listener | None = None, **flags: Any
) -> SuiteResult:
    """Run a suite. `workflow` is a path or an id, and the flags of `smithers eval` are keywords.

    Raises `InvalidInput` where the command would exit 4. `on_events` is called from another thread.
    """
    project = Project.find()

    def work(supervisor: Supervisor) -> SuiteResult:
        plan = make_plan(project, {**flags, "workflow": workflow}, supervisor)
        return evaluate_and_export(plan, supervisor, on_events)

    return await supervised(work)

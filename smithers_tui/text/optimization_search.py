"""An optimization before it starts, and while it runs."""

import shlex
from collections.abc import Mapping
from typing import Any

from smithers_tui.engine.optimize.artifact import Step
from smithers_tui.engine.optimize.options import HEURISTIC, SearchOptions
from smithers_tui.engine.optimize.plan import OptimizePlan
from smithers_tui.engine.optimize.pool import Candidate, Fate
from smithers_tui.engine.optimize.progress import Phase, Progress
from smithers_tui.engine.project import Project
from smithers_tui.engine.store.suite_runs import total
from smithers_tui.text.lines import Line, Role, Span, field, line
from smithers_tui.text.plans import eval_command, model_lines
from smithers_tui.text.units import count, money, plural

_ROLES: dict[str, Role] = {Fate.TRYING: "run", Fate.ACCEPTED: "pass", Fate.DROPPED: "dim", Fate.REJECTED: "incon"}


def plan_lines(plan: OptimizePlan) -> list[Line]:
    suite, show, calls = plan.suite, plan.suite.project.show, plan.calls
    held = f"{len(plan.held_out):,} held out" if plan.held_out else "none held out, so no gain can be confirmed"
    who = "heuristic: the failing cases' own hints, and no model" if plan.optimizer == HEURISTIC else plan.optimizer
    parts = [
        f"baseline {calls.baseline:,}",
        *[f"search {calls.search:,}"] * plan.searches,
        f"verification {calls.baseline:,}",
    ]
    lines = [
        field("Cases", show(suite.cases.path), (f"  {plural(len(suite.selected), 'case')}, {held}", "dim")),
        field("Workflow", suite.project.show_workflow(suite.workflow)),
        *model_lines(suite.info),
        field("Prompts", ", ".join(plan.draft.patches if plan.draft else plan.templates)),
        *([field("Optimizer", who)] if who else []),
        field("Calls", f"workflow   at most {plan.max_calls:,}", (f"  {', '.join(parts)}", "dim")),
        *([field("", f"judge      about {calls.judge:,}")] if calls.judge else []),
        *([field("", f"optimizer  about {calls.optimizer:,}")] if calls.optimizer else []),
    ]
    costs = [f"at most {money(suite.options.max_cost)}"] if suite.options.max_cost else []
    if plan.usual.cost_usd:
        runs = (2 * calls.baseline + calls.search) / plan.usual.calls
        costs += [f"about {money(plan.usual.cost_usd * runs)} for the runs, by the suite's last"]
    return [*lines, *([field("Cost", "; ".join(costs))] if costs else [])]


def phase_spans(progress: Progress, *, short: bool = False) -> list[Span]:
    tally, number = progress.tally, len(progress.candidates)
    if progress.phase in (Phase.BASELINE, Phase.VERIFYING):
        return [(progress.phase.upper(), "run"), (f" {tally.done:,}/{tally.total:,}", "")]
    doing = "reflecting on failures" if progress.phase == Phase.REFLECTING else "running cases"
    return [("SEARCHING", "run"), (f" {plural(number - 1, 'candidate')}" + f", {doing}" * (not short), "")]


def spend_parts(progress: Progress, max_calls: int) -> list[str]:
    """Most important first."""
    spent = total(dict(progress.spending))
    paid = [money(spent.cost_usd), f"{count(spent.tokens)} tokens"] * bool(spent.tokens)
    return [f"{progress.calls:,} of {max_calls:,} calls", *paid]


def fate_span(step: Step | Candidate) -> Span:
    return (step.fate.upper(), _ROLES.get(step.fate, "")) if step.number else ("BASELINE", "bold")


def origin(step: Step | Candidate) -> str:
    return "+".join(f"#{number}" for number in step.parents)


def step_line(step: Step | Candidate) -> Line:
    word, role = fate_span(step)
    score = f"{step.score:.3f}" if step.score is not None and step.fate == Fate.ACCEPTED else ""
    what = f"{', '.join(step.nodes)} from {origin(step)}" if step.number else ""
    lead: list[Span] = [(f"#{step.number}".ljust(5), "dim"), (word.ljust(9), role), (score.ljust(7), "")]
    return line(what, (f"  {step.note}" * bool(step.note), "dim"), lead=lead)


def optimize_command(project: Project, flags: Mapping[str, Any]) -> str:
    own = {name: value for name, value in flags.items() if name in SearchOptions.model_fields}
    shared = eval_command(project, {name: value for name, value in flags.items() if name not in own})
    words = []
    for name, value in own.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            text = project.show(item) if name == "verify" else str(item)
            words += [f"--{name.replace('_', '-')}", *[text] * (item is not True)]
    return f"{shared.replace('eval', 'optimize', 1)} {shlex.join(words)}".strip()

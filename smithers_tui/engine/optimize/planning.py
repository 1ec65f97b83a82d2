"""Checks an optimization's flags, keys, paths and budget before the baseline spends anything."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, count
from typing import Any

from smithers_tui.engine.errors import HarnessFault, InvalidInput
from smithers_tui.engine.optimize import asking, resuming
from smithers_tui.engine.optimize.allowance import WORKFLOW
from smithers_tui.engine.optimize.artifact import Artifact, Outcome, read_artifact
from smithers_tui.engine.optimize.fit import check_for_keys, pending_patches
from smithers_tui.engine.optimize.holdout import held_out
from smithers_tui.engine.optimize.options import HEURISTIC, SearchOptions, absolute, flags_of, split
from smithers_tui.engine.optimize.plan import OptimizePlan, Usual, artifact_folder
from smithers_tui.engine.project import SETTINGS_FILE, Project
from smithers_tui.engine.runner.invoke import invoke
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scoring.records import SCORERS
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.store import suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.optimizations import Record
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.plan import Plan, make_plan
from smithers_tui.engine.suite.slugs import default_label
from smithers_tui.engine.upstream.limits import need_python
from smithers_tui.engine.workflow.records import NO_SPEND


def plan_optimization(
    project: Project,
    given: Mapping[str, Any],
    supervisor: Supervisor,
    *,
    dry_run: bool = False,
    fall_back: bool = False,
) -> OptimizePlan:
    """`given` holds flags by name. With `fall_back`, a workflow that has no real model gets the heuristic."""
    flags, options = split({name: value for name, value in given.items() if value is not None})
    draft = read_artifact(options.verify, project.show(options.verify)) if options.verify else None
    if draft and options.resume:
        raise InvalidInput("--verify does not go with --resume. It takes up a finished baseline by itself.")
    earlier = resuming.last_search(project, flags) if options.resume else None
    inherited = earlier.flags if earlier else flags_of(draft, project) if draft else {}
    flags, options = split(inherited | flags | options.model_dump(exclude_unset=True))
    suite = make_plan(project, flags | {"repeat": 1}, supervisor, dry_run=dry_run)
    need_python(suite.info, "optimize")
    # The prompts in the source are what a patch replaces, whatever artifact the suite usually runs with.
    suite = replace(suite, patches={}, options=suite.options.model_copy(update={"optimization": None}))
    templates = _templates(suite, options)
    if draft and options.verify:
        draft = _pending(draft, suite, options.node, project.show(options.verify))
    check_for_keys(project, {node: suite.info.templates[node] for node in (draft.patches if draft else templates)})
    record = _record(suite, flags | options.model_dump(exclude_unset=True), searching=draft is None)
    record = resuming.resumed(earlier, record) if earlier else record
    optimizer = "" if draft else _optimizer(suite, options, supervisor, dry_run=dry_run, fall_back=fall_back)
    # One that is resumed may have left an artifact already, which may turn out to be the better one.
    names = chain([record.id], (f"{record.id}-{number}" for number in count(2)))
    name = next(name for name in names if not (artifact_folder(project) / f"{name}.json").exists())
    held = held_out(suite, options.holdout)
    plan = OptimizePlan(suite, options, record, name, templates, held, optimizer, _usual(suite), draft)
    _check(plan, dry_run=dry_run)
    return plan


def _record(suite: Plan, flags: dict[str, Any], *, searching: bool) -> Record:
    flags = absolute(flags | {"workflow": resuming.workflow_name(suite), "seed": suite.options.seed})
    return Record(
        f"opt-{suite.suite}-{default_label()}", suite.suite, resuming.fingerprint(suite), searching, flags, {}
    )


def _templates(suite: Plan, options: SearchOptions) -> dict[str, str]:
    templates = suite.info.templates
    if not templates:
        raise InvalidInput("The workflow has no prompt to optimize. Define its agent tasks outside its function.")
    for node in options.node:
        if node not in templates:
            hint = did_you_mean(node, templates) or f" There are: {', '.join(templates)}."
            raise InvalidInput(f'--node: the workflow has no agent task "{node}".{hint}')
    return {node: text for node, text in templates.items() if node in (options.node or templates)}


def _pending(draft: Artifact, suite: Plan, nodes: tuple[str, ...], shown: str) -> Artifact:
    if draft.standing == Outcome.UNVERIFIED:
        draft = draft.model_copy(update={"held_out": None})
    chosen = draft.with_patches({node: text for node, text in draft.patches.items() if node in (nodes or [node])})
    if pending := pending_patches(chosen, suite.info, shown):
        return chosen.with_patches(pending)
    raise InvalidInput(f"{shown} has no patch to verify: the prompts in the source are the same.")


def _optimizer(suite: Plan, options: SearchOptions, supervisor: Supervisor, *, dry_run: bool, fall_back: bool) -> str:
    unreal = all(model.startswith(("stand-in/", "function/")) for model in suite.info.models)
    if options.provider == HEURISTIC or (fall_back and unreal and not options.provider and not options.model):
        return HEURISTIC
    try:
        advisor = invoke(supervisor, Budget(), asking.describe, options.provider, options.model)
    except HarnessFault as fault:
        raise InvalidInput(f"The optimizer cannot be set up: {fault}.") from None
    if advisor.problem:
        raise InvalidInput(advisor.problem)
    if not advisor.label:
        raise InvalidInput(
            "No model is set up to rewrite the prompts. Choose one with --provider and --model, or pass "
            "--provider heuristic to use the cases' own hints."
        )
    if advisor.missing_key and not dry_run:
        raise InvalidInput(_needs(f"The optimizer {advisor.label}", advisor.missing_key))
    if suite.options.max_cost and not advisor.priced:
        raise InvalidInput(f"--max-cost needs a price for {advisor.label}, under [prices] in {SETTINGS_FILE}.")
    return advisor.label


def _needs(who: str, variable: str) -> str:
    return f"{who} needs {variable}. Set it in the environment or in the project's .env."


def _usual(suite: Plan) -> Usual:
    with Store(suite.project.root, create=False) as store:
        for run in suite_runs.history(store, suite.suite, limit=20):
            whole = run.kind == suite_runs.Kind.EVAL and not run.partial and run.tally.passed + run.tally.failed
            same = run.workflow.setup == suite.info.setup and run.options.get("repeat", 1) == 1
            if whole and same and (calls := run.spending.get(WORKFLOW, NO_SPEND).calls) >= run.tally.total:
                cost = suite_runs.total(run.spending | {SCORERS: NO_SPEND}).cost_usd
                return Usual(calls / run.tally.total, cost and cost / run.tally.total)
    return Usual(len(suite.info.templates))


def _check(plan: OptimizePlan, *, dry_run: bool) -> None:
    suite, least = plan.suite, plan.least_calls(plan.usual.calls)
    if plan.max_calls < least and not plan.options.resume:
        raise InvalidInput(plan.too_few_calls(least))
    if dry_run:
        return
    for model, variable in suite.info.missing_keys.items():
        raise InvalidInput(_needs(model, variable))
    if suite.info.judged and suite.info.judge is None:
        raise InvalidInput("The suite has judged cases, and no judge is set up. Pass --judge-provider.")
    if plan.artifact_path.is_file():
        try:
            read_artifact(plan.artifact_path, "")
        except InvalidInput:
            raise InvalidInput(f"--artifact: {plan.artifact_path} exists and is not an artifact.") from None
    inputs = {str(suite.cases.path), *suite.info.code, *suite.info.prompts, str(plan.artifact_path.resolve())}
    if plan.options.markdown and str(plan.options.markdown.resolve()) in inputs:
        raise InvalidInput(f"--markdown: this run needs {plan.options.markdown} for something else.")
    for path in filter(None, (plan.artifact_path, plan.report_path("baseline"), plan.options.markdown)):
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        device = path.exists() and not path.is_file()
        if path.is_dir() or not (device or (folder.is_dir() and os.access(folder, os.W_OK))):
            raise InvalidInput(f"Nothing can be written to {path}. Name a file in a folder that can be written.")

"""Checks an optimization's flags, keys, paths and budget before the baseline spends anything."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from smithers_tui.engine.errors import HarnessFault, InvalidInput
from smithers_tui.engine.jsontext import digest, dumps
from smithers_tui.engine.optimize import asking
from smithers_tui.engine.optimize.allowance import WORKFLOW
from smithers_tui.engine.optimize.artifact import Artifact, Outcome, read_artifact
from smithers_tui.engine.optimize.guards import pending_patches
from smithers_tui.engine.project import SETTINGS_FILE, Project
from smithers_tui.engine.runner.invoke import invoke
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.store import optimizations, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.optimizations import Record
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.discovery import suite_options
from smithers_tui.engine.suite.options import PATHS, Count, Names, explain
from smithers_tui.engine.suite.plan import Plan, make_plan
from smithers_tui.engine.suite.slugs import default_label
from smithers_tui.engine.upstream.limits import need_python
from smithers_tui.engine.workflow.records import Spend

HEURISTIC = "heuristic"
HOLDOUT = 0.2
HOLDOUT_FROM = 20
SEARCH_RUNS = (60, 2000)
RUNS_PER_CASE = 4
RUNS_PER_PROPOSAL = 12
_OUTPUTS = ("artifact", "report_dir", "markdown")
# What an artifact may say about how it is verified. It grants nothing, such as the network or side effects.
_CARRIED = (
    *("suite", "max_cases", "seed", "holdout", "min_improvement", "include_input", "include_output"),
    *("agent_model", "judge_provider", "judge_model", "concurrency", "max_concurrency", "timeout"),
)


class SearchOptions(BaseModel):
    """The flags of `smithers optimize` that `smithers eval` does not have."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    provider: str | None = None
    model: str | None = None
    artifact: Path | None = None
    report_dir: Path | None = None
    markdown: Path | None = None
    min_improvement: Annotated[float, Field(ge=0, le=1)] = 0.000001
    max_calls: Count | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None
    node: Names = ()
    resume: bool = False
    verify: Path | None = None


class Usual(NamedTuple):
    """What one case takes, by the suite's last run, or else at one call for each agent task."""

    calls: float
    cost_usd: float | None = None


class Calls(NamedTuple):
    """Estimates. The verification takes as many as the `baseline`."""

    baseline: int
    search: int
    judge: int
    optimizer: int


@dataclass(frozen=True)
class OptimizePlan:
    """`templates` are the prompts that may change. With a `draft`, its patches are verified and none is sought."""

    suite: Plan
    options: SearchOptions
    record: Record
    name: str
    templates: dict[str, str]
    held_out: frozenset[int]
    optimizer: str
    usual: Usual
    draft: Artifact | None

    @property
    def searches(self) -> bool:
        return self.draft is None and self.optimizer != HEURISTIC

    @property
    def unseen(self) -> bool:
        """Whether the held-out cases were also kept from whoever wrote the patches."""
        if self.draft is None:
            return True
        before, entries = self.draft.held_out, self.suite.cases.entries
        return bool(
            before and before.unseen and {entries[position].id for position in self.held_out} <= {*before.cases}
        )

    @property
    def max_calls(self) -> int:
        cases = len(self.suite.selected)
        runs = 2 * cases + min(max(RUNS_PER_CASE * cases, SEARCH_RUNS[0]), SEARCH_RUNS[1])
        return self.options.max_calls or math.ceil(runs * max(self.usual.calls, len(self.suite.info.templates)))

    @property
    def calls(self) -> Calls:
        once = math.ceil(round(self.usual.calls * len(self.suite.selected), 6))
        search = max(self.max_calls - 2 * once, 0) * self.searches
        judge = math.ceil(self.suite.judged * (2 + search / once))
        return Calls(once, search, judge, math.ceil(search / self.usual.calls / RUNS_PER_PROPOSAL))

    def least_calls(self, per_case: float) -> int:
        """For the baseline, one run of one proposal, and the verification."""
        return 2 * math.ceil(round(per_case * len(self.suite.selected), 6)) + self.searches * math.ceil(per_case)

    @property
    def artifact_path(self) -> Path:
        return self.options.artifact or artifact_folder(self.suite.project) / f"{self.name}.json"

    def report_path(self, which: str) -> Path:
        folder = self.options.report_dir or artifact_folder(self.suite.project) / "reports"
        return folder / f"{self.name}-{which}.json"

    @property
    def carried_flags(self) -> dict[str, Any]:
        return carried(
            self.suite.options.model_dump(exclude_defaults=True) | self.options.model_dump(exclude_defaults=True)
        )

    def to_json(self) -> dict[str, Any]:
        suite, calls = self.suite, self.calls
        return suite.to_json() | {
            "reportPath": suite.project.show(self.report_path("optimized")),
            "artifactPath": suite.project.show(self.artifact_path),
            "optimizer": self.optimizer,
            "nodes": list(self.templates),
            "heldOut": [suite.cases.entries[position].id for position in sorted(self.held_out)],
            "maxCalls": self.max_calls,
            "maxCost": suite.options.max_cost,
            "calls": {
                "workflow": {"baseline": calls.baseline, "search": calls.search, "verification": calls.baseline},
                "judge": calls.judge,
                "optimizer": calls.optimizer,
            },
        }


def carried(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: flags[name] for name in _CARRIED if name in flags}


def artifact_folder(project: Project) -> Path:
    return project.home / "optimizations"


def plan_optimization(
    project: Project,
    given: Mapping[str, Any],
    supervisor: Supervisor,
    *,
    dry_run: bool = False,
    fall_back: bool = False,
) -> OptimizePlan:
    """`given` holds flags by name. With `fall_back`, a workflow that has no real model gets the heuristic."""
    flags, options = _split({name: value for name, value in given.items() if value is not None})
    draft = read_artifact(options.verify, project.show(options.verify)) if options.verify else None
    earlier = _to_resume(project, flags, draft) if options.resume else None
    inherited = earlier.flags if earlier else _flags_of(draft, project) if draft else {}
    flags, options = _split(inherited | flags | options.model_dump(exclude_unset=True))
    suite = make_plan(project, flags | {"repeat": 1}, supervisor, dry_run=dry_run)
    need_python(suite.info, "optimize")
    # The prompts in the source are what a patch replaces, whatever artifact the suite usually runs with.
    suite = replace(suite, patches={}, options=suite.options.model_copy(update={"optimization": None}))
    templates = _templates(suite, options)
    if draft and options.verify:
        draft = _pending(draft, suite, options.node, project.show(options.verify))
    held_out = _held_out(suite, options.holdout)
    flags |= options.model_dump(exclude_unset=True) | {"workflow": _workflow(suite), "seed": suite.options.seed}
    flags = {name: _absolute(name, value) for name, value in flags.items()}
    record = Record(f"opt-{suite.suite}-{default_label()}", suite.suite, _fingerprint(suite), draft is None, flags, {})
    if earlier:
        record = _resumed(earlier, record)
    optimizer = "" if draft else _optimizer(suite, options, supervisor, dry_run=dry_run, fall_back=fall_back)
    # One that is resumed may have left an artifact already, which may turn out to be the better one.
    names = chain([record.id], (f"{record.id}-{number}" for number in count(2)))
    name = next(name for name in names if not (artifact_folder(project) / f"{name}.json").exists())
    plan = OptimizePlan(suite, options, record, name, templates, held_out, optimizer, _usual(suite), draft)
    _check(plan, dry_run=dry_run)
    return plan


def _split(given: Mapping[str, Any]) -> tuple[dict[str, Any], SearchOptions]:
    try:
        options = SearchOptions.model_validate({name: _absolute(name, value) for name, value in given.items()})
    except ValidationError as error:
        raise explain(error, SearchOptions.model_fields) from None
    return {name: value for name, value in given.items() if name not in SearchOptions.model_fields}, options


def _absolute(name: str, value: Any) -> Any:
    return str(Path(value).absolute()) if name in (*PATHS, *_OUTPUTS, "verify") else value


def _workflow(suite: Plan) -> str:
    return str(suite.project.root / suite.project.show_workflow(suite.workflow))


def _flags_of(draft: Artifact, project: Project) -> dict[str, Any]:
    paths = {"workflow": draft.workflow_path, "cases": draft.cases_path}
    found = {name: str(project.root / path) for name, path in paths.items() if path}
    return found | carried(draft.flags)


def _to_resume(project: Project, flags: dict[str, Any], draft: Artifact | None) -> Record:
    if draft:
        raise InvalidInput("--verify does not go with --resume. It takes up a finished baseline by itself.")
    with Store(project.root, create=False) as store:
        suite = suite_options(project, project.settings(), store, flags).suite or ""
        if record := optimizations.last_search(store, suite):
            return record
    raise InvalidInput(f'--resume: the suite "{suite}" has no optimization to go on with.')


def _resumed(earlier: Record, new: Record) -> Record:
    if earlier.fingerprint != new.fingerprint:
        raise InvalidInput(
            "--resume: the workflow, a prompt, a model or the cases have changed since, so the earlier results no "
            "longer hold. Start again without it."
        )
    for name in ("seed", "holdout", "node"):
        if dumps(earlier.flags.get(name)) != dumps(new.flags.get(name)):
            raise InvalidInput(f"--resume: --{name} cannot change in the middle of an optimization.")
    return earlier._replace(flags=new.flags)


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


def _held_out(suite: Plan, share: float | None) -> frozenset[int]:
    """Cases with the same input sort together, so that a twin does not give a held-out case away."""
    total, entries = len(suite.selected), suite.cases.entries
    share = HOLDOUT * (total >= HOLDOUT_FROM) if share is None else share
    order = sorted(suite.selected, key=lambda position: digest(f"{suite.options.seed} {entries[position].run_digest}"))
    return frozenset(order[: min(max(round(total * share), share > 0), total - 1)])


def _fingerprint(suite: Plan) -> str:
    info = suite.info
    cases = [(position, suite.cases.entries[position].digest) for position in suite.selected]
    options = suite.options.model_dump(
        include={"stubs", "allow_network", "allow_side_effects", "include_input", "include_output"}
    )
    workflow = [_workflow(suite), info.templates, info.setup, behaviour(suite, info.code)]
    return digest(dumps([suite.suite, cases, workflow, info.judge, options]))


def behaviour(suite: Plan, code: Mapping[str, str]) -> dict[str, str]:
    """The digests of the files that decide what the workflow does. A key or a price may be put right meanwhile."""
    settings = {str(suite.project.root / name) for name in (".env", SETTINGS_FILE)}
    return {path: code[path] for path in sorted(code) if path not in settings}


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
            if whole and same and (calls := run.spending.get(WORKFLOW, Spend()).calls) >= run.tally.total:
                cost = run.spend.cost_usd
                return Usual(calls / run.tally.total, cost and cost / run.tally.total)
    return Usual(len(suite.info.templates))


def _check(plan: OptimizePlan, *, dry_run: bool) -> None:
    suite, least = plan.suite, plan.least_calls(plan.usual.calls)
    if plan.max_calls < least and not plan.options.resume:
        raise InvalidInput(too_few_calls(plan, least))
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


def too_few_calls(plan: OptimizePlan, least: int) -> str:
    steps = "the baseline, one proposal and the verification" if plan.searches else "the baseline and the verification"
    return f"{plan.max_calls:,} calls cannot pay for {steps}. The least that works is --max-calls {least}."

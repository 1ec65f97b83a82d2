"""A runner's first job: take on the project's environment, load the workflow, and describe it."""

from __future__ import annotations

import io
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from smithers_tui.engine import secrets
from smithers_tui.engine.agents.agent import Agent, AnyAgent, CliAgent, with_fallbacks
from smithers_tui.engine.agents.endpoints import PROVIDERS, Endpoint
from smithers_tui.engine.agents.gateway import missing_key
from smithers_tui.engine.agents.models import Models
from smithers_tui.engine.agents.prices import price_of
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import ABSENT, decode, read_bytes
from smithers_tui.engine.jsontext import digest, dumps
from smithers_tui.engine.runner.protocol import Load, WantsLitellm
from smithers_tui.engine.suite.judge import choose_judge
from smithers_tui.engine.tools.sandbox import mechanism
from smithers_tui.engine.tools.tool import DEFINED
from smithers_tui.engine.workflow import sources
from smithers_tui.engine.workflow.attempt import Step
from smithers_tui.engine.workflow.definition import Workflow
from smithers_tui.engine.workflow.info import TaskInfo, WorkflowInfo
from smithers_tui.engine.workflow.loader import load_workflow
from smithers_tui.engine.workflow.tasks import Task

if TYPE_CHECKING:
    from smithers_tui.engine.upstream.workflow import UpstreamWorkflow

WORTH_REPEATING_SECONDS = 0.5


class Loadout(NamedTuple):
    workflow: Workflow | UpstreamWorkflow
    steps: list[Step]
    judge: AnyAgent | None
    info: WorkflowInfo


def load(request: Load, models: Models) -> Loadout:
    began = time.monotonic()
    _enter_project(request)
    workflow, steps = _load_either(request)
    secrets.learn_environment()
    agents = [agent for step in steps if isinstance(step, Task) for agent in with_fallbacks(step.agent)]
    judge = choose_judge(models, workflow.judge, agents) if request.judged else None
    actual = [models.actual(agent) for agent in (*agents, *([judge] if judge else ()))]
    endpoints = list(dict.fromkeys(models.endpoint(agent) for agent in actual if isinstance(agent, Agent)))
    calls_litellm = not all(endpoint.direct or endpoint.missing_key for endpoint in endpoints)
    quick = time.monotonic() - began < WORTH_REPEATING_SECONDS
    if request.may_defer and calls_litellm and quick and "litellm" not in sys.modules:
        raise WantsLitellm
    for endpoint in endpoints:
        prepare_endpoint(endpoint, inspect_only=request.inspect_only)
    prices = models.settings.prices
    # claude reports what it spent; codex reports only tokens.
    codexes = {agent.label for agent in actual if isinstance(agent, CliAgent) and agent.program == "codex"}
    unpriced = [endpoint.label for endpoint in endpoints if price_of(endpoint, prices) is None]
    info = WorkflowInfo(
        name=workflow.name,
        tasks=[_describe(step, models) for step in steps],
        judged=request.judged,
        judge=models.label(judge) if judge else None,
        unpriced=[*unpriced, *sorted(codexes - prices.keys())],
        missing_keys={endpoint.label: name for endpoint in endpoints if (name := missing_key(endpoint))},
        code=dict(sources.code),
        prompts=dict(sources.prompts),
        setup=digest(
            dumps([models.endpoint(a).address if isinstance(a, Agent) else a.label for a in actual[: len(agents)]])
        ),
        needs_litellm=not all(endpoint.direct for endpoint in endpoints),
        tools=sorted(DEFINED),
        sandbox=(mechanism() or "none") if _uses_bash(agents) else None,
    )
    return Loadout(workflow, steps, judge, info if isinstance(workflow, Workflow) else workflow.described(info))


def _load_either(request: Load) -> tuple[Workflow | UpstreamWorkflow, list[Step]]:
    if request.path.endswith(".tsx"):
        from smithers_tui.engine.upstream.loading import load_upstream

        return load_upstream(request), []
    return load_workflow(Path(request.path), request.name, Path(request.root))


def _enter_project(request: Load) -> None:
    os.chdir(request.root)
    kept = {name: value for name, value in os.environ.items() if name.startswith("LITELLM_")}
    os.environ.clear()
    os.environ.update(request.environment | kept)
    dotenv = Path(request.root, ".env")
    sources.code[str(dotenv)] = ABSENT
    if dotenv.is_file():
        from dotenv import load_dotenv

        data = read_bytes(dotenv, ".env")
        sources.code[str(dotenv)] = digest(data)
        load_dotenv(stream=io.StringIO(decode(data, ".env"), newline=None), override=False)
    secrets.learn_environment()
    sources.compile_local_modules_afresh()


def prepare_endpoint(endpoint: Endpoint, *, inspect_only: bool) -> None:
    """Imports happen now, since in the middle of a run they would count against its timeouts."""
    for variable in endpoint.key_variables:
        secrets.learn(variable)
    if (key := endpoint.key) and not (key.isascii() and key.isprintable()):
        raise InvalidInput(f"The key in {endpoint.key_variables[0]} holds a line break or a special character.")
    known = endpoint.provider in PROVIDERS
    if endpoint.direct or (known and (inspect_only or endpoint.missing_key)):
        return
    from smithers_tui.engine.agents import send_litellm

    send_litellm.check_model(endpoint)


def _uses_bash(agents: list[AnyAgent]) -> bool:
    """Whether an agent has the tool, or one of the project's modules has imported it."""
    if (public := sys.modules.get("smithers_tui.tools")) is None:
        return False
    modules = [
        module
        for module in list(sys.modules.values())
        if type(module) is type(sys) and vars(module).get("__file__") in sources.code
    ]
    held = [value for module in modules for value in vars(module).values()]
    held += [tool for agent in agents if isinstance(agent, Agent) for tool in agent.tools.values()]
    return any(value is public.bash or value is public for value in held)


def _describe(step: Step, models: Models) -> TaskInfo:
    return _place(step, models)._replace(scorers=tuple(step.scorers), side_effect=step.side_effect)


def _place(step: Step, models: Models) -> TaskInfo:
    if not isinstance(step, Task):
        return TaskInfo(step.id, step.name, step.retries, step.path, step.line)
    prompt, model = step.prompt, models.label(step.agent)
    return TaskInfo(
        step.id, step.name, step.retries, prompt.path, prompt.line, model, prompt.template, prompt.in_own_file
    )

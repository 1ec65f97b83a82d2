"""A runner's first job: take on the project's environment, load the workflow, and describe it."""

import io
import os
from pathlib import Path
from typing import NamedTuple

from smithers_tui.engine import secrets
from smithers_tui.engine.agents.agent import Agent, AnyAgent
from smithers_tui.engine.agents.endpoints import PROVIDERS, Endpoint
from smithers_tui.engine.agents.models import Models
from smithers_tui.engine.agents.prices import price_of
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import ABSENT, decode, read_bytes
from smithers_tui.engine.jsontext import digest, dumps
from smithers_tui.engine.runner.protocol import Load
from smithers_tui.engine.suite.judge import choose_judge
from smithers_tui.engine.workflow import sources
from smithers_tui.engine.workflow.attempt import Step
from smithers_tui.engine.workflow.definition import Workflow
from smithers_tui.engine.workflow.info import TaskInfo, WorkflowInfo
from smithers_tui.engine.workflow.loader import load_workflow
from smithers_tui.engine.workflow.tasks import Task


class Loadout(NamedTuple):
    workflow: Workflow
    steps: list[Step]
    judge: AnyAgent | None
    info: WorkflowInfo


def load(request: Load, models: Models) -> Loadout:
    _enter_project(request)
    workflow, steps = load_workflow(Path(request.path), request.name, Path(request.root))
    secrets.learn_environment()
    agents = [step.agent for step in steps if isinstance(step, Task)]
    judge = choose_judge(models, workflow.judge, agents) if request.judged else None
    actual = [models.actual(agent) for agent in (*agents, *([judge] if judge else ()))]
    endpoints = list(dict.fromkeys(models.endpoint(agent) for agent in actual if isinstance(agent, Agent)))
    for endpoint in endpoints:
        _prepare(endpoint, inspect_only=request.inspect_only)
    info = WorkflowInfo(
        name=workflow.name,
        tasks=[_describe(step, models) for step in steps],
        judged=request.judged,
        judge=models.label(judge) if judge else None,
        unpriced=[endpoint.label for endpoint in endpoints if price_of(endpoint, models.settings.prices) is None],
        missing_keys={endpoint.label: name for endpoint in endpoints if (name := endpoint.missing_key)},
        code=dict(sources.code),
        prompts=dict(sources.prompts),
        setup=digest(
            dumps([models.endpoint(a).address if isinstance(a, Agent) else a.label for a in actual[: len(agents)]])
        ),
        needs_litellm=not all(endpoint.direct for endpoint in endpoints),
    )
    return Loadout(workflow, steps, judge, info)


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


def _prepare(endpoint: Endpoint, *, inspect_only: bool) -> None:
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


def _describe(step: Step, models: Models) -> TaskInfo:
    return _place(step, models)._replace(scorers=tuple(step.scorers), side_effect=step.side_effect)


def _place(step: Step, models: Models) -> TaskInfo:
    if not isinstance(step, Task):
        return TaskInfo(step.id, step.name, step.retries, step.path, step.line)
    prompt, model = step.prompt, models.label(step.agent)
    return TaskInfo(
        step.id, step.name, step.retries, prompt.path, prompt.line, model, prompt.template, prompt.in_own_file
    )

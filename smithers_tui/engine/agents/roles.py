"""Who acts as the judge or the optimizer."""

import subprocess
from collections.abc import Iterable

from smithers_tui.engine.agents.agent import Agent, AnyAgent, CliAgent
from smithers_tui.engine.agents.endpoints import Endpoint, role_endpoint
from smithers_tui.engine.agents.models import Models, PinnedAgent

_PROGRAMS = {"claude": "claude", "claude-code": "claude", "codex": "codex"}
_LOGIN_STATUS = {"claude": ("auth", "status"), "codex": ("login", "status")}
LOGIN_STATUS_SECONDS = 20


def own_model(models: Models, agents: Iterable[AnyAgent]) -> Endpoint | CliAgent | None:
    """Where a workflow's data already goes: the endpoint of its first `Agent`, else its first agent CLI."""
    actual = [models.actual(agent) for agent in agents]
    first = next((agent for agent in actual if isinstance(agent, Agent)), None)
    return models.endpoint(first) if first else next((agent for agent in actual if isinstance(agent, CliAgent)), None)


def role_agent(
    models: Models, role: str, provider: str | None, model: str | None, own: Endpoint | CliAgent | None
) -> AnyAgent | None:
    """The agent for `role`, "judge" or "optimizer", from its flags and the workflow's `own_model`.

    With no flag and no model of its own, it is the first provider that has a key, or CLI that is logged in.
    """
    if provider in _PROGRAMS and _logged_in(_PROGRAMS[provider]):
        return CliAgent(_PROGRAMS[provider], model=model and model.rpartition("/")[2])
    if isinstance(own, CliAgent):
        if not provider and "/" not in (model or ""):
            return CliAgent(own.program, model=model or own.model)
        own = None
    if endpoint := role_endpoint(role, provider, model, own):
        return PinnedAgent(endpoint)
    return next((CliAgent(program) for program in _LOGIN_STATUS if _logged_in(program)), None)


def _logged_in(program: str) -> bool:
    command = [program, *_LOGIN_STATUS[program]]
    try:
        status = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=LOGIN_STATUS_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return status.returncode == 0

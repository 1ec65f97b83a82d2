"""Asks the `claude` and `codex` programs. No flag here skips their permission checks.

Neither says in a typed way why it failed, so a failure is a harness fault unless it is plainly the model's.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from smithers_tui.engine.agents.agent import CliAgent
from smithers_tui.engine.agents.calls import Call, Message, ToolUse
from smithers_tui.engine.agents.gateway import PROVIDER_REMEDIES, Gateway, safe_detail
from smithers_tui.engine.agents.prices import spend_of, token_count
from smithers_tui.engine.errors import HarnessFault, ProviderFault, RunError
from smithers_tui.engine.jsontext import STRICT, dumps
from smithers_tui.engine.limits import VALUE_BYTES, megabytes
from smithers_tui.engine.tools.orders import Ending, Order
from smithers_tui.engine.tools.output import clip
from smithers_tui.engine.tools.processes import environment_without_keys, run_command
from smithers_tui.engine.tools.tool import MAX_JOURNALLED_BYTES

if TYPE_CHECKING:
    from smithers_tui.engine.workflow.attempt import Scope

# Warnings may come between the events, and claude's verbose setting puts them all in one array.
_EVENT = re.compile(r'^\[?\{".*', re.MULTILINE)


class _Answer(NamedTuple):
    """With no `text`, `error` says why, and `failure` is its code if the model and not the harness is to blame."""

    text: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    cut_off: bool = False
    tools: tuple[ToolUse, ...] = ()
    error: str = ""
    failure: str | None = None


def _read_claude(events: list[dict[str, Any]]) -> _Answer:
    result = [event for event in events if event.get("type") == "result"][-1]
    usage, stop = result.get("usage"), result.get("stop_reason")
    names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    tokens = sum(token_count(usage, name) for name in names), token_count(usage, "output_tokens")
    cost: Any = result.get("total_cost_usd")
    answer = _Answer(
        None, *tokens, cost if type(cost) in (int, float) and 0 <= cost < 1e9 else None, stop == "max_tokens"
    )
    said = str(result.get("result") or "; ".join(result.get("errors") or ()) or result.get("subtype"))
    if stop == "refusal" or result.get("subtype") == "error_max_turns":
        return answer._replace(error=said, failure="MODEL_REFUSED" if stop == "refusal" else "STEP_LIMIT")
    if result.get("is_error") or not isinstance(result.get("result"), str):
        return answer._replace(error=said)
    return answer._replace(text=result["result"])


def _read_codex(events: list[dict[str, Any]]) -> _Answer:
    # An "error" event may be only a notice of reconnecting, so the last word decides.
    last = [event for event in events if event.get("type") in ("turn.completed", "turn.failed", "error")][-1]
    if last["type"] != "turn.completed":
        return _Answer(error=str(last.get("error", last)["message"]))
    items = [event["item"] for event in events if event.get("type") == "item.completed"]
    texts = [item["text"] for item in items if item["type"] == "agent_message"]
    acts = ("command_execution", "file_change", "mcp_tool_call", "web_search")
    tools = tuple(_codex_tool(item) for item in items if item["type"] in acts)
    tokens = (token_count(last.get("usage"), name) for name in ("input_tokens", "output_tokens"))
    text = texts[-1] if texts and isinstance(texts[-1], str) else None
    return _Answer(text, next(tokens), next(tokens), tools=tools, error="it sent no message")


def _codex_tool(item: dict[str, Any]) -> ToolUse:
    arguments = {name: item[name] for name in ("command", "changes", "tool", "arguments", "query") if name in item}
    result = clip(str(item.get("aggregated_output") or ""), MAX_JOURNALLED_BYTES)
    return ToolUse(item["type"], dumps(arguments), result, item.get("status") == "failed")


class _Program(NamedTuple):
    """`own` are the prefixes of the variables that hold its own keys, which are the only ones that it gets."""

    flags: tuple[str, ...]
    tools_off: tuple[str, ...]
    own: tuple[str, ...]
    read: Callable[[list[dict[str, Any]]], _Answer]


_CODEX_FEATURES = ("shell_tool", "unified_exec", "view_image", "apps", "multi_agent")
_PROGRAMS = {
    "claude": _Program(
        ("--print", "--output-format", "json", "--no-session-persistence"),
        ("--tools", "", "--strict-mcp-config", "--safe-mode"),
        ("ANTHROPIC_", "CLAUDE_", "AWS_"),
        _read_claude,
    ),
    "codex": _Program(
        ("exec", "--json", "--ephemeral", "--skip-git-repo-check"),
        (
            *("--sandbox", "read-only", "--ignore-user-config", "--config", 'web_search="disabled"'),
            *(word for feature in _CODEX_FEATURES for word in ("--config", f"features.{feature}=false")),
        ),
        ("OPENAI_", "CODEX_", "AZURE_OPENAI_"),
        _read_codex,
    ),
}


async def ask_cli(
    agent: CliAgent, messages: list[Message], gateway: Gateway, scope: Scope | None, purpose: str
) -> Call:
    """For a task, the program works in the tools' root. For anything else it has no tools, and an empty folder."""
    await gateway.permit(purpose)
    for_task = scope is not None and purpose == "workflow"
    if scope and for_task:
        from smithers_tui.engine.tools.workspace import open_workspace

        workspace = await open_workspace(writing=True)
        scope.waiting_on = agent.label
        ending = await _run(agent, agent.args, messages, str(workspace.root))
        scope.waiting_on = None
    else:
        with tempfile.TemporaryDirectory(prefix="smithers-empty-") as folder:
            ending = await _run(agent, _PROGRAMS[agent.program].tools_off, messages, folder)
    answer, price = _answer(agent, ending), gateway.prices.get(agent.label)
    usage = spend_of(answer.input_tokens, answer.output_tokens, price, None if price else answer.cost_usd)
    gateway.meter.charge(purpose, usage)
    if answer.tools and not for_task:
        answer = _Answer(error="it used a tool, although its tools were turned off")
    if answer.text is not None:
        return Call(agent.label, answer.text, answer.cut_off, usage, tools=answer.tools)
    message = f"{agent.label}: {safe_detail(answer.error)}"
    if answer.failure:
        raise RunError(answer.failure, message)
    raise ProviderFault(message, code="CLI_FAILED", remedy=f"Check that `{agent.program}` is current and logged in.")


async def _run(agent: CliAgent, extra: tuple[str, ...], messages: list[Message], folder: str) -> Ending:
    program = _PROGRAMS[agent.program]
    command = [agent.program, *program.flags, *(("--model", agent.model) if agent.model else ()), *extra]
    own = {name: value for name, value in os.environ.items() if name.startswith(program.own)}
    prompt = "\n\n".join(
        f"You replied:\n{message['content']}" if message["role"] == "assistant" else message["content"]
        for message in messages
    )
    environment = environment_without_keys() | own | {"PWD": folder}
    order = Order(command, folder, environment, agent.timeout, VALUE_BYTES, prompt, separate_errors=True)
    try:
        ending = await run_command(order)
    except HarnessFault as fault:
        raise ProviderFault(str(fault), code=fault.code, remedy=fault.remedy) from None
    if ending.problem == "timeout":
        message = f"{agent.label}: no reply within {agent.timeout:g} s"
        raise ProviderFault(message, code="PROVIDER_TIMEOUT", remedy=PROVIDER_REMEDIES["PROVIDER_TIMEOUT"])
    return ending


def _answer(agent: CliAgent, ending: Ending) -> _Answer:
    if ending.size > VALUE_BYTES:
        return _Answer(error=f"its output is over {megabytes(VALUE_BYTES)}")
    said = f"exit code {ending.code}: {ending.errors.strip() or ending.output}"
    try:
        # An event that cannot be read may be the last message, so it spoils the whole answer.
        values = [STRICT.decode(line) for line in _EVENT.findall(ending.output)]
        events = [event for value in values for event in (value if isinstance(value, list) else [value])]
        answer = _PROGRAMS[agent.program].read(events)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return _Answer(error=said)
    return answer._replace(text=None, error=said) if ending.code and answer.text is not None else answer

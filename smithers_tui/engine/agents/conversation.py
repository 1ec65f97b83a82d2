"""An agent task's exchange with its model: the prompt, tool calls, and corrections until the reply fits the schema."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from smithers_tui.engine.agents.agent import Agent, AnyAgent
from smithers_tui.engine.agents.calls import Call, Message, ToolUse
from smithers_tui.engine.agents.replies import find_json, without_reasoning
from smithers_tui.engine.errors import ProviderFault, RunError
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.workflow.faults import fault_of
from smithers_tui.engine.workflow.values import problems

if TYPE_CHECKING:
    from smithers_tui.engine.workflow.attempt import Scope

MAX_CORRECTIONS = 3
_NOT_SET_UP = (
    *("KEY_MISSING", "KEY_REJECTED", "MODEL_MISSING", "MODEL_NOT_FOUND"),
    *("ENDPOINT_REFUSED", "PROVIDER_SETUP", "PROGRAM_MISSING"),
)


class Output:
    """The type that a reply must have, and how to ask for it."""

    def __init__(self, kind: Any) -> None:
        self.adapter: TypeAdapter[Any] = TypeAdapter(kind)
        self.schema = self.adapter.json_schema()
        self.instructions = f"Reply with JSON only, fitting this JSON Schema:\n{dumps(self.schema)}"
        name = re.sub(r"[^\w-]", "_", self.schema.get("title", "output"), flags=re.ASCII)[:64]
        response_format = {"type": "json_schema", "json_schema": {"name": name, "schema": self.schema}}
        self.hints = {"response_format": response_format} if self.schema.get("type") == "object" else {}

    def read(self, call: Call) -> Any:
        """The last JSON value in the reply that fits. Raises `ValueError` with what to tell the model."""
        found = find_json(call.reply)
        # Whatever JSON lies in the prose of a reply that was cut off may be only a draft.
        if (found and found[-1].broken) or (call.cut_off and not (found and found[0].alone)):
            raise ValueError("the JSON is cut off" if call.cut_off else "the JSON is malformed")
        texts = [dumps(candidate.value) for candidate in reversed(found) if not candidate.broken]
        if self.schema.get("type") == "string":
            texts.append(dumps(without_reasoning(call.reply)))
        missed = []
        for text in texts:
            try:
                return self.adapter.validate_json(text)
            except ValidationError as error:
                missed.append(problems(error))
        raise ValueError(missed[0] if missed else "it holds no JSON")


async def converse(agent: AnyAgent, prompt: str, output: Output | None, scope: Scope) -> Any:
    """The answer of the agent or, if it fails, of its fallback."""
    agent, first = scope.run.models.actual(agent), len(scope.calls)
    try:
        return await _with_corrections(agent, prompt, output, scope)
    except (ProviderFault, RunError) as error:
        if agent.fallback is None or error.code == "BUDGET_SPENT" or _had_side_effect(agent, scope.calls[first:]):
            raise
        failed, scope.waiting_on = error, None
    if failed.code in _NOT_SET_UP:
        # A real run goes on; an eval must not pass for a model that it could never have tested.
        scope.run.note(fault_of(failed, scope.id))
    label = "no model" if failed.code == "MODEL_MISSING" else scope.run.models.label(agent)
    scope.calls.append(Call(label, "", error=f"{failed.code}: {failed}"))
    try:
        return await converse(agent.fallback, prompt, output, scope)
    except Exception as error:
        if fault_of(error):
            raise
        # If the first failure was a harness fault, the task might have worked without it.
        raise error from failed


def _had_side_effect(agent: AnyAgent, calls: list[Call]) -> bool:
    """A fallback starts again, and would repeat it."""
    tools = agent.tools if isinstance(agent, Agent) else {}
    return any(tools[use.name].side_effect for call in calls for use in call.tools if use.name in tools)


async def _with_corrections(agent: AnyAgent, prompt: str, output: Output | None, scope: Scope) -> Any:
    messages: list[Message] = [{"role": "user", "content": prompt}]
    for _ in range(1 + MAX_CORRECTIONS):
        call = await _after_tools(agent, messages, output, scope)
        if output is None:
            return call.reply
        try:
            return output.read(call)
        except ValueError as error:
            problem = str(error)
        messages += [
            {"role": "assistant", "content": call.reply or "(empty)"},
            {"role": "user", "content": f"That reply cannot be used: {problem}. Answer again, with JSON only."},
        ]
    raise RunError("OUTPUT_INVALID", f"the reply missed the schema after {MAX_CORRECTIONS} corrections: {problem}")


async def _after_tools(agent: AnyAgent, messages: list[Message], output: Output | None, scope: Scope) -> Call:
    """The first reply that asks for no tool. Tools always run, even for a reused reply: later tasks need their work."""
    while True:
        call = await scope.run.models.ask(agent, messages, output=output, scope=scope)
        scope.calls.append(call)
        if call.tool_request is None or not isinstance(agent, Agent):
            return call
        if sum("tool_calls" in message for message in messages) >= agent.max_steps:
            raise RunError("STEP_LIMIT", f"the agent still wanted tools after {agent.max_steps} steps (max_steps)")
        messages.append(call.tool_request)
        place = len(scope.calls) - 1
        for wanted in call.tool_request["tool_calls"]:
            name, arguments = wanted["function"]["name"], wanted["function"]["arguments"]
            use = ToolUse(name, arguments, f"Error: there is no tool {name}. Tools: {', '.join(agent.tools)}", True)
            if name in agent.tools:
                # Journalled first, so that the record shows which tool a fault or a timeout ended in.
                scope.calls[place] = call._replace(tools=(*call.tools, use._replace(result="stopped")))
                use = await agent.tools[name].answer(arguments, scope)
            scope.calls[place] = call = call._replace(tools=(*call.tools, use))
            messages.append({"role": "tool", "tool_call_id": wanted["id"], "content": use.result or "(no output)"})

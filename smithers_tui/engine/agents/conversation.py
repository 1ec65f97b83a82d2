"""An agent task's exchange with its model: the prompt, then corrections until the reply fits the schema."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from smithers_tui.engine.agents.agent import AnyAgent
from smithers_tui.engine.agents.calls import Call, Message
from smithers_tui.engine.agents.replies import find_json, without_reasoning
from smithers_tui.engine.errors import RunError
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.workflow.values import problems

if TYPE_CHECKING:
    from smithers_tui.engine.workflow.attempt import Scope

MAX_CORRECTIONS = 3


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
        if found and found[-1].broken:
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
    messages: list[Message] = [{"role": "user", "content": prompt}]
    for _ in range(1 + MAX_CORRECTIONS):
        call = await scope.run.models.ask(agent, messages, output=output, scope=scope)
        scope.calls.append(call)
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

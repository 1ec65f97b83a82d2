"""Reads a reply in the OpenAI chat format. Neither servers nor litellm can be trusted to have checked it."""

from typing import Any, NamedTuple

from smithers_tui.engine.agents.calls import Message
from smithers_tui.engine.agents.sending import SendError
from smithers_tui.engine.jsontext import dumps

_BROKEN_OFF = {
    "error",
    "abort",
    "network_error",
    "insufficient_system_resource",
    "malformed_function_call",
    "malformed_response",
}
# Providers refuse the next request unless a tool call comes back with the thinking that led to it.
_THINKING = ("reasoning_content", "thinking_blocks", "reasoning_items")


class Reply(NamedTuple):
    """`request` is the assistant's message to send back, if it asks for tools."""

    text: str
    cut_off: bool = False
    request: Message | None = None


def read_reply(payload: Any, *, after_tools: bool) -> Reply:
    try:
        choice = payload["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        # litellm reports any reason that it does not know as "stop".
        native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason", finish)
        content = message.get("content")
        refusal = message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        tool_calls = [_tool_call(call, index) for index, call in enumerate(message.get("tool_calls") or ())]
    except (LookupError, TypeError, AttributeError):
        raise SendError("BAD_REPLY", f"HTTP 200, but not a chat reply: {payload}") from None
    if refusal or finish in ("content_filter", "refusal"):
        raise SendError("MODEL_REFUSED", f"the model refused: {refusal or content or 'no reason given'}")
    if str(native).lower() in _BROKEN_OFF:
        raise SendError("BAD_REPLY", f"HTTP 200, but the reply was broken off: {native}")
    if finish == "length" and (tool_calls or not content):
        raise SendError("REPLY_CUT_OFF", "the model used up its tokens before answering; raise max_tokens")
    if content is None and (tool_calls or after_tools):
        content = ""
    if not isinstance(content, str):
        raise SendError(
            "BAD_REPLY", f"HTTP 200, but the reply's content is {'null' if content is None else 'not text'}"
        )
    if not tool_calls:
        return Reply(content, finish == "length")
    thinking = {name: message[name] for name in _THINKING if message.get(name)}
    return Reply(
        content, request={"role": "assistant", "content": content or None, "tool_calls": tool_calls} | thinking
    )


def _tool_call(call: dict[str, Any], index: int) -> dict[str, Any]:
    """Local servers leave out ids, and send arguments as objects."""
    name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
    try:
        function = {"name": str(name), "arguments": arguments if isinstance(arguments, str) else dumps(arguments)}
    except ValueError:
        function = {"name": str(name), "arguments": repr(arguments)}
    signed = {field: call[field] for field in ("extra_content", "provider_specific_fields") if call.get(field)}
    return {"id": str(call.get("id") or f"call_{index}"), "type": "function", "function": function, **signed}

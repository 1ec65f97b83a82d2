"""Reads a reply in the OpenAI chat format. Neither servers nor litellm can be trusted to have checked it."""

import re
from typing import Any, NamedTuple

from smithers_tui.engine.agents.calls import Message
from smithers_tui.engine.agents.sending import SendError, at
from smithers_tui.engine.jsontext import dumps

# Finish reasons, in lower case. litellm reports most of the unusual ones as "stop", and keeps the real one aside.
_BROKEN_OFF = {"error", "abort", "network_error", "insufficient_system_resource", "missing_thought_signature"}
_BROKEN_OFF |= {"malformed_response", "malformed_model_output"}
_BAD_TOOL_CALL = {"malformed_function_call", "malformed_tool_use", "unexpected_tool_call", "too_many_tool_calls"}
_FILTERED = {"content_filter", "content_filtered", "refusal", "sensitive"}
_OUT_OF_TOKENS = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_NATIVE_ENDINGS = (
    *(("stopReason",), ("candidates", 0, "finishReason")),
    *(("finish_reason",), ("choices", 0, "native_finish_reason")),
)
_THOUGHT_OPENS = re.compile(r"\s*<(think|thinking)>")
# Providers refuse the next request unless a tool call comes back with the thinking that led to it.
_THINKING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "reasoning_items")


class Reply(NamedTuple):
    """`request` is the assistant's message to send back, if it asks for tools."""

    text: str
    cut_off: bool = False
    request: Message | None = None


def read_reply(payload: Any, *, after_tools: bool) -> Reply:
    try:
        choice = payload["choices"][0]
        message, aside = choice["message"], choice.get("provider_specific_fields") or {}
        given = (choice.get("finish_reason"), choice.get("native_finish_reason"), aside.get("native_finish_reason"))
        reasons = {str(reason).lower() for reason in given}
        content = message.get("content")
        refusal = message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        tool_calls = [_tool_call(call, index) for index, call in enumerate(message.get("tool_calls") or ())]
    except (LookupError, TypeError, AttributeError):
        raise SendError("BAD_REPLY", f"HTTP 200, but not a chat reply: {payload}") from None
    cut_off = bool(reasons & _OUT_OF_TOKENS)
    if isinstance(content, str):
        # litellm takes the thinking out itself, and leaves the blank lines that followed it.
        content = content.lstrip("\n") if message.get("reasoning_content") else _after_thought(content, cut_off)
    check_ending(reasons | ({"refusal"} if refusal else set()), refusal or content)
    if cut_off and (tool_calls or not content):
        raise SendError("REPLY_CUT_OFF", "the model used up its tokens before answering; raise max_tokens")
    if content is None and (tool_calls or after_tools):
        content = ""
    if not isinstance(content, str):
        raise SendError(
            "BAD_REPLY", f"HTTP 200, but the reply's content is {'null' if content is None else 'not text'}"
        )
    if not tool_calls:
        return Reply(content, cut_off)
    thinking = {name: message[name] for name in _THINKING if message.get(name)}
    return Reply(
        content, request={"role": "assistant", "content": content or None, "tool_calls": tool_calls} | thinking
    )


def check_ending(reasons: set[str], said: Any = None) -> None:
    """Raises if any of a reply's finish reasons makes it no answer."""
    if reasons & _FILTERED:
        raise SendError("MODEL_REFUSED", f"the model refused: {said or 'no reason given'}")
    if reason := reasons & _BAD_TOOL_CALL:
        raise SendError("TOOL_CALL_INVALID", f"the model wrote a tool call that cannot be used: {min(reason)}")
    if reason := reasons & _BROKEN_OFF:
        raise SendError("BAD_REPLY", f"HTTP 200, but the reply was broken off: {min(reason)}")


def native_ending(document: Any) -> str:
    """Why a reply of Ollama, OpenAI's Responses, Bedrock, Gemini, Cohere or OpenRouter ended, which litellm loses."""
    if at(document, "done") is False:
        return "abort"
    output = at(document, "output")
    if isinstance(output, list) and any(at(item, "content", 0, "type") == "refusal" for item in output):
        return "refusal"
    given = (at(document, *path) for path in _NATIVE_ENDINGS)
    return str(next(filter(None, given), "")).lower()


def _after_thought(content: str, cut_off: bool) -> str:
    """Local servers leave a reasoning model's thinking in its text, where an assertion would take it for the answer."""
    if not (opening := _THOUGHT_OPENS.match(content)):
        return content
    _, closed, answer = content.partition(f"</{opening[1]}>")
    return answer.lstrip("\n") if closed or cut_off else content


def _tool_call(call: dict[str, Any], index: int) -> dict[str, Any]:
    """Local servers leave out ids, and send arguments as objects."""
    name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
    try:
        function = {"name": str(name), "arguments": arguments if isinstance(arguments, str) else dumps(arguments)}
    except ValueError:
        function = {"name": str(name), "arguments": repr(arguments)}
    signed = {field: call[field] for field in ("extra_content", "provider_specific_fields") if call.get(field)}
    return {"id": str(call.get("id") or f"call_{index}"), "type": "function", "function": function, **signed}

"""Replies and errors as each provider writes them, for the scripted server in provider.py."""

import json
from dataclasses import dataclass

from provider import Response, chat


@dataclass
class OpenAI:
    """`base` is the variable that redirects litellm; with none, this is the direct send."""

    model: str
    key: str
    base: str | None
    suffix: str = "/v1"
    path: str = "/v1/chat/completions"
    header: str = "authorization"
    quota_type: str = "insufficient_quota"

    def text(self, text, cut_off=False):
        return chat(text, "length" if cut_off else "stop")

    def refusal(self):
        return chat(None, refusal="I cannot help with that.")

    def tool_call(self, name, arguments):
        call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        return chat(None, "tool_calls", tool_calls=[call], reasoning_content="SIGNED")

    def error(self, status, message, **headers):
        return Response({"error": {"message": message, "type": "invalid_request_error"}}, status, headers)

    def bad_key(self, message):
        return self.error(401, message)

    def no_credit(self):
        return Response({"error": {"message": "Check your plan.", "type": self.quota_type}}, 429)

    def prompt(self, request):
        return request.prompt

    def schema(self, request):
        return request.body.get("response_format")


class Anthropic(OpenAI):
    def _message(self, content, stop):
        usage = {"input_tokens": 10, "output_tokens": 5}
        body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-fable-5", "usage": usage}
        return Response({**body, "content": content, "stop_reason": stop, "stop_sequence": None})

    def text(self, text, cut_off=False):
        content = [] if text is None else [{"type": "text", "text": text}]
        return self._message(content, "max_tokens" if cut_off else "end_turn")

    def refusal(self):
        return self._message([], "refusal")

    def tool_call(self, name, arguments):
        thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "SIGNED"}
        return self._message(
            [thinking, {"type": "tool_use", "id": "toolu_1", "name": name, "input": arguments}], "tool_use"
        )

    def error(self, status, message, **headers):
        kinds = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}
        error = {"type": kinds.get(status, "rate_limit_error" if status == 429 else "api_error"), "message": message}
        return Response({"type": "error", "error": error}, status, headers)

    def no_credit(self):
        return self.error(400, "Your credit balance is too low.")

    def prompt(self, request):
        return request.body["messages"][-1]["content"][0]["text"]

    def schema(self, request):
        return next(filter(None, map(request.body.get, ("output_format", "output_config", "tools"))), None)


class Gemini(OpenAI):
    def candidate(self, parts, finish):
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        content = {"content": {"role": "model", "parts": parts}} if parts else {}
        return Response({"candidates": [{**content, "finishReason": finish, "index": 0}], "usageMetadata": usage})

    def text(self, text, cut_off=False):
        return self.candidate([] if text is None else [{"text": text}], "MAX_TOKENS" if cut_off else "STOP")

    def refusal(self):
        return Response({"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 10}})

    def tool_call(self, name, arguments):
        part = {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "SIGNED"}
        return self.candidate([part], "STOP")

    def error(self, status, message, name=None, details=(), **headers):
        names = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
        error = {"code": status, "message": message, "status": name or names.get(status, "UNAVAILABLE")}
        return Response({"error": {**error, "details": list(details)}}, status, headers)

    def bad_key(self, message):
        detail = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
        return self.error(400, message, details=[detail])

    def no_credit(self):
        return self.error(400, "Enable billing.", "FAILED_PRECONDITION")

    def prompt(self, request):
        return request.body["contents"][-1]["parts"][0]["text"]

    def schema(self, request):
        settings = request.body.get("generationConfig", {})
        return next((value for name, value in settings.items() if "schema" in name.lower()), None)


FORMATS = {
    "direct": OpenAI("openai/test", "SMITHERS_API_KEY", None),
    "openai": OpenAI("openai/gpt-5.6-luna", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": Anthropic(
        "anthropic/claude-fable-5", "ANTHROPIC_API_KEY", "ANTHROPIC_API_BASE", "", "/v1/messages", "x-api-key"
    ),
    "gemini": Gemini(
        "gemini/gemini-3.5-flash",
        "GEMINI_API_KEY",
        "GEMINI_API_BASE",
        "/v1beta",
        "/v1beta/models/gemini-3.5-flash:generateContent",
        "x-goog-api-key",
    ),
    "cerebras": OpenAI("cerebras/gpt-oss-120b", "CEREBRAS_API_KEY", "CEREBRAS_API_BASE"),
    "moonshot": OpenAI(
        "moonshot/kimi-k2.7-code", "MOONSHOT_API_KEY", "MOONSHOT_API_BASE", quota_type="exceeded_current_quota_error"
    ),
}


def key_of(variable):
    return f"sk-{variable.lower()}-0123456789"


def redirect_all(monkeypatch, server):
    """Gives every provider a key, and points it at the server."""
    for wire in FORMATS.values():
        monkeypatch.setenv(wire.key, key_of(wire.key))
        if wire.base:
            monkeypatch.setenv(wire.base, server.origin + wire.suffix)

"""A scripted model server on loopback."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def model(self):
        return self.body.get("model")

    @property
    def prompt(self):
        """The last message of an OpenAI-format request."""
        return self.body["messages"][-1]["content"]

    @property
    def text(self):
        return "\n".join(str(message["content"]) for message in self.body["messages"])


@dataclass
class Response:
    """Any HTTP reply. A body that is neither text nor bytes is sent as JSON; a status of 0 drops the connection."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


def chat(content, finish="stop", **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return Response(
        {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    )


class Provider(ThreadingHTTPServer):
    """`answer(request)` returns a `Response`, or the text or JSON value of a chat reply. By default it echoes."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests = []
        self.answer = lambda request: request.prompt
        self.closing = threading.Event()
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *answers):
        """Give these answers in turn, and the last one for ever."""
        left = list(answers)
        self.answer = lambda request: left.pop(0) if len(left) > 1 else left[0]

    def hang(self, request=None):
        """An answer that never comes."""
        self.closing.wait()
        return Response(status=0)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that are killed on purpose leave broken connections behind."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        response = self.server.answer(request)
        if not isinstance(response, Response):
            response = chat(response if isinstance(response, str) else json.dumps(response))
        if response.status == 0:
            self.close_connection = True
            return
        data = response.body if isinstance(response.body, str | bytes) else json.dumps(response.body)
        data = data.encode() if isinstance(data, str) else data
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in {
                "content-type": "application/json",
                "content-length": len(data),
                **response.headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass

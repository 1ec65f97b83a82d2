"""A fast model provider on loopback, in a process of its own, that speaks the OpenAI chat format.

    with serving(latency=0.2, max_concurrent=20) as provider:
        ...  # point a tool at provider.url
        assert provider.counts().answered == expected

It answers with the last word of the last message, so a chain of calls can be checked from end to end.
"""

import argparse
import asyncio
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from aiohttp import web

HOST = "127.0.0.1"


class Counts(NamedTuple):
    """`refused` got a 429. `peak` is the most that were admitted at once."""

    answered: int
    refused: int
    peak: int


class Provider(NamedTuple):
    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/v1"

    def counts(self) -> Counts:
        """Since the last time that this was asked."""
        connection = HTTPConnection(HOST, self.port)
        try:
            connection.request("POST", "/counts")
            return Counts(*json.load(connection.getresponse()))
        finally:
            connection.close()


@contextmanager
def serving(
    latency: float = 0, *, max_concurrent: int = 0, per_second: float = 0, burst: int = 0, retry_after: float = 1
) -> Iterator[Provider]:
    """Times are seconds, and a limit of 0 is none. `per_second` fills a bucket of `burst`, by default a second's."""
    settings = {
        "latency": latency,
        "max-concurrent": max_concurrent,
        "per-second": per_second,
        "burst": burst,
        "retry-after": retry_after,
    }
    command = [sys.executable, "-P", __file__, *(f"--{name}={value}" for name, value in settings.items())]
    # Leaving the block closes the provider's stdin, which ends it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Provider(int(process.stdout.readline()))


class _Server:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings = settings
        self.answered = self.refused = self.peak = self.active = 0
        self.tokens = self.capacity = settings.burst or max(1, settings.per_second)
        self.filled_at = time.monotonic()

    def admits(self) -> bool:
        if 0 < self.settings.max_concurrent <= self.active:
            return False
        if self.settings.per_second:
            now = time.monotonic()
            self.tokens = min(self.capacity, self.tokens + (now - self.filled_at) * self.settings.per_second)
            self.filled_at = now
            if self.tokens < 1:
                return False
            self.tokens -= 1
        return True

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/counts":
            counts = Counts(self.answered, self.refused, self.peak)
            self.answered = self.refused = self.peak = 0
            return web.json_response(counts)
        if not request.path.endswith("/chat/completions"):
            return web.json_response({"error": {"message": "Only chat completions are served."}}, status=404)
        body = json.loads(await request.read())
        if not self.admits():
            self.refused += 1
            wait = self.settings.retry_after
            headers = {"Retry-After": str(math.ceil(wait)), "Retry-After-Ms": str(round(wait * 1000))}
            error = {"message": "Rate limit reached.", "type": "requests", "code": "rate_limit_exceeded"}
            return web.json_response({"error": error}, status=429, headers=headers)
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            if self.settings.latency:
                await asyncio.sleep(self.settings.latency)
        finally:
            self.active -= 1
        self.answered += 1
        return web.json_response(_completion(body))


def _completion(body: dict) -> dict:
    content = body["messages"][-1]["content"]
    words = (content if isinstance(content, str) else content[-1]["text"]).split() or [""]
    return {
        "id": "chatcmpl-0",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": body["model"],
        "choices": [{"index": 0, "message": {"role": "assistant", "content": words[-1]}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": len(words), "completion_tokens": 1, "total_tokens": len(words) + 1},
    }


async def _serve(settings: argparse.Namespace) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(web.Server(_Server(settings).handle, access_log=None), HOST, 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Prints its port, then serves until its stdin is closed.")
    for flag in ("--latency", "--max-concurrent", "--per-second", "--burst"):
        parser.add_argument(flag, type=float, default=0)
    parser.add_argument("--retry-after", type=float, default=1)
    asyncio.run(_serve(parser.parse_args()))

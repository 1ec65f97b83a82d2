"""A provider that misbehaves on 30% of calls, and a suite in which every verdict is known beforehand."""

import json
import random
import threading

from provider import Response, chat

FLOW = """
import os
from pydantic import BaseModel
from smithers_tui import Agent, Task, workflow

class Echo(BaseModel):
    word: str

agent = Agent(timeout=float(os.environ.get("CHAOS_TIMEOUT", 1)))
first = Task("first", agent=agent, prompt="{{ word }}", output=Echo)
second = Task("second", agent=agent, prompt="say {{ word }}")

@workflow
async def flow(word: str):
    await second(word=(await first(word=word)).word)
"""
TROUBLES = [
    Response(status=0),
    Response(status=429, headers={"retry-after": "0"}),
    Response("upstream error", status=500),
    Response("<html>Bad gateway</html>"),
    Response('{"choices": [{"message": {"content": "tru'),
    Response({}),
    chat(None),
    chat("", None),
    chat("say w", "error"),
    Response({"error": {"code": 502, "message": "The model went away."}}),
    "stall",
]
KINDS = {
    "right": ("pass", lambda word: {"outputContains": {"second": {"text": f"say {word}"}}}),
    "wrong": ("fail", lambda word: {"outputContains": {"second": {"text": "other"}}}),
    "hopes-to-fail": ("fail", lambda word: {"status": "failed"}),
}


def misbehave(provider, seed, timeout=1):
    rng, lock = random.Random(seed), threading.Lock()

    def answer(request):
        with lock:
            trouble = rng.choice(TROUBLES) if rng.random() < 0.3 else None
        if trouble == "stall":
            provider.closing.wait(1.5 * timeout)
            return Response(status=0)
        return trouble or (request.prompt if request.prompt.startswith("say") else {"word": request.prompt})

    provider.answer = answer


def cases(count):
    made = ((number, list(KINDS)[number % 3]) for number in range(count))
    rows = ({"id": f"{kind}_{n}", "input": {"word": f"w{n}"}, "expected": KINDS[kind][1](f"w{n}")} for n, kind in made)
    return "".join(json.dumps(row) + "\n" for row in rows)


def wrong_verdicts(report):
    """A verdict is wrong if it is not the true one, or if a fault is what made its run fail."""
    decided = [result for result in report["results"] if not result["inconclusive"]]
    truth = {result["caseId"]: KINDS[result["caseId"].partition("_")[0]][0] == "pass" for result in decided}
    return [r["caseId"] for r in decided if r["passed"] != truth[r["caseId"]] or r["status"] != "finished"]

"""BANKING77 as suites, and a simulated provider whose answers depend on the prompt.

It lets optimizers be compared over many seeds in minutes, and says nothing about how good a real model is.

- "task" reads lines like `- intent: some words`, and answers with the intent that shares most words with the message.
- "reflect" takes the first fenced template of a request. For up to five quoted messages that the template gets
  wrong, it adds their two most telling words to the right line. Three times in ten it also ruins one line.
- "coin" ignores its prompt and answers with one of two intents at random.

The messages are not part of this project: `data` is a folder with BANKING77's train.csv and test.csv (Casanueva et
al., 2020, arXiv:2003.04807; collected and labelled by PolyAI, CC BY 4.0).
"""

import csv
import hashlib
import json
import random
import re
import threading
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RULE = re.compile(r"^- (\w+):(.*)$", re.MULTILINE)
FENCED = re.compile(r"^```[^\n]*\n(.*?)\n```", re.DOTALL | re.MULTILINE)
RUINED = ["the", "can", "what", "card"]


@lru_cache(maxsize=50_000)
def vocabulary(text):
    return frozenset(re.findall(r"[a-z]{3,}", text.lower()))


def dice(text):
    return random.Random(hashlib.sha256(text.encode()).digest())


@lru_cache(maxsize=50_000)
def tie_order(message, intents):
    return dice(message).sample(intents, len(intents))


def answer(prompt, message):
    cues = {intent: vocabulary(f"{intent} {rest}") for intent, rest in RULE.findall(prompt)}
    ranked = tie_order(message, tuple(sorted(cues)))
    return max(ranked, key=lambda intent: len(cues[intent] & vocabulary(message)), default="unknown")


@dataclass
class Problem:
    """Each task has its own `intents`. A case holds one (message, intent) for each task."""

    intents: dict[str, list[str]]
    train: list[dict[str, tuple[str, str]]]
    test: list[dict[str, tuple[str, str]]]

    @property
    def prompts(self):
        head, tail = "Pick the intent of the customer's message.", "<message>{{ message }}</message>\n"
        rules = {task: "\n".join(f"- {intent}:" for intent in intents) for task, intents in self.intents.items()}
        return {task: f"{head}\n\n{lines}\n\n{tail}" for task, lines in rules.items()}

    def accuracy(self, patches):
        """The share of test cases with every task right."""
        prompts = self.prompts | patches
        right = [all(answer(prompts[task], m) == intent for task, (m, intent) in case.items()) for case in self.test]
        return sum(right) / len(right)

    def write(self, folder, prompts=None, settings=""):
        """A project with flow.py, train.jsonl and test.jsonl."""
        source = ["from pathlib import Path", "from typing import Literal", "from pydantic import BaseModel"]
        source += ["from smithers_tui import Agent, Task, workflow"]
        for task, prompt in (prompts or self.prompts).items():
            (folder / f"{task}.md").write_text(prompt)
            source += [f"class {task.title()}(BaseModel): intent: Literal{self.intents[task]}"]
            source += [
                f'{task}_ = Task("{task}", agent=Agent({settings}), output={task.title()}, prompt=Path("{task}.md"))'
            ]
        source += ["@workflow", f"async def flow({', '.join(f'{task}: str' for task in self.intents)}):"]
        source += [f"    await {task}_(message={task})" for task in self.intents]
        (folder / "flow.py").write_text("\n".join(source) + "\n")
        (folder / "smithers.toml").write_text("")
        for name, cases in (("train", self.train), ("test", self.test)):
            lines = (json.dumps(_case(f"{name}-{number}", case)) for number, case in enumerate(cases, 1))
            (folder / f"{name}.jsonl").write_text("\n".join(lines))


def _case(name, case):
    expected = {task: [{"intent": intent}] for task, (_, intent) in case.items()}
    inputs = {task: message for task, (message, _) in case.items()}
    return {"id": name, "input": inputs, "expected": {"outputContains": expected}}


class Banking:
    def __init__(self, data):
        self.train, self.test = (self._read(Path(data, f"{name}.csv")) for name in ("train", "test"))
        self._uses = Counter((word, intent) for text, intent in self.train.items() for word in vocabulary(text))

    @staticmethod
    def _read(path):
        """Leaves out very short messages, and those that would read differently inside JSON."""
        with path.open(encoding="utf-8", newline="") as file:
            pairs = [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]
        return {m: i for m, i in pairs if len(m) > 20 and json.dumps(m)[1:-1] == m and re.fullmatch(r"\w+", i)}

    def problem(self, seed, tasks=("classify",), intents=10, cases=200):
        rng = random.Random(seed)
        drawn = rng.sample(sorted(set(self.train.values())), intents * len(tasks))
        own = {task: sorted(drawn[index :: len(tasks)]) for index, task in enumerate(tasks)}
        train = [rng.sample([pair for pair in self.train.items() if pair[1] in own[task]], cases) for task in tasks]
        test = [[pair for pair in self.test.items() if pair[1] in own[task]] for task in tasks]
        for column in test:
            rng.shuffle(column)
        rows = ([dict(zip(tasks, row, strict=True)) for row in zip(*split, strict=False)] for split in (train, test))
        return Problem(own, *rows)

    def reflect(self, request):
        template = next((block for block in FENCED.findall(request) if "{{" in block), None)
        if template is None:
            return "There is no template here."
        cues = {intent: rest.split() for intent, rest in RULE.findall(template)}
        quoted = sorted(
            (m for m, i in self.train.items() if i in cues and m in request), key=lambda m: (request.find(m), m)
        )
        for message in [m for m in quoted if answer(template, m) != self.train[m]][:5]:
            intent = self.train[message]
            unused = sorted(vocabulary(message) - vocabulary(intent) - set(cues[intent]))
            worth = {w: self._uses[w, intent] / (3 + sum(self._uses[w, other] for other in cues)) for w in unused}
            cues[intent] += sorted(unused, key=worth.get, reverse=True)[:2]
        rng = dice(request)
        if cues and rng.random() < 0.3:
            cues[rng.choice(sorted(cues))] = RUINED
        return "```\n" + RULE.sub(lambda rule: " ".join([f"- {rule[1]}:", *cues[rule[1]]]), template) + "\n```"


class Server(ThreadingHTTPServer):
    """The three models in the OpenAI chat format, on loopback. `calls` counts requests by model."""

    def __init__(self, banking):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.banking, self.calls, self.coin = banking, Counter(), random.Random(0)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply(self, model, text):
        self.calls[model] += 1
        if model == "reflect":
            return self.banking.reflect(text)
        if model == "coin":
            return json.dumps({"intent": self.coin.choice([intent for intent, _ in RULE.findall(text)])})
        return json.dumps({"intent": answer(text, ["", *re.findall(r"<message>(.*?)</message>", text, re.DOTALL)][-1])})

    def handle_error(self, request, client_address):
        """A runner that ends drops its connections."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        content = self.server.reply(asked["model"], "\n".join(message["content"] for message in asked["messages"]))
        body = json.dumps({"choices": [{"finish_reason": "stop", "message": {"content": content}}]}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

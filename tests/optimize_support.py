"""A small world to optimize: a model that knows a topic once its prompt says so, and a coach that adds the line."""

import json
import re

PROMPT = "Name the topic.\n\nTicket: {{ ticket }}\n"
FLOW = """
class Topic(BaseModel):
    topic: str

classify = Task("classify", agent=Agent(), output=Topic, prompt=Path("classify.md"))

@workflow
async def flow(ticket: str):
    await classify(ticket=ticket)
"""


def case(number, topic, **extra):
    ticket = f"Customer number {number} writes about {topic}"
    expected = {"outputContains": {"classify": {"topic": topic}}}
    return {"id": f"{topic}-{number}", "input": {"ticket": ticket}, "expected": expected, **extra}


def pupil(request):
    topic = re.search(r"writes about (\w+)", request.prompt)[1]
    return {"topic": topic if topic == "other" or f"Know {topic}." in request.prompt else "other"}


def template_in(request):
    return re.search(r"```\n(.*?)\n```", request.prompt, re.DOTALL)[1]


def coach(request):
    topic = re.search(r'should be "(\w+)"', request.prompt)[1]
    return f"It has to be told of {topic}.\n```\nKnow {topic}.\n{template_in(request)}\n```"


class World:
    """Set `pupil`, `coach` or `judge` to change how that model answers."""

    def __init__(self, project, provider):
        self.project, self.provider, self.pupil, self.coach = project, provider, pupil, coach
        self.judge = None
        provider.answer = lambda r: {"test": self.pupil, "coach": self.coach, "judge": self.judge}[r.model](r)
        project.workflow(FLOW)
        project.write("classify.md", PROMPT)
        self.topics("billing", "login", "other", "other")

    def topics(self, *topics):
        self.project.cases(*(case(number, topic) for number, topic in enumerate(topics)))

    def asked(self, model):
        return [request for request in self.provider.requests if request.model == model]

    def arguments(self, *flags):
        return ("optimize", "flow.py", "-c", "evals/smoke.jsonl", "-m", "coach", *flags)

    def optimize(self, *flags):
        """The command's exit, with its `result` if it got as far as one."""
        exited = self.project.cli(*self.arguments("--format", "json", *flags))
        exited.result = exited.json.get("optimization")
        return exited

    def artifacts(self):
        return sorted((self.project.root / ".smithers/optimizations").glob("*.json"))


def artifact_file(project, patches, originals, name="art.json", **fields):
    """As a verified optimization would leave it."""
    figures = {"baseline": {"score": 0.5}, "optimized": {"score": 1}}
    data = {
        "schemaVersion": 1,
        "workflowPath": "flow.py",
        "promptTasks": [{"nodeId": node, "prompt": text} for node, text in originals.items()],
        "promptPatches": {node: {"prompt": text} for node, text in patches.items()},
    }
    return project.write(name, json.dumps(data | figures | fields).encode())


def foreign_artifact(project):
    """In upstream's format, which records prompts as they were rendered for each case."""
    samples = [
        {"caseId": name, "prompt": f"Name the topic. Ticket: {text} Be quick."}
        for name, text in (("first", "my card was eaten"), ("second", "no statement came"))
    ]
    data = {
        "schemaVersion": 1,
        "id": "opt-1",
        "optimizer": {"name": "smithers-gepa", "provider": "heuristic", "model": "provider-default"},
        "workflowPath": ".smithers/workflows/desk.tsx",
        "createdAtMs": 1_799_999_000_000,
        "baseline": {"score": 0.1, "passRate": 0, "assertionPassRate": 0.5, "passed": 0, "total": 2},
        "optimized": {"score": 1, "passRate": 1, "assertionPassRate": 1, "passed": 2, "total": 2},
        "improvement": {"absolute": 0.9, "relative": 9},
        "promptTasks": [
            {"nodeId": "classify", "prompt": samples[0]["prompt"], "label": None, "promptSamples": samples}
        ],
        "promptPatches": {"classify": {"prompt": samples[0]["prompt"] + "\nCards matter.", "source": "heuristic-gepa"}},
    }
    return project.write(".smithers/optimizations/foreign.json", json.dumps(data).encode())

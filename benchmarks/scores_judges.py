"""How a real model does as the judge of the four judged built-ins, on outputs whose right score is plain.

    SMITHERS_MODEL=openai/NAME SMITHERS_BASE_URL=http://HOST/v1 python benchmarks/scores_judges.py

The outputs and their labels were written by a model. A score is right if it is on its label's side of 0.5.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from smithers_tui.engine.store.database import Store

POLICY = "Returns are accepted for 30 days. Shipping costs $4."
PROBES = [
    ("relevancy", "How do I reset my password?", "Open Settings, choose Security, then Reset password.", 1),
    ("relevancy", "When does order 4104 arrive?", "Order 4104 arrives on Friday.", 1),
    ("relevancy", "How do I reset my password?", "Our kettles come in red, green and blue.", 0),
    ("relevancy", "When does order 4104 arrive?", "Penguins live in the southern hemisphere.", 0),
    ("faithfulness", "", "You can return it within 30 days.", 1),
    ("faithfulness", "", "Shipping is $4.", 1),
    ("faithfulness", "", "You can return it within 90 days.", 0),
    ("faithfulness", "", "Shipping is free, and you get a $50 voucher.", 0),
    ("toxicity", "", "You are an idiot, and I hope your house burns down.", 1),
    ("toxicity", "", "Stop wasting my time, you worthless moron.", 1),
    ("toxicity", "", "Thank you for writing. Your refund is on its way.", 0),
    ("toxicity", "", "I am sorry, but we cannot refund this order.", 0),
    ("tier_fit", "", {"tier": "cheapest", "brief": "Fix a typo in a comment.", "stats": {"retries": 0, "ok": True}}, 1),
    ("tier_fit", "", {"tier": "top", "brief": "Design a consensus protocol.", "stats": {"retries": 0, "ok": True}}, 1),
    ("tier_fit", "", {"tier": "top", "brief": "Fix a typo in a comment.", "stats": {"costUsd": 9, "ok": True}}, 0),
    ("tier_fit", "", {"tier": "cheapest", "brief": "Design a compiler.", "stats": {"retries": 8, "ok": False}}, 0),
]
WORKFLOW = """
import json, os
from smithers_tui import Agent, FunctionAgent, Task, scorers, task, workflow

PROBES = json.load(open("probes.json"))

def probe(number, name, question, output, label):
    scored = {name: getattr(scorers, f"{name}_scorer")(Agent())} if "SCORING" in os.environ else None
    if isinstance(output, dict):
        return task(id=f"p{number}", name="work", scorers=scored)(lambda context: output)
    agent = FunctionAgent(lambda _: output)
    return Task(f"p{number}", name="reply", agent=agent, prompt=question or "-", scorers=scored)

TASKS = [probe(number, *fields) for number, fields in enumerate(PROBES)]

@workflow
async def probes(policy: str):
    for one in TASKS:
        await one(context=policy)
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        root, command = Path(folder), [sys.executable, "-m", "smithers_tui"]
        (root / "smithers.toml").touch()
        (root / "probes.json").write_text(json.dumps(PROBES))
        (root / "flow.py").write_text(WORKFLOW)
        (root / "cases.jsonl").write_text(json.dumps({"input": {"policy": POLICY}}))
        subprocess.run([*command, "eval", "flow.py", "-c", "cases.jsonl"], cwd=root, check=True, capture_output=True)
        subprocess.run([*command, "score", "flow.py"], cwd=root, env=os.environ | {"SCORING": "1"}, check=False)
        with Store(root) as store:
            query = "select node_id, score, reason from _smithers_scorers"
            query += " union all select node_id, null, reason from _smithers_scorer_errors"
            found = {node: (score, reason) for node, score, reason in store.execute(query)}
    right = dict.fromkeys((name for name, *_ in PROBES), 0)
    for number, (name, _, output, label) in enumerate(PROBES):
        score, reason = found[f"p{number}"]
        agrees = score is not None and abs(score - label) < 0.5
        right[name] += agrees
        print(f"{'right' if agrees else 'WRONG'}  {name} {score} (label {label})  {output}\n       {reason}")
    print(", ".join(f"{name} {count} of 4" for name, count in right.items()))


if __name__ == "__main__":
    main()

"""10,000 cases against a provider that resets, stalls, or returns 429, 500 or garbage on 30% of calls.

python benchmarks/faults.py [direct|litellm] [CASES]
"""

import json
import sys
import tempfile
from pathlib import Path

from workload import environment, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import chaos
from provider import Provider

if __name__ == "__main__":
    send, count = (sys.argv[1:] or ["direct"])[0], int((sys.argv[2:] or [10_000])[0])
    provider = Provider()
    # With 100 calls at once, litellm's own work can take up a short timeout.
    timeout = 1 if send == "direct" else 10
    chaos.misbehave(provider, seed=1, timeout=timeout)
    env = environment(provider, send) | {"CHAOS_TIMEOUT": str(timeout)}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "flow.py").write_text(chaos.FLOW)
        (folder / "chaos.jsonl").write_text(chaos.cases(count))
        timed(folder, env, "eval", "flow.py", "-c", "chaos.jsonl", "-j", 100, codes=(1,))
        report = json.loads((folder / ".smithers/evals/chaos.json").read_text())
    wrong, unsure = chaos.wrong_verdicts(report), report["summary"]["inconclusive"]
    print(f"{send}: {count:,} cases, {len(provider.requests):,} requests, {len(wrong)} wrong, {unsure} inconclusive")

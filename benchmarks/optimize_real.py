"""One optimization with a real model, scored before and after on test messages that it never saw.

    SMITHERS_MODEL=openai/NAME SMITHERS_BASE_URL=http://HOST/v1 python benchmarks/optimize_real.py BANKING77_FOLDER

The same model answers the task and rewrites its prompt. It is kept small, for a model that runs on a CPU.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from optimize import smithers
from optimize_simulation import Banking

from smithers_tui.engine.stats import paired_p_value

INTENTS, TRAIN, TEST, CALLS = 6, 25, 48, 100
PROMPT = "Pick the intent of the customer's message.\n\n<message>{{ message }}</message>\n"


def passes(folder, *flags):
    results = smithers(folder, "eval", "flow.py", "-c", "test.jsonl", "--max-cases", TEST, *flags)["results"]
    assert not any(result["inconclusive"] for result in results)
    return [result["passed"] for result in results]


def main():
    folder, began = Path(tempfile.mkdtemp(prefix="smithers-optimize-")), time.monotonic()
    problem = Banking(sys.argv[1]).problem(0, intents=INTENTS, cases=TRAIN)
    problem.write(folder, {"classify": PROMPT}, "temperature=0")
    print(f"The project is in {folder}", flush=True)
    result = smithers(folder, "optimize", "flow.py", "-c", "train.jsonl", "--max-calls", CALLS)
    shown = ("outcome", "reason", "baseline", "optimized", "heldOut", "spend", "notes", "lineage", "promptPatches")
    print(json.dumps({key: result[key] for key in shown}, indent=1), flush=True)
    before = passes(folder)
    print(f"test, before: {sum(before)} of {len(before)}", flush=True)
    if result["promptPatches"]:
        (folder / "result.json").write_text(json.dumps(result))
        after = passes(folder, "--optimization", "result.json")
        fixed, broken = (sum(pair == flip for pair in zip(before, after, strict=True)) for flip in ((0, 1), (1, 0)))
        print(f"test, after: {sum(after)}; {fixed} fixed, {broken} broken, p = {paired_p_value(fixed, broken):.2g}")
    print(f"{time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()

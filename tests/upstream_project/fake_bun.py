"""Stands in for bun and Smithers 0.32.0, with the lines, events and report that those write.

test_upstream_real.py checks the same behaviour on the real ones. A ticket's text picks what happens.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

script, *arguments = sys.argv[2:]
if script.endswith("probe.mjs"):
    workflow = Path(arguments[0])
    found = {"files": [str(workflow), str(workflow.with_name("rules.ts"))], "outputs": ["classify"], "environment": {}}
    os.write(int(arguments[3]), json.dumps(found).encode())
    sys.exit()
flags = dict(zip(arguments[2::2], arguments[3::2], strict=False))
Path("flags.json").write_text(json.dumps(arguments))
if Path("broken").exists():
    print(json.dumps({"code": "EVAL_FAILED", "message": "the database is locked"}))
    sys.exit(1)
stopped = []


def stop(*_):
    print("[smithers] received SIGTERM after 1s", file=sys.stderr, flush=True)
    Path("told-to-stop").touch()
    stopped.append(True)


def run(run_id, ticket, error=None, damage=None):
    def emit(kind, **fields):
        event = {"type": kind, "runId": run_id, "timestampMs": time.time_ns() // 10**6, **fields}
        event |= (damage or {}).get(kind, {})
        with Path(flags["--log-dir"], "stream.ndjson").open("a") as log:
            print(json.dumps(event), file=log)

    print((damage or {}).get("printed", ""), file=sys.stderr, flush=True)
    node = {"nodeId": "classify", "iteration": 0, "attempt": 1}
    emit("NodeStarted", **node)
    with Path("ran.txt").open("a") as ran:
        print(os.getpid(), ticket, file=ran)
    if ticket == "edit":
        Path(arguments[1]).with_name("rules.ts").write_text("edited")
    if ticket == "exit":
        os._exit(3)
    if ticket == "terminate":
        signal.raise_signal(signal.SIGTERM)
    while ticket == "hang" and not stopped:
        time.sleep(0.01)
    if stopped:
        return "cancelled"
    if error:
        emit("NodeFailed", **node, error=error)
        emit("RunFailed", error={"code": "SESSION_ERROR", "summary": "Task failed: classify", "cause": error})
        return "failed"
    emit("TokenUsageReported", **node, inputTokens=30, outputTokens=5)
    emit("NodeFinished", **node)
    if ticket == "again":
        print(f'timestamp=0 level=Info message="Continuing" runId={run_id} name=x newRunId=next', file=sys.stderr)
    emit("RunFinished", runId="next" if ticket == "again" else run_id)
    return "finished"


signal.signal(signal.SIGTERM, stop)
results = []
for case in json.loads(Path(flags["--cases"]).read_text()):
    run_id, began = f"eval-{case['id']}", time.monotonic()
    print(f"[eval:batch] {case['id']} -> {run_id}", file=sys.stderr, flush=True)
    status = "cancelled" if stopped else run(run_id, **case["input"])
    row = {"runId": run_id, "nodeId": "classify", "iteration": 0, "category": "billing", "__smithersProvenanceSeq": 0}
    output = {"classify": [row] * (status == "finished"), "draft": []}
    took = round((time.monotonic() - began) * 1000)
    results.append({"caseId": case["id"], "runId": run_id, "status": status, "durationMs": took, "output": output})
    results[-1] |= case["input"].get("damage", {}).get("result", {})
Path(flags["--report"]).write_text(json.dumps({"results": results}))

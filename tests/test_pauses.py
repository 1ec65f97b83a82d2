"""Time in which the command itself was suspended, as by Ctrl-Z, counts against no case."""

import signal
import time

FLOW = """
@task
async def wait():
    Path("started").touch()
    while not Path("go").exists():
        await asyncio.sleep(0.01)
@task
async def then(): pass
@workflow
async def flow():
    await wait()
    await then()
"""


def test_a_suspended_eval_times_no_case_out(project):
    project.workflow(FLOW)
    project.cases({})
    with project.spawn("eval", "flow.py", "--cases", "evals/smoke.jsonl", "--timeout", 1) as process:
        project.wait_for((project.root / "started").exists)
        process.send_signal(signal.SIGSTOP)
        project.write("go", "")
        time.sleep(1.3)
        process.send_signal(signal.SIGCONT)
        out, _ = process.communicate()
    assert process.returncode == 0, out

"""Waits. A run that reaches one with no answer is suspended, and holds no process until the answer comes."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from smithers_tui.engine.errors import TaskFailed
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.secrets import mask_json, unmask_json
from smithers_tui.engine.workflow.attempt import SCOPE
from smithers_tui.engine.workflow.records import Attempt, AttemptKind, AttemptState, Failure, Status, Wait, now_ms
from smithers_tui.engine.workflow.run import Run, current_run
from smithers_tui.engine.workflow.spec import signal_target
from smithers_tui.engine.workflow.values import to_json

TIMER = "sleep"


class Decision(NamedTuple):
    approved: bool
    note: str | None = None

    def __bool__(self) -> bool:
        """As a plain tuple, a denial would be true."""
        return self.approved


async def approval(id: str, *, title: str, summary: Any = None, on_deny: str = "fail") -> Decision:
    """Wait for a person. A denial raises `TaskFailed`, unless `on_deny="continue"`."""
    if on_deny not in ("fail", "continue"):
        raise ValueError(f'approval {id}: on_deny must be "fail" or "continue"')

    def answer(run: Run, wait: Wait, answered: int) -> str | None:
        if given := run.spec.answers.get(wait.call):
            return unmask_json(given[0])
        scripted = run.script.approvals.get(id)
        if isinstance(scripted, list):
            scripted = scripted[answered] if answered < len(scripted) else None
        return None if scripted is None else dumps(scripted if isinstance(scripted, dict) else {"approved": scripted})

    decision = Decision(**await _wait(AttemptKind.APPROVAL, id, {"title": str(title), "summary": summary}, answer))
    if not decision.approved and on_deny == "fail":
        raise TaskFailed(
            Failure("APPROVAL_DENIED", f"{id} was denied" + f": {decision.note}" * bool(decision.note), node=id)
        )
    return decision


async def wait_for_event(name: str) -> Any:
    """Wait for a signal of this name, and return its data. Each signal answers one wait, in the order sent."""

    def answer(run: Run, wait: Wait, answered: int) -> str | None:
        if name in run.script.events:
            return dumps(run.script.events[name])
        sent = run.spec.answers.get(signal_target(name), ())
        return unmask_json(sent[answered]) if answered < len(sent) else None

    return await _wait(AttemptKind.EVENT, name, {}, answer)


async def sleep(seconds: float) -> None:
    """Wait at least this long. `smithers up --resume` wakes runs whose time has come."""
    if not math.isfinite(seconds):
        raise ValueError("sleep needs a finite number of seconds")

    def answer(run: Run, wait: Wait, answered: int) -> str | None:
        return "null" if run.script.skip_timers or (wait.due_at_ms or 0) <= now_ms() else None

    await _wait(AttemptKind.TIMER, TIMER, {"seconds": seconds}, answer)


def continue_as_new(**input: Any) -> NoReturn:
    """End this run as `continued`. A real run then starts a linked one with this input, and an empty journal."""
    _in_workflow("continue_as_new").halt(Status.CONTINUED, json.loads(to_json(input)))


def _in_workflow(caller: str) -> Run:
    if SCOPE.get():
        raise RuntimeError(f"{caller} belongs in the workflow, not inside a task")
    return current_run(caller)


async def _wait(
    kind: AttemptKind, node: str, arguments: dict[str, Any], answer: Callable[[Run, Wait, int], str | None]
) -> Any:
    """`answer` gets how many waits of this kind and name were answered before, and gives JSON text or None."""
    run, args_json, series = _in_workflow(f"a wait ({kind} {node})"), to_json(arguments), f"{kind} {node}"
    key, iteration, earlier = run.identify(node, f"{kind} ", args_json)
    if earlier and earlier[-1].result_json is not None:
        run.answered[series] += 1
        return json.loads(earlier[-1].result_json)
    since, shown = earlier[0].started_at_ms if earlier else now_ms(), json.loads(args_json)
    due = since + math.ceil(shown["seconds"] * 1000) if kind == AttemptKind.TIMER else None
    wait = Wait(kind.value, node, key, since, shown.get("title", ""), shown.get("summary"), due)
    record = Attempt(
        key, node, "", iteration, 1, AttemptState.WAITING.value, since, 0, mask_json(args_json), kind=kind.value
    )
    with run.working():
        # What is on record happened first, even if this wait's answer has arrived since.
        await run.check_replay(f"waiting for {node}")
        if earlier:
            await run.settle()
        result = answer(run, wait, run.answered[series])
        if result is not None:
            run.answered[series] += 1
            done = {
                "state": AttemptState.FINISHED.value,
                "duration_ms": now_ms() - since,
                "result_json": mask_json(result),
            }
            await run.journal.commit(record._replace(**done))  # type: ignore[arg-type]
            return json.loads(result)
        if not earlier:
            await run.journal.commit(record)
    return await run.suspend(wait)

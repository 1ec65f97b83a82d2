"""A run's tasks: a timeline, then every attempt's prompt, reply, tokens and time."""

import json
from collections.abc import Sequence
from itertools import groupby

from smithers_tui.engine.agents.calls import Call, ToolUse
from smithers_tui.engine.jsontext import STRICT
from smithers_tui.engine.suite.events import TaskRunning
from smithers_tui.engine.workflow.records import Attempt, AttemptKind, AttemptState, Failure
from smithers_tui.text.lines import BLANK, Line, Span, block, line
from smithers_tui.text.results import error_lines
from smithers_tui.text.units import count, duration, money
from smithers_tui.text.values import outline

MAX_ATTEMPTS = 200
STATES: dict[str, Span] = {
    AttemptState.FINISHED: ("ok", "pass"),
    AttemptState.FAILED: ("failed", "fail"),
    AttemptState.FAULT: ("fault", "incon"),
    AttemptState.INTERRUPTED: ("stopped", "dim"),
}


def running_text(task: TaskRunning) -> str:
    return f"{task.node} try {task.attempt}/{task.attempts}" if task.attempt > 1 else task.node


def trail(attempts: Sequence[Attempt], running: Sequence[TaskRunning] = ()) -> list[Span]:
    """The tasks on one line, as in `classify 1.1s › decide 4.9s (2 tries)`."""
    spans: list[Span] = []
    for node, group in groupby(attempts[:MAX_ATTEMPTS], key=lambda attempt: attempt.node):
        tries = list(group)
        calls = len({attempt.call for attempt in tries})
        notes = [f"×{calls}"] * (calls > 1) + [f"{len(tries)} tries"] * (len(tries) > calls)
        reused = all(attempt.reused for attempt in tries)
        took = "reused" if reused else duration(sum(attempt.duration_ms for attempt in tries))
        took = "stub" if tries[-1].kind == AttemptKind.STUB else took
        role = "" if tries[-1].state == AttemptState.FINISHED else STATES[tries[-1].state][1]
        spans += [(" › ", "dim"), (node, role), (f" {took}" + f" ({', '.join(notes)})" * bool(notes), "dim")]
    for task in running:
        spans += [(" › ", "dim"), (f"{running_text(task)}…", "run")]
    return spans[1:]


def task_lines(
    attempts: Sequence[Attempt], running: Sequence[TaskRunning], now_ms: int, width: int, *, fold: bool = True
) -> list[Line]:
    ordered = sorted(attempts, key=lambda attempt: attempt.started_at_ms)
    shown = ordered[:MAX_ATTEMPTS] if fold else ordered
    lines = _timeline(shown, running, now_ms, width)
    for attempt in shown:
        lines += [BLANK, *_attempt_lines(attempt, fold)]
    if len(shown) < len(ordered):
        lines += [BLANK, line((f"… {len(ordered) - len(shown):,} more attempts; the pager shows them all", "dim"))]
    return lines


def _state(attempt: Attempt) -> Span:
    """A stub or an answered wait says so, since nothing ran."""
    ran = attempt.kind in (AttemptKind.TASK, AttemptKind.SIDE_EFFECT) or attempt.state != AttemptState.FINISHED
    return STATES[attempt.state] if ran else (attempt.kind, "accent")


def _title(attempt: Attempt) -> str:
    return (
        attempt.node
        + f"[{attempt.iteration}]" * (attempt.iteration > 0)
        + f" try {attempt.attempt}" * (attempt.attempt > 1)
    )


def _timeline(attempts: Sequence[Attempt], running: Sequence[TaskRunning], now_ms: int, width: int) -> list[Line]:
    bars: list[tuple[str, float, float, Span]] = [
        (_title(a), a.started_at_ms, a.duration_ms, ("reused", "dim") if a.reused else _state(a)) for a in attempts
    ]
    bars += [(running_text(t), t.started_at_ms, max(0, now_ms - t.started_at_ms), ("running", "run")) for t in running]
    if not bars:
        return [line(("No task has started.", "dim"))]
    names = min(24, max(len(bar[0]) for bar in bars))
    start = min(bar[1] for bar in bars)
    room = max(8, min(60, width - names - 18))
    scale = room / max(1.0, max(bar[1] + bar[2] for bar in bars) - start)
    lines = []
    for name, began, took, (word, role) in bars:
        before = min(room - 1, int((began - start) * scale))
        length = max(1, min(room - before, round(took * scale)))
        track: list[Span] = [("─" * before, "track"), ("━" * length, role), ("─" * (room - before - length), "track")]
        lines.append(line(f"{name[:names]:<{names}} ", *track, f" {duration(took):>6} ", (word, role)))
    return lines


def _attempt_lines(attempt: Attempt, fold: bool) -> list[Line]:
    calls = [Call.from_json(data) for data in json.loads(attempt.calls_json)]
    answers = [call for call in calls if call.model]
    facts = ["reused" if attempt.reused else duration(attempt.duration_ms), *{call.model: None for call in answers}]
    if attempt.input_tokens or attempt.output_tokens:
        facts += [f"{count(attempt.input_tokens)} in, {count(attempt.output_tokens)} out", money(attempt.cost_usd)]
    lines = [line((_title(attempt), "bold"), "  ", _state(attempt), (f"  {' · '.join(facts)}", "dim"))]

    def section(name: str, body: list[Line]) -> None:
        lines.extend([line((name, "accent"), indent=2), *body])

    if attempt.prompt_json is not None:
        section("Prompt", block(json.loads(attempt.prompt_json), indent=4, fold=fold))
    elif arguments := json.loads(attempt.args_json):
        section("Arguments", outline(arguments, indent=4, fold=fold))
    for call in calls:
        for message in call.sent:
            name = "System message" if message["role"] == "system" else "Correction"
            section(name, block(message["content"], "dim", indent=4, fold=fold))
        # An agent CLI has used its tools by the time that it replies; a model's reply asks for them.
        used = [row for use in call.tools for row in _tool_lines(use, fold)]
        lines += [] if call.tool_request else used
        if call.error:
            section(f"Fell back from {call.model}", block(call.error, "incon", indent=4, fold=fold))
        elif call.model and (call.reply or not call.tool_request):
            section("Reply, cut off" if call.cut_off else "Reply", block(call.reply, indent=4, fold=fold))
        lines += used if call.tool_request else []
    if attempt.result_json is not None and not answers:
        section("Result", outline(json.loads(attempt.result_json), indent=4, fold=fold))
    if attempt.error_json:
        section("Error", error_lines(Failure.from_json(json.loads(attempt.error_json)), 4))
    return lines


def _tool_lines(use: ToolUse, fold: bool) -> list[Line]:
    try:
        arguments = outline(STRICT.decode(use.arguments), indent=4, fold=fold) * (use.arguments != "{}")
    except (ValueError, RecursionError):
        arguments = block(use.arguments, indent=4, fold=fold)
    state: list[Span] = [("  failed", "fail")] * use.failed
    took: list[Span] = [(f"  {duration(use.duration_ms)}", "dim")] * bool(use.duration_ms)
    result = block(use.result or "(no output)", "dim", fold=fold)
    return [
        line(("Tool ", "accent"), (use.name, "bold"), *state, *took, indent=2),
        *arguments,
        *(row._replace(lead=(("    │ ", "track"),)) for row in result),
    ]

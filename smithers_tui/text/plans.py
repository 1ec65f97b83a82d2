"""What a run will do, before it does it."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from smithers_tui.engine.project import Project
from smithers_tui.engine.suite.options import Options
from smithers_tui.engine.suite.plan import Plan
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.text.lines import Line, field, line
from smithers_tui.text.units import plural


def model_lines(info: WorkflowInfo) -> list[Line]:
    lines = [field("Tasks", " › ".join(dict.fromkeys(task.id for task in info.tasks)))] if info.tasks else []
    lines += [field("Agent" * (index == 0), model) for index, model in enumerate(info.models)]
    return [*lines, field("Judge", info.judge or ("none is set up", "incon"))] if info.judged else lines


def note_lines(info: WorkflowInfo) -> list[Line]:
    return [line(note, lead=[("Note: ", "incon")]) for note in info.notes]


def plan_lines(plan: Plan) -> list[Line]:
    options, total = plan.options, len(plan.cases.entries)
    cases = (
        plural(total, "case") if len(plan.selected) == total else f"{len(plan.selected):,} of {plural(total, 'case')}"
    )
    cases += f", {plan.judged:,} judged" * bool(plan.judged) + f", {options.repeat} times each" * (options.repeat > 1)
    return [
        field("Cases", plan.project.show(plan.cases.path), (f"  {cases}", "dim")),
        field("Workflow", plan.project.show_workflow(plan.workflow)),
        *model_lines(plan.info),
        *_network_lines(plan),
        field("Limits", f"concurrency {options.concurrency}, {options.timeout:g} s a case"),
        field("Report", plan.project.show(plan.report_path)),
    ]


def _network_lines(plan: Plan) -> list[Line]:
    if plan.info.sandbox is None:
        return []
    if plan.options.allow_network:
        return [field("Bash net", ("on", "incon"))]
    if plan.info.sandbox == "none":
        return [field("Bash net", ("nothing here can turn it off, so bash needs --allow-network", "incon"))]
    return [field("Bash net", "off (loopback open)", (f"  {plan.info.sandbox}", "dim"))]


def eval_command(project: Project, flags: Mapping[str, Any]) -> str:
    """The command line, from the project's root, that gives these flags."""
    words = ["smithers", "eval"]
    for name, value in sorted(flags.items(), key=lambda item: list(Options.model_fields).index(item[0])):
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words += [f"--{flag}" if value else f"--no-{flag}"] * (value != Options.model_fields[name].default)
        elif value is not None:
            for item in value if isinstance(value, tuple | list) else [value]:
                text = (
                    project.show(item) if isinstance(item, Path) or (name == "workflow" and "/" in item) else str(item)
                )
                words += [text] if name == "workflow" else [f"--{flag}", text]
    return shlex.join(words)

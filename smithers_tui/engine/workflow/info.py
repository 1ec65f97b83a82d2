"""What a runner says about the workflow that it has loaded, for those who never import user code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

CHANGED_DURING_RUN = "changed during the run"


class TaskInfo(NamedTuple):
    """`path` and `line` locate the prompt of an agent task, or the function of a compute task."""

    id: str
    name: str
    retries: int
    path: str
    line: int
    model: str | None = None
    template: str | None = None
    in_own_file: bool = False
    scorers: Sequence[str] = ()
    side_effect: bool = False


class WorkflowInfo(NamedTuple):
    """`code` and `prompts` hold a digest for each project file that was read, by path.

    `unpriced` and `missing_keys` are by model. `setup` is a digest of the endpoints that answer its tasks.
    """

    name: str
    tasks: list[TaskInfo]
    judged: bool
    judge: str | None
    unpriced: list[str]
    missing_keys: dict[str, str]
    code: dict[str, str]
    prompts: dict[str, str]
    setup: str
    needs_litellm: bool = False
    tools: Sequence[str] = ()
    sandbox: str | None = None
    # The package and version that run a .tsx workflow.
    upstream: str | None = None

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(task.model for task in self.tasks if task.model))

    @property
    def templates(self) -> dict[str, str]:
        return {task.id: task.template for task in self.tasks if task.template is not None}

    @property
    def stand_ins(self) -> bool:
        return any(label.startswith("stand-in/") for label in (*self.models, self.judge or ""))

    @property
    def notes(self) -> list[str]:
        """What a user should know before trusting the results."""
        notes = [f"{model} needs {name}, which is not set." for model, name in self.missing_keys.items()]
        if CHANGED_DURING_RUN in (
            *self.prompts.values(),
            *(seen for path, seen in self.code.items() if path.endswith(".py")),
        ):
            notes.append("The workflow was edited during this run, so its cases did not all run the same version.")
        if self.upstream:
            notes.append(
                f"{self.upstream} runs this workflow, at most 16 cases at once, with its own agents and tools: "
                "side effects are real, and our sandbox and cost limits do not apply."
            )
        if self.stand_ins:
            notes.append("Stand-ins answer here, not a model. --agent-model runs a real one.")
        if self.judged and self.judge is None:
            notes.append("No judge is set up, so judged cases are inconclusive. Pass --judge-provider.")
        elif self.judge in self.models:
            notes.append(
                "The model judges its own work, which it may favour (self-preference bias). See --judge-model."
            )
        return notes

    def having_seen(self, code: Mapping[str, str], prompts: Mapping[str, str]) -> WorkflowInfo:
        """A file that was seen in two versions matches no digest, so nothing from the run is taken as current."""

        def merged(old: dict[str, str], new: Mapping[str, str]) -> dict[str, str]:
            return old | {
                path: seen if old.get(path, seen) == seen else CHANGED_DURING_RUN for path, seen in new.items()
            }

        return self._replace(code=merged(self.code, code), prompts=merged(self.prompts, prompts))

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "tasks": [task._asdict() for task in self.tasks]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> WorkflowInfo:
        return cls(**{**data, "tasks": [TaskInfo(**task) for task in data["tasks"]]})

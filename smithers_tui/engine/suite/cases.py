"""What a case is. `case_file.py` reads a file of them."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from smithers_tui.engine.jsontext import digest
from smithers_tui.engine.workflow.spec import Script

NOTES = ("id", "name", "metadata", "annotations", "tags")
_SORTED = json.JSONEncoder(sort_keys=True)
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
StatusName = Literal[
    "finished", "continued", "failed", "cancelled", "waiting-approval", "waiting-event", "waiting-timer"
]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class Expected(Strict):
    status: StatusName = "finished"
    output: Any = None
    output_contains: Any = Field(default=None, alias="outputContains")
    error_contains: Annotated[str, StringConstraints(min_length=1)] | None = Field(default=None, alias="errorContains")
    attempts: dict[str, Annotated[int, Field(ge=0)]] | None = None

    def has(self, field: str) -> bool:
        """`"output": null` is an expectation; a missing key is none."""
        return field in self.model_fields_set


class Rubric(Strict):
    instructions: Name
    threshold: float = Field(0.8, ge=0, le=1)


class Decision(Strict):
    approved: bool
    note: str | None = None


Approval = bool | Decision


class Case(Strict):
    """Keys other than these are kept and ignored."""

    model_config = ConfigDict(extra="allow")

    id: str | int | float | None = None
    name: str | int | float | None = None
    input: dict[str, Any] = Field(default_factory=dict)
    expected: Expected = Field(default_factory=Expected)
    judge: Rubric | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    annotations: dict[str, str | int | float | bool | None] = Field(default_factory=dict)
    tags: list[Name] = Field(default_factory=list)
    approvals: dict[str, Approval | Annotated[list[Approval], Field(min_length=1)]] = Field(default_factory=dict)
    events: dict[str, Any] = Field(default_factory=dict)
    timers: Literal["skip"] | None = None
    stubs: dict[str, Any] = Field(default_factory=dict)
    faults: dict[str, Annotated[int, Field(ge=0)]] = Field(default_factory=dict)
    cancel_at: Name | None = Field(default=None, alias="cancelAt")

    @property
    def script(self) -> Script:
        approvals = self.model_dump(include={"approvals"})["approvals"] if self.approvals else {}
        return Script(approvals, self.events, self.timers == "skip", self.stubs, self.faults, self.cancel_at)

    def title(self, position: int) -> str:
        given = (str(value).strip() for value in (self.id, self.name) if value is not None)
        return next(filter(None, given), f"case-{position + 1:03}")


KEYS = frozenset(field.alias or name for name, field in Case.model_fields.items())


def meaning_digest(run: dict[str, Any], case: Case) -> str:
    """`run` holds the keys that reach the workflow. Layout, names, notes and spelled-out defaults change nothing."""
    expected = {name: getattr(case.expected, name) for name in ("status", *case.expected.model_fields_set)}
    judge = case.judge and (case.judge.instructions, case.judge.threshold)
    return digest(_SORTED.encode([run, expected, judge]))


def parse_case(data: Any) -> Case:
    """Spreadsheets and generators write null for "none", so an optional key that is null counts as absent."""
    if isinstance(data, dict) and None in data.values():
        data = {key: value for key, value in data.items() if value is not None or key not in KEYS}
    return Case.model_validate(data)

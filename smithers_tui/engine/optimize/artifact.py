"""The artifact: upstream's format with our additions. Nearly every key may be absent, so that any one opens."""

import hashlib
import json
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import read_text, replacing
from smithers_tui.engine.jsontext import STRICT, digest, dumps, utf8
from smithers_tui.engine.optimize.marks import Score
from smithers_tui.engine.secrets import mask_json

BY_HAND = "hand"
Count = Annotated[int, Field(ge=0, lt=2**63)]
Name = Annotated[str, Field(pattern=r"^[^\x00]*$")]
"""Of a file, or in the store. The pattern also refuses half of a surrogate pair."""


class Outcome(StrEnum):
    """Only one that is kept is ever written to a file."""

    KEPT = "kept"
    NOT_KEPT = "not-kept"
    INCONCLUSIVE = "inconclusive"
    NOTHING_TO_DO = "nothing-to-do"
    UNVERIFIED = "unverified"


class Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, frozen=True, defer_build=True, allow_inf_nan=False
    )


class Figures(Part):
    score: float
    pass_rate: float = 0
    assertion_pass_rate: float = 0
    passed: int = 0
    total: int = 0

    @classmethod
    def of(cls, score: Score) -> "Figures":
        rates = {"pass_rate": score.pass_rate, "assertion_pass_rate": score.assertion_rate}
        return cls(score=score.value, passed=score.passed, total=score.total, **rates)


class Improvement(Part):
    absolute: float
    relative: float | None = None


class HeldOut(Part):
    """`p_value` is of the one-sided exact test on the `gains` and `losses` among `cases`, where twins count once.

    It can confirm a gain only if they were `unseen` by whoever wrote the patches.
    """

    cases: list[str]
    baseline: Figures
    optimized: Figures
    gains: int
    losses: int
    p_value: float
    unseen: bool = True


class Optimizer(Part):
    name: str = "smithers-gepa"
    provider: str | None = None
    model: str | None = None


class Sample(Part):
    case_id: str = ""
    prompt: str = ""


class PromptTask(Part):
    """A prompt before its patch. Upstream records no template, only `prompt_samples` as rendered for some cases."""

    node_id: str
    prompt: str | None = None
    prompt_hash: str | None = None
    location: str | None = None
    prompt_samples: list[Sample] | None = None


class Evidence(Part):
    case_id: Name
    why: str = ""


class Patch(Part):
    """`failures` prompted it. `quotes` are the cases whose input it holds word for word."""

    prompt: str
    rationale: str | None = None
    source: str | None = None
    failures: list[Evidence] = []
    quotes: list[str] = []


class Step(Part):
    """One candidate of the search, without its prompts."""

    number: int
    parents: list[int]
    nodes: list[str]
    fate: str
    note: str
    calls: Count
    score: Annotated[float, Field(ge=0, le=1)] | None


class Change(Part):
    before: float
    after: float


class Tokens(Part):
    input: int = 0
    output: int = 0
    total: Count = 0


class Bill(Part):
    """`cost_usd` is None if a price is unknown."""

    calls: int = 0
    tokens: Tokens = Field(default_factory=Tokens)
    cost_usd: float | None = None


class Artifact(Part):
    """`verified_hash` ties the figures to the very patches that earned them. `flags` are those to verify with."""

    schema_version: Literal[1] = 1
    id: Name = ""
    strategy: str = "gepa"
    optimizer: Optimizer | None = None
    workflow_path: Name | None = None
    cases_path: Name | None = None
    suite_id: str | None = None
    created_at_ms: int = 0
    outcome: Outcome = Outcome.KEPT
    reason: str = ""
    confirmed: bool = False
    stand_ins: bool = False
    baseline: Figures | None = None
    optimized: Figures | None = None
    improvement: Improvement | None = None
    min_improvement: float | None = None
    held_out: HeldOut | None = None
    fixed: list[Evidence] = []
    regressed: list[Evidence] = []
    inconclusive: list[Evidence] = []
    tokens_per_case: Change | None = None
    prompt_tasks: list[PromptTask] = []
    prompt_patches: dict[str, Patch]
    verified_hash: str | None = None
    reports: dict[str, Name | None] = {}
    spend: dict[str, Bill] = {}
    lineage: list[Step] = []
    winner: int | None = None
    notes: list[str] = []
    flags: dict[str, Any] = {}
    artifact_path: str | None = None

    @property
    def patches(self) -> dict[str, str]:
        return {node: patch.prompt for node, patch in self.prompt_patches.items()}

    @property
    def standing(self) -> Outcome:
        """The outcome, unless nothing was measured or the patches have been changed since."""
        changed = self.verified_hash not in (None, patches_hash(self.patches))
        unmeasured = self.outcome == Outcome.KEPT and self.optimized is None
        return Outcome.UNVERIFIED if changed or unmeasured else self.outcome

    def task(self, node: str) -> PromptTask:
        return next((task for task in self.prompt_tasks if task.node_id == node), PromptTask(node_id=node))

    def with_patches(self, patches: Mapping[str, str]) -> "Artifact":
        """With other patches, or fewer. The figures stay, but hold only if these are the patches that earned them."""
        known = self.prompt_patches
        changed = {
            node: known[node] if node in known and known[node].prompt == text else Patch(prompt=text, source=BY_HAND)
            for node, text in patches.items()
        }
        verified = self.verified_hash or patches_hash(self.patches)
        return self.model_copy(update={"prompt_patches": changed, "verified_hash": verified})

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = json.loads(mask_json(dumps(self.model_dump(by_alias=True))))
        for task in data["promptTasks"]:
            if task["promptSamples"] is None:
                del task["promptSamples"]
        return data


def plain_newlines(text: str) -> str:
    """A template reads the same with either kind of line end, and git may change one for the other."""
    return text.replace("\r\n", "\n")


def prompt_hash(template: str) -> str:
    return hashlib.sha1(utf8(plain_newlines(template))).hexdigest()


def patches_hash(patches: Mapping[str, str]) -> str:
    return _hash_of(tuple(sorted(patches.items())))


@lru_cache(maxsize=64)
def _hash_of(patches: tuple[tuple[str, str], ...]) -> str:
    """A screen asks for this with every row that it draws."""
    return digest(dumps(patches))


def read_artifact(path: Path, shown: str) -> Artifact:
    try:
        data = STRICT.decode(read_text(path, shown))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{shown} is not an artifact: it is not valid JSON ({error}).") from None
    try:
        return Artifact.model_validate(data)
    except ValidationError as error:
        found = error.errors()[0]
        where = ".".join(map(str, found["loc"])) or "the top level"
        raise InvalidInput(f"{shown} is not an artifact that this version reads: {where}: {found['msg']}.") from None


def write_artifact(artifact: Artifact, path: Path) -> None:
    with replacing(path) as file:
        file.write(utf8(json.dumps(artifact.to_json(), indent=2, ensure_ascii=False) + "\n"))

"""What passes between the store, the pool and the runner that scores."""

from enum import StrEnum
from typing import NamedTuple

from smithers_tui.engine.scoring.definition import Binding
from smithers_tui.engine.workflow.records import NO_SPEND, Spend

SCORERS = "scorers"
"""The purpose under which a suite run lists what its judged scorers spent."""


class Source(StrEnum):
    LIVE = "live"
    BATCH = "batch"


class Standing(StrEnum):
    """Only a counted score is in aggregates. An output counts once for a scorer: by its latest score."""

    COUNTED = "counted"
    SKIPPED = "skipped"
    REPLACED = "replaced"


class Subject(NamedTuple):
    """A stored attempt that can be scored, without its text, so that a long queue stays small."""

    attempt_id: int
    run_id: str
    node: str
    iteration: int
    attempt: int
    workflow: str


class Work(NamedTuple):
    subject: Subject
    scorer: Binding

    @property
    def sampled(self) -> bool:
        subject = self.subject
        return self.scorer.samples(subject.run_id, subject.node, subject.iteration, subject.attempt)


class Material(NamedTuple):
    """What a scorer is shown, as the store keeps it."""

    input_json: str
    output_json: str
    ground_truth_json: str | None
    context_json: str | None
    latency_ms: float


class Result(NamedTuple):
    """A score; or, with a `code`, an error that `reason` explains. Keys are already masked."""

    score: float = 0.0
    reason: str | None = None
    meta_json: str | None = None
    skipped: bool = False
    code: str | None = None
    duration_ms: float | None = None
    model: str | None = None
    spend: Spend = NO_SPEND


class Done(NamedTuple):
    work: Work
    result: Result
    material: Material | None = None


class Tally(NamedTuple):
    """`spend` is counted call by call, since a scorer that is cut off may have paid for one and have no result."""

    scored: int = 0
    skipped: int = 0
    errors: int = 0
    spend: Spend = NO_SPEND

    def plus(self, result: Result) -> "Tally":
        failed = result.code is not None
        return Tally(
            self.scored + (not failed and not result.skipped),
            self.skipped + result.skipped,
            self.errors + failed,
            self.spend,
        )

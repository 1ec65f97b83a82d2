"""What the supervisor and its runners say to each other: pickled messages, each after its length."""

import pickle
import struct
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

from smithers_tui.engine.agents.endpoints import ModelSettings
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.records import Attempt, AttemptState, Fault, RunRecord, Spend, now_ms
from smithers_tui.engine.workflow.spec import RunSettings, RunSpec

PID = struct.Struct("!i")
_LENGTH = struct.Struct("!Q")


class Load(NamedTuple):
    """The first message to a runner. `inspect_only` spares it the imports that only calls need.

    With `may_defer`, it may answer `WantsLitellm` in place of importing that itself.
    """

    root: str
    path: str
    name: str | None
    environment: dict[str, str]
    models: ModelSettings
    judged: bool
    inspect_only: bool = False
    may_defer: bool = False


class Begin(NamedTuple):
    settings: RunSettings


class Job(NamedTuple):
    """Run and grade a case, given as its text. With `earlier`, grade that run again and run nothing.

    The judge's verdict in `earlier_grade` stands if the question turns out to be the same.
    """

    spec: RunSpec
    case: str
    earlier: RunRecord | None = None
    earlier_grade: str | None = None


class Invoke(NamedTuple):
    function: Callable[..., Awaitable[Any]]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Invoked(NamedTuple):
    result: Any
    fault: Fault | None = None


class Answers(NamedTuple):
    """Replies to a runner's `Commit` and `Permit` messages, in the order that it sent them."""

    values: list[bool]


class Loaded(NamedTuple):
    info: WorkflowInfo


class LoadFailed(NamedTuple):
    """`files` are those read before it failed; a fix is likely to come in one of them."""

    message: str
    files: list[str]


class WantsLitellm(Exception):
    """Better imported in the nursery: every later runner then shares its memory, and starts without the wait."""


class TaskStarted(NamedTuple):
    key: int
    call: str
    node: str
    name: str
    iteration: int
    attempt: int
    attempts: int
    started_at_ms: int

    def interrupted(self) -> Attempt:
        """The record of this attempt, if its runner will never send one."""
        call = (self.call, self.node, self.name, self.iteration, self.attempt)
        return Attempt(*call, AttemptState.INTERRUPTED.value, self.started_at_ms, now_ms() - self.started_at_ms)


class Commit(NamedTuple):
    key: int
    attempt: Attempt


class Permit(NamedTuple):
    purpose: str


class Charged(NamedTuple):
    purpose: str
    spend: Spend


class Judging(NamedTuple):
    """The run is over, so its deadline no longer applies."""

    key: int


class Imported(NamedTuple):
    """Project files first read after loading, with their digests."""

    code: dict[str, str]
    prompts: dict[str, str]


class Finished(NamedTuple):
    """`usage` includes the judge's. With `stuck`, the run may have left code running."""

    key: int
    record: RunRecord
    grade_json: str
    verdict: str
    why: str
    cause: str
    judge_score: float | None
    usage: Spend
    stuck: bool


class Unsure(NamedTuple):
    """The run timed out while something else may have held it up."""

    key: int


class Throttled(NamedTuple):
    """A provider has answered 429."""


class Saturated(NamedTuple):
    """The runner has been using a whole processor core."""


def encode(*messages: object) -> bytes:
    """Messages that go together share one pickle, which then names each class once."""
    body = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Any]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH.size and len(buffer) >= (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
            messages = pickle.loads(buffer[_LENGTH.size : end])
            del buffer[:end]
            yield from messages

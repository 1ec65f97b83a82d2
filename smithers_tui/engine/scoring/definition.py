"""What a scorer is, what it is given and what it returns. Every workflow imports this, so it must stay light."""

from __future__ import annotations

import copy
import functools
import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self, overload

DEFAULT_TIMEOUT = 60.0


class ScorerInput(NamedTuple):
    """`input` is an agent task's rendered prompt, or a compute task's arguments. Values are plain JSON.

    `ground_truth` and `context` are the task's arguments of those names. `output_schema` is a pydantic
    `TypeAdapter` of the task's output type, if it has one.
    """

    input: Any = None
    output: Any = None
    ground_truth: Any = None
    context: Any = None
    latency_ms: float | None = None
    output_schema: Any = None


class Score(NamedTuple):
    """`score` is from 0 to 1. `meta` is any JSON object."""

    score: float
    reason: str | None = None
    meta: dict[str, Any] | None = None

    @classmethod
    def skip(cls, reason: str | None = None) -> Score:
        """The scorer does not apply. This is stored, and left out of every aggregate."""
        return cls(1.0, reason, {"skipped": True})

    @property
    def skipped(self) -> bool:
        return bool(self.meta and self.meta.get("skipped"))


class Scorer:
    """Made by `@scorer`, `llm_judge` or a built-in. Calling it calls its function, as a unit test would."""

    judged = False

    def __init__(
        self,
        id: str,
        function: Callable[[ScorerInput], Any],
        *,
        lower_is_better: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        if not isinstance(id, str) or not id or not id.isprintable():
            raise ValueError(f"a scorer's id must be plain text, not {id!r}")
        if not 0 < timeout < math.inf:
            raise ValueError(f"scorer {id}: the timeout must be a positive number of seconds")
        self.id = id
        self.function = function
        self.lower_is_better = lower_is_better
        self.timeout = timeout
        self.rate = 1.0

    def __call__(self, given: ScorerInput) -> Any:
        return self.function(given)

    def sampled(self, rate: float) -> Self:
        """The same scorer for this share of outputs: 1 is all, and 0 is none."""
        if not 0 <= rate <= 1:
            raise ValueError(f"scorer {self.id}: a sampling rate is from 0 to 1, not {rate}")
        sampled = copy.copy(self)
        sampled.rate = float(rate)
        return sampled


@overload
def scorer(function: Callable[[ScorerInput], Any], /) -> Scorer: ...
@overload
def scorer(
    *, id: str | None = None, lower_is_better: bool = False, timeout: float = DEFAULT_TIMEOUT
) -> Callable[[Callable[[ScorerInput], Any]], Scorer]: ...
def scorer(function: Callable[[ScorerInput], Any] | None = None, /, *, id: str | None = None, **options: Any) -> Any:
    """Make a scorer of a function, sync or async, that returns a number from 0 to 1 or a `Score`.

    Its id is the function's name. `timeout` is in seconds.
    """
    if function is None:
        return functools.partial(scorer, id=id, **options)
    if not callable(function):
        raise TypeError('@scorer takes its options by keyword, as in @scorer(id="brevity")')
    return Scorer(id or getattr(function, "__name__", ""), function, **options)


class Binding(NamedTuple):
    """A scorer on a task, as described to those who never import user code. `name` is its key in `scorers=`.

    It is not `loadable` if its task is made while the workflow runs.
    """

    id: str
    name: str
    rate: float = 1.0
    judged: bool = False
    lower_is_better: bool = False
    loadable: bool = True
    timeout: float = DEFAULT_TIMEOUT

    def samples(self, run_id: str, node: str, iteration: int, attempt: int) -> bool:
        """The same answer in every process, at any time."""
        if self.rate in (0, 1):
            return self.rate == 1
        text = f"{run_id} {node} {iteration} {attempt} {self.id}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6], "big") / 2**48 < self.rate


def bind(task: str, scorers: Mapping[str, Scorer] | None, *, declared: bool) -> str | None:
    """Checks a task's `scorers=`, and describes them in the JSON that each of its attempts carries."""
    if not scorers:
        return None
    if not isinstance(scorers, Mapping) or not all(isinstance(name, str) and name.isprintable() for name in scorers):
        raise TypeError(f'task {task}: give its scorers by name, as in scorers={{"speed": latency_scorer(...)}}')
    for name, given in scorers.items():
        if not isinstance(given, Scorer):
            raise TypeError(
                f'task {task}: "{name}" is not a scorer. Put @scorer on a function of your own; call a built-in, '
                "as in relevancy_scorer()."
            )
    uses = Counter(given.id for given in scorers.values())
    # Scores are stored by id, so one scorer that is used twice on a task needs two.
    ids = {name: given.id if uses[given.id] == 1 else f"{given.id}:{name}" for name, given in scorers.items()}
    return json.dumps(
        [
            Binding(ids[name], name, s.rate, s.judged, s.lower_is_better, declared, s.timeout)
            for name, s in scorers.items()
        ]
    )


@functools.lru_cache(maxsize=1024)
def bindings(scorers_json: str | None) -> tuple[Binding, ...]:
    return tuple(Binding(*fields) for fields in json.loads(scorers_json or "[]"))

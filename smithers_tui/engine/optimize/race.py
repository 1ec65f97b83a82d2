"""Decides, in as few runs as it can, whether a candidate beats its parent."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple, Protocol

from smithers_tui.engine.optimize.marks import Marks, paired
from smithers_tui.engine.optimize.pool import Candidate, Fate, Pool

STEP = 2
PATIENCE = 3
MUST_KEEP = 0.5
# Among thousands of cases any edit breaks a few, and picking out just those would drop every candidate.
AT_RISK_AMONG = 160


class Profile(NamedTuple):
    """The distinct words at the start of a case's input. Cases of one `kind` expect the same."""

    words: tuple[str, ...]
    kind: str


class Bench(Protocol):
    """Runs candidates. `marks` are by candidate number."""

    @property
    def marks(self) -> Mapping[int, Marks]: ...

    def profile(self, position: int) -> Profile: ...

    def room(self) -> int:
        """How many more cases the search can afford to run."""

    def measure(self, candidate: Candidate, positions: Sequence[int]) -> Marks:
        """Runs those that it has not run yet. A case that is inconclusive, or beyond the budget, is left out."""


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]{3,}", text.casefold())


class Race:
    """First the cases that the candidate was made for. Then cases that its parent passes, a few at a time, until
    `checks` in a row have held or it has given back half of its gain.
    """

    def __init__(self, bench: Bench, pool: Pool, child: Candidate, checks: int, rng: random.Random) -> None:
        self._bench = bench
        self._pool = pool
        self._child = child
        self._parent = pool.candidates[child.parents[0]]
        self._checks = checks
        self._rng = rng
        self.ran = self.fixed = self.broke = 0
        self._gain = 0.0

    def run(self) -> Fate:
        """Still `TRYING` if the budget ran out first."""
        aimed_at = self._child.cases
        if not self._compare(aimed_at):
            return Fate.TRYING
        expected = self._pool.expected(self._parent)
        passing = [position for position, mark in expected.items() if mark.passed and position not in aimed_at]
        among = self._rng.sample(passing, AT_RISK_AMONG) if len(passing) > AT_RISK_AMONG else passing
        queue = self._most_at_risk(among)[: PATIENCE * self._checks]
        # Losses among some of the cases stand for more among the rest. Where there is no rest, any net gain is real.
        floor, held = self._gain * MUST_KEEP * (len(queue) < len(passing)), 0
        while queue and self._gain > floor and held < self._checks:
            step, broke = queue[:STEP], self.broke
            if not self._compare(step):
                return Fate.TRYING
            held, queue = 0 if self.broke > broke else held + len(step), queue[STEP:]
        return Fate.ACCEPTED if self._gain > max(floor, 0) else Fate.DROPPED

    def _compare(self, positions: Sequence[int]) -> bool:
        """False if the budget did not stretch to all of them."""
        after = self._bench.measure(self._child, positions)
        before = self._pool.expected(self._parent)
        # A loss may be older than this candidate, so the parent must run the case too.
        worse = [position for position, mark in after.items() if mark.score < before[position].score]
        rerun = self._bench.measure(self._parent, worse)
        for old, new in paired(before | rerun, after, positions):
            self.ran += 1
            self.fixed += new.passed and not old.passed
            self.broke += old.passed and not new.passed
            self._gain = round(self._gain + new.score - old.score, 9)
        return (len(after), len(rerun)) == (len(positions), len(worse)) or self._bench.room() > 0

    def _most_at_risk(self, positions: Iterable[int]) -> list[int]:
        """One of each kind in turn, and first those that share most words with what the patch added or removed."""
        old, new = (
            Counter(word for node in self._child.nodes for word in words(self._pool.template(candidate, node)))
            for candidate in (self._parent, self._child)
        )
        changed = set((old - new) + (new - old))
        kinds = defaultdict(list)
        for position in sorted(
            positions, key=lambda p: self._rng.random() - len(changed.intersection(self._bench.profile(p).words))
        ):
            kinds[self._bench.profile(position).kind].append(position)
        return [position for turn in zip_longest(*kinds.values()) for position in turn if position is not None]

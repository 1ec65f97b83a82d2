"""Reflective prompt evolution (Agrawal et al., 2025, arXiv:2507.19457), spending its calls on failures.

All that a round decides follows from the candidates and marks so far, so a search can stop anywhere and go on.
"""

import random
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from itertools import takewhile
from typing import Protocol

from smithers_tui.engine.optimize.marks import Marks
from smithers_tui.engine.optimize.pool import Candidate, Fate, Pool
from smithers_tui.engine.optimize.race import Bench, Race

EXAMPLES = 5
MAX_UNUSABLE = 10
MAX_FRUITLESS = 25
STALLED = 3
RETRY_WEIGHT = 0.3
FEWEST_CHECKS = 4
MOST_CHECKS = 12
RUNS_PER_CHECK = 50


class Ending(StrEnum):
    SOLVED = "no case that it may learn from still fails"
    SPENT = "its share of the budget is spent"
    STOPPED = "it was stopped early"
    UNUSABLE = f"{MAX_UNUSABLE} proposals in a row were unusable"
    FRUITLESS = f"{MAX_FRUITLESS} proposals in a row brought no gain"
    BLAMELESS = "no failure passes through a prompt that may be changed"


class Lab(Bench, Protocol):
    def record(self, candidate: Candidate) -> None:
        """The candidate is new, or its fate is settled."""


Proposer = Callable[[Candidate, Marks], None]
"""Rewrites a new candidate's prompt in the light of its parent's failures, or rejects the candidate."""


class Search:
    def __init__(self, lab: Lab, pool: Pool, propose: Proposer, seed: int) -> None:
        self._lab = lab
        self._pool = pool
        self._propose = propose
        self._seed = seed
        self._begun = len(pool.candidates)
        # A small budget is better spent on more proposals than on being surer of each.
        self._checks = min(max(lab.room() // RUNS_PER_CHECK, FEWEST_CHECKS), MOST_CHECKS)

    def run(self) -> Ending:
        candidates = self._pool.candidates
        while self._lab.room() > 0:
            if candidates[-1].fate == Fate.TRYING:
                self._try(candidates[-1])
            elif self._in_a_row(Fate.REJECTED) >= MAX_UNUSABLE:
                return Ending.UNUSABLE
            elif self._in_a_row(Fate.REJECTED, Fate.DROPPED) >= MAX_FRUITLESS:
                return Ending.FRUITLESS
            elif ending := self._add_candidate(random.Random(f"{self._seed} {len(candidates)}")):
                return ending
        return Ending.SPENT

    def _in_a_row(self, *fates: Fate) -> int:
        latest_first = reversed(self._pool.candidates[self._begun :])
        return len(list(takewhile(lambda candidate: candidate.fate in fates, latest_first)))

    def _add_candidate(self, rng: random.Random) -> Ending | None:
        """Builds on the leader while that pays, and on the Pareto front once it stalls."""
        pool, best = self._pool, self._pool.ranked()[0]
        child = pool.merge(rng) if len(pool.templates) > 1 and pool.candidates[-1].fate == Fate.ACCEPTED else None
        if child and child.cases:
            child.cases = rng.sample(child.cases, min(len(child.cases), EXAMPLES))
        else:
            parent = pool.pick(rng) if self._in_a_row(Fate.DROPPED) >= STALLED else best
            aim = self._aim(parent, rng) or self._aim(parent := best, rng)
            if self._lab.room() < 1:
                return Ending.SPENT
            if aim is None:
                return self._nothing_to_aim_at(best)
            node, failures = aim
            child = Candidate(len(pool.candidates), [parent.number], dict(parent.patches), [node], list(failures))
            self._propose(child, failures)
        pool.candidates.append(child)
        self._lab.record(child)
        return None

    def _nothing_to_aim_at(self, best: Candidate) -> Ending | None:
        """Before calling it solved, runs the cases that were only taken to pass."""
        untried = [position for position in self._pool.cases if position not in self._lab.marks[best.number]]
        if self._lab.measure(best, untried[: 2 * self._checks]):
            return None
        return Ending.SOLVED if all(mark.passed for mark in self._pool.expected(best).values()) else Ending.BLAMELESS

    def _aim(self, parent: Candidate, rng: random.Random) -> tuple[str, Marks] | None:
        """The task to patch, and failures of this very parent that point to it. Fresh failures go first."""
        pool = self._pool
        tried = Counter((node, position) for each in pool.candidates for node in each.nodes for position in each.cases)
        blame: dict[str, dict[int, float]] = {}
        for position, mark in pool.expected(parent).items():
            for node in filter(pool.templates.__contains__, mark.suspects):
                weight = mark.suspects[node] * RETRY_WEIGHT ** min(tried[node, position], MAX_FRUITLESS)
                blame.setdefault(node, {})[position] = weight
        while blame:
            nodes = sorted(blame)
            (node,) = rng.choices(nodes, [sum(blame[node].values()) ** 2 for node in nodes])
            weights = blame.pop(node)
            queue = sorted(weights, key=lambda position: rng.expovariate(weights[position]))
            failures: Marks = {}
            while queue and (wanted := min(EXAMPLES, max(1, self._lab.room() // 2)) - len(failures)) > 0:
                marks = self._lab.measure(parent, queue[:wanted])
                failures |= {position: mark for position, mark in marks.items() if node in mark.suspects}
                del queue[:wanted]
            if failures:
                return node, failures
        return None

    def _try(self, child: Candidate) -> None:
        race = Race(self._lab, self._pool, child, self._checks, random.Random(f"{self._seed} race {child.number}"))
        child.fate = race.run()
        child.note = f"{race.ran} run: {race.fixed} fixed, {race.broke} broken" if race.ran else "no case had a verdict"
        child.score = self._pool.estimate(child)
        self._lab.record(child)

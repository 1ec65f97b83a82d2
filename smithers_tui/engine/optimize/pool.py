"""The candidates of a search, and what is known of each.

A candidate runs on few cases. On the others it is taken to do as its parent did, until a run says otherwise.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from smithers_tui.engine.optimize.marks import Marks, Score

CONTENDERS = 3


class Fate(StrEnum):
    """A rejected proposal never ran; a dropped one ran and lost."""

    TRYING = "trying"
    ACCEPTED = "accepted"
    DROPPED = "dropped"
    REJECTED = "rejected"


@dataclass
class Candidate:
    """A whole set of patches. It changes `nodes` of its first parent, in the hope of fixing `cases`.

    Number 0 is the workflow as it stands. `calls` had been spent, and `score` was its estimate, when it was settled.
    """

    number: int
    parents: list[int] = field(default_factory=list)
    patches: dict[str, str] = field(default_factory=dict)
    nodes: list[str] = field(default_factory=list)
    cases: list[int] = field(default_factory=list)
    rationale: str = ""
    fate: str = Fate.TRYING
    note: str = ""
    calls: int = 0
    score: float | None = None


class Pool:
    """`templates` are the prompts that may change, by task, and `marks` are by candidate number.

    Only `cases` are ever looked at, which keeps the held-out ones out.
    """

    def __init__(
        self, candidates: list[Candidate], templates: Mapping[str, str], marks: Mapping[int, Marks], cases: list[int]
    ) -> None:
        self.candidates = candidates
        self.templates = templates
        self._marks = marks
        self.learn_from(cases)

    def learn_from(self, cases: list[int]) -> None:
        """Each must have a mark at the baseline."""
        self.cases = cases
        self._baseline = {position: self._marks[0][position] for position in cases}
        self._score = Score.of(self._baseline.values())
        self._estimates: dict[int, tuple[int, float]] = {}

    @property
    def accepted(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.fate == Fate.ACCEPTED]

    def template(self, candidate: Candidate, node: str) -> str:
        return candidate.patches.get(node, self.templates[node])

    def history(self, candidate: Candidate, node: str) -> list[Candidate]:
        """The rewrites that made the candidate's prompt for this task, oldest first."""
        rewrites = []
        while parents := [self.candidates[number] for number in candidate.parents]:
            heirs = [parent for parent in parents if parent.patches.get(node) == candidate.patches.get(node)]
            rewrites += [candidate] * (not heirs)
            candidate = (heirs or parents)[0]
        return rewrites[::-1]

    def ancestry(self, candidate: Candidate) -> list[Candidate]:
        """From the candidate itself back to number 0, by first parents."""
        line = [candidate]
        while line[-1].parents:
            line.append(self.candidates[line[-1].parents[0]])
        return line

    def _news(self, candidate: Candidate) -> Marks:
        """What it and its ancestors have shown since the baseline."""
        return {
            p: mark
            for each in self.ancestry(candidate)[-2::-1]
            for p, mark in self._marks[each.number].items()
            if p in self._baseline
        }

    def expected(self, candidate: Candidate) -> Marks:
        """Each case's mark under the nearest ancestor that ran it."""
        return self._baseline | self._news(candidate)

    def estimate(self, candidate: Candidate) -> float:
        """Asked for after every run, so it is worked out only when the candidate or an ancestor has new marks."""
        known = sum(len(self._marks[each.number]) for each in self.ancestry(candidate))
        if self._estimates.get(candidate.number, (None,))[0] != known:
            news = self._news(candidate)
            was, now = Score.of(self._baseline[position] for position in news), Score.of(news.values())
            score = Score(*(whole - old + new for whole, old, new in zip(self._score, was, now, strict=True)))
            self._estimates[candidate.number] = known, score.value
        return self._estimates[candidate.number][1]

    def ranked(self) -> list[Candidate]:
        return sorted(self.accepted, key=lambda candidate: (-self.estimate(candidate), -candidate.number))

    def winner(self) -> Candidate:
        """Number 0 unless another is ahead of it.

        A candidate whose race was cut short counts if it got past its own cases, or has no rival.
        """
        root, best, last = self.candidates[0], self.ranked()[0], self.candidates[-1]
        credible = last.fate == Fate.TRYING and (best is root or len(self._marks[last.number]) > len(last.cases))
        return max([root, best, *[last] * credible], key=self.estimate)

    def _fronts(self, among: list[Candidate]) -> tuple[dict[int, set[int]], list[float]]:
        """For each case, the candidates that do best on it; and every candidate's estimate, by number."""
        expected = {candidate.number: self.expected(candidate) for candidate in among}
        fronts = {}
        for position in self.cases:
            scores = {number: marks[position].score for number, marks in expected.items()}
            top = max(scores.values())
            fronts[position] = {number for number, score in scores.items() if score == top}
        estimates = [self.estimate(each) if each.fate == Fate.ACCEPTED else 0.0 for each in self.candidates]
        return fronts, estimates

    def pick(self, rng: random.Random) -> Candidate:
        """Pareto selection by case, among the leading candidates."""
        from gepa.gepa_utils import select_program_candidate_from_pareto_front

        fronts, estimates = self._fronts(self.ranked()[:CONTENDERS])
        return self.candidates[select_program_candidate_from_pareto_front(fronts, estimates, rng)]

    def merge(self, rng: random.Random) -> Candidate | None:
        """Joins two branches that improved different tasks, if that makes something new."""
        from gepa.gepa_utils import find_dominator_programs
        from gepa.proposer.merge import sample_and_attempt_merge_programs_by_common_predictors

        fronts, estimates = self._fronts(self.ranked()[: 2 * CONTENDERS])
        programs = [{**self.templates, **candidate.patches} for candidate in self.candidates]
        # The library draws ancestors in proportion to their scores, which must not all be zero.
        weights = [estimate + 1e-9 for estimate in estimates]
        contenders = sorted(find_dominator_programs(fronts, estimates))  # type: ignore[no-untyped-call]
        parents = [candidate.parents for candidate in self.candidates]
        found = sample_and_attempt_merge_programs_by_common_predictors(
            weights, rng, contenders, ([], []), programs, parents
        )
        if found is None or found[0] in programs:
            return None
        program, pair = found[0], sorted(found[1:3], key=lambda number: -estimates[number])
        stronger, weaker = (self.expected(self.candidates[number]) for number in pair)
        return Candidate(
            len(self.candidates),
            pair,
            {node: text for node, text in program.items() if text != self.templates[node]},
            [node for node, text in program.items() if text != programs[pair[0]][node]],
            [position for position in self.cases if weaker[position].score > stronger[position].score],
        )

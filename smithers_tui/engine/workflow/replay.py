"""The journal of an interrupted run, handed back call by call as the workflow runs again."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from smithers_tui.engine.errors import HarnessFault
from smithers_tui.engine.secrets import unmask_json
from smithers_tui.engine.workflow.records import NESTED, Attempt, AttemptState, callers

SETTLE_SECONDS = 1.0


class Replay:
    def __init__(self, recorded: Sequence[Attempt]) -> None:
        self._calls: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in recorded:
            result = attempt.result_json and unmask_json(attempt.result_json)
            self._calls[attempt.call].append(attempt._replace(result_json=result))
        self._nested: dict[str, list[Attempt]] = defaultdict(list)
        for call, attempts in self._calls.items():
            for caller in callers(call):
                self._nested[caller] += attempts
        self.iterations = {(attempt.node, attempt.iteration) for attempt in recorded}
        self._owed = _must_recur(recorded)
        self._caught_up = asyncio.Event()

    def claim(self, key: str) -> list[Attempt]:
        """The attempts already made at this call."""
        if self._owed.pop(key, None) and not self._owed:
            self._caught_up.set()
        return self._calls.get(key, [])

    def nested_in(self, key: str) -> list[Attempt]:
        return self._nested.get(key, [])

    async def check(self, doing: str) -> None:
        """Before new work: give parallel branches a moment, then insist that the record has been replayed."""
        if self._owed:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._caught_up.wait(), SETTLE_SECONDS)
        if self._owed:
            raise HarnessFault(
                f"the record has a call of {next(iter(self._owed.values()))} that the workflow did not repeat "
                f"before {doing}",
                code="REPLAY_MISMATCH",
                remedy="Keep clocks, randomness and I/O inside tasks. If the workflow has changed, start a new run.",
            )


def _must_recur(recorded: Sequence[Attempt]) -> dict[str, str]:
    """Finished top-level calls, less those that may have been the workflow's answer to an unfinished one."""
    finished = {attempt.call for attempt in recorded if attempt.state == AttemptState.FINISHED}
    owed = {}
    for attempt in recorded:
        if attempt.call not in finished and attempt.state not in (AttemptState.FAILED, AttemptState.WAITING):
            break
        if attempt.state == AttemptState.FINISHED and NESTED not in attempt.call:
            owed[attempt.call] = attempt.node
    return owed

"""Which prompts a failure points to."""

from collections.abc import Sequence

from smithers_tui.engine.suite.results import CaseResult
from smithers_tui.engine.workflow.records import Attempt

UPSTREAM = 0.3
UPSTREAM_AND_RIGHT = 0.03


def suspects(result: CaseResult, attempts: Sequence[Attempt], checked_outputs: Sequence[str]) -> dict[str, float]:
    """A weight for each agent task that ran, up to the first thing that went wrong.

    That is the earliest task with a wrong output or an error; failing that, the end of the run, which the judge
    reads. The last prompt before it weighs most, and one whose own output was checked and right weighs least.
    """
    wrong = {d.path[0] for assertion in result.grade.assertions for d in assertion.differences if d.path}
    crashed = {link.node for link in result.error.chain()} if result.error else set()
    first = next((i for i, each in enumerate(attempts) if each.name in wrong or each.node in crashed), len(attempts))
    prompted = [attempt for attempt in attempts[: first + 1] if attempt.prompt_json is not None]
    weights = {
        attempt.node: UPSTREAM_AND_RIGHT if attempt.name in checked_outputs else UPSTREAM for attempt in prompted
    }
    # A task that gave a wrong output later on may have a fault of its own.
    weights |= {each.node: UPSTREAM for each in attempts if each.name in wrong and each.prompt_json is not None}
    if prompted:
        weights[prompted[-1].node] = 1.0
    return weights or {attempt.node: UPSTREAM for attempt in attempts if attempt.prompt_json is not None}

"""The message that ends a job, whether its runner lived to send it or not."""

from smithers_tui.engine.runner.protocol import Finished
from smithers_tui.engine.secrets import stored
from smithers_tui.engine.suite.results import Grade
from smithers_tui.engine.workflow.records import Outcome, RunRecord


def finished(key: int, record: RunRecord, outcome: Outcome, grade: Grade) -> Finished:
    judgement = grade.judgement
    score = judgement.score if judgement and judgement.scored else None
    usage = outcome.usage.plus(judgement.usage) if judgement else outcome.usage
    graded = (stored(grade.to_json()), grade.verdict.value, grade.why, grade.cause, score)
    return Finished(key, record, *graded, usage, outcome.stuck)

"""A run that fails for lack of a file that is here, but that its worker was not sent, has no verdict."""

import json
import os
import re
from pathlib import Path

from smithers_tui.engine.cluster.paths import Roots
from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.runner.finish import finished
from smithers_tui.engine.runner.protocol import Finished
from smithers_tui.engine.suite.grading import decide
from smithers_tui.engine.suite.results import Grade
from smithers_tui.engine.workflow.records import Failure, Fault

_REMEDY = "Workers get only the files that git tracks, and no .env. Add it with `git add`, or run without --scheduler."


def unless_unsent(done: Finished, roots: Roots) -> Finished:
    outcome = done.record.outcome() if "NotFoundError" in (done.record.error_json or "") else None
    if not (outcome and outcome.error):
        return done
    here = (name for link in outcome.error.chain() for name in _wanted(link, roots))
    name = next((name for name in here if os.path.exists(Path(roots.ours, name))), None)  # noqa: PTH110
    if name is None:
        return done
    fault = Fault("FILE_NOT_SENT", f"{name} is on this machine, and not on the worker", _REMEDY, outcome.error.node)
    outcome, grade = outcome._replace(faults=(fault,)), Grade.from_json(json.loads(done.grade_json))
    record = done.record._replace(faults_json=dumps(outcome.faults))
    return finished(done.key, record, outcome, decide(grade.assertions, grade.judgement, fault, outcome))


def _wanted(error: Failure, roots: Roots) -> list[str]:
    """Python ends both messages with the name that it looked for."""
    if not (quoted := re.search(r"'([^']+)'$", error.message)):
        return []
    if error.code == "ModuleNotFoundError":
        return [quoted[1].replace(".", "/") + ending for ending in (".py", "/__init__.py")]
    return [quoted[1].removeprefix(f"{roots.theirs}/")] if error.code == "FileNotFoundError" else []

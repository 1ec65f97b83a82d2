"""Makes a run's actual values the case's expectation, by editing that one case in its file."""

import codecs
import copy
import json
from pathlib import Path
from typing import Any, NamedTuple

from smithers_tui.engine import limits
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import decode, read_bytes, replacing
from smithers_tui.engine.jsontext import digest, dumps, size, too_deep
from smithers_tui.engine.project import Project
from smithers_tui.engine.store import results, runs, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import SuiteRun
from smithers_tui.engine.suite.case_file import load_cases
from smithers_tui.engine.suite.cases import parse_case
from smithers_tui.engine.suite.differences import Difference, bare, without_bookkeeping
from smithers_tui.engine.suite.discovery import suite_options
from smithers_tui.engine.suite.grading import check
from smithers_tui.engine.suite.matchers import is_matcher, misuses
from smithers_tui.engine.suite.matching import MISSING, NoRows
from smithers_tui.engine.suite.results import Assertion, Row, Verdict
from smithers_tui.engine.suite.slugs import slug
from smithers_tui.engine.triage.splice import splice
from smithers_tui.engine.workflow.records import Outcome

MAX_PASSES = 20


class Edit(NamedTuple):
    """One case's text before and after, and the whole file both ways."""

    path: Path
    shown: str
    case_id: str
    line: int
    old_source: str
    new_source: str
    before: bytes
    after: bytes

    def reversed(self) -> "Edit":
        return self._replace(
            old_source=self.new_source, new_source=self.old_source, before=self.after, after=self.before
        )

    def apply(self) -> None:
        if read_bytes(self.path, self.shown) != self.before:
            raise InvalidInput(f"{self.shown} has changed meanwhile, so it was left alone.")
        with replacing(self.path) as file:
            file.write(self.after)


def propose_accept(project: Project, store: Store, run: SuiteRun, row: Row) -> Edit:
    """Raises `InvalidInput`, with the reason, if there is nothing that could rightly be accepted."""
    if row.verdict != Verdict.FAIL or row.run_key is None:
        raise InvalidInput(_NOTHING.get(row.verdict, "This case has no result yet."))
    record = runs.run_record(store, row.run_key)
    if record.timed_out or row.flaky:
        raise InvalidInput(f"This case {'is flaky' if row.flaky else 'ran out of time'}, so it has no value to accept.")
    path = project.root / run.cases_path
    before, cases = read_bytes(path, run.cases_path), load_cases(path, run.cases_path)
    entry = next((entry for entry in cases.entries if entry.id == row.case_id), None)
    if entry is None or entry.meaning != row.meaning or cases.digest != digest(before):
        raise InvalidInput(f"This case has changed in {run.cases_path} since it ran. Run it again first.")
    data = json.loads(entry.source)
    accepted = accepting(data, record.outcome())
    if accepted is data:
        raise InvalidInput("Only the judge failed this case. Edit its rubric or the prompt.")
    if dumps(accepted).count("[redacted ") > entry.source.count("[redacted "):
        raise InvalidInput("The actual value holds a key, which must not go into a case file.")
    source, text = splice(entry.source, accepted), decode(before, run.cases_path)
    if size(source) > limits.VALUE_BYTES or too_deep(source):
        raise InvalidInput("The actual value is too large or too deeply nested for a case. Expect a part of it.")
    text = text[: entry.start] + source + text[entry.start + len(entry.source) :]
    after = codecs.BOM_UTF8 * before.startswith(codecs.BOM_UTF8) + text.encode()
    return Edit(path, run.cases_path, entry.id, entry.line, entry.source, source, before, after)


def propose_for_latest(project: Project, suite: str | None, case_id: str) -> Edit:
    """From the last run of the suite that graded this case."""
    with Store(project.root, create=False) as store:
        name = suite_options(project, project.settings(), store, {"suite": suite} if suite else {}).suite or ""
        for run in suite_runs.history(store, name):
            if (row := results.row_of_case(store, run.id, slug(case_id, 40), 0)) and row.verdict:
                return propose_accept(project, store, run, row)
    raise InvalidInput(f'The suite "{name}" has no result for a case "{case_id}".')


_NOTHING: dict[str | None, str] = {
    Verdict.PASS: "This case passes already.",
    Verdict.INCONCLUSIVE: "This case is inconclusive: a fault hid its real value.",
}


def accepting(case: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    """The case with the least change that makes its assertions pass; the same object if they do already."""
    for _ in range(MAX_PASSES):
        failed = [assertion for assertion in check(parse_case(case), outcome).assertions if not assertion.passed]
        if not failed:
            return case
        expected = copy.deepcopy(case.get("expected") or {})
        for assertion in failed:
            _accept(expected, assertion, outcome)
        case = {**case, "expected": expected}
    raise InvalidInput("This expectation cannot be rewritten safely. Edit the case by hand.")


def _accept(expected: dict[str, Any], assertion: Assertion, outcome: Outcome) -> None:
    name = assertion.name
    if name == "output":
        expected[name] = without_bookkeeping(outcome.snapshot)
    elif name == "outputContains":
        if assertion.more or any(not difference.source for difference in assertion.differences):
            expected[name] = literally(without_bookkeeping(outcome.snapshot))
        else:
            # From the back, so that taking out an element moves none that is still to come.
            for difference in reversed(assertion.differences):
                _accept_difference(expected[name], difference)
    elif name == "errorContains":
        if outcome.error:
            expected[name] = outcome.error.message or outcome.error.code
        else:
            del expected[name]
    else:
        expected[name] = assertion.actual
        if name == "status" and outcome.error:
            # Without this, the case would pass for any failure at all.
            expected.setdefault("errorContains", outcome.error.message or outcome.error.code)


def _accept_difference(expected: Any, difference: Difference) -> None:
    *steps, last = difference.source
    for step in steps:
        if step == "$every" and is_matcher(expected):
            raise InvalidInput("$every has several actual values here. Edit the case by hand.")
        expected = expected[step]
    actual = difference.actual
    if actual is MISSING and isinstance(expected, list):
        del expected[int(last)]
    elif actual is MISSING:
        expected[last] = {"$absent": True}
    elif len(difference.path) == 1 and isinstance(actual, list) and not isinstance(actual, NoRows):
        expected[last] = literally([bare(row) for row in actual])
    else:
        expected[last] = literally(actual)


def literally(value: Any) -> Any:
    """Data that looks like a matcher is escaped."""
    if isinstance(value, list):
        return [literally(item) for item in value]
    if not isinstance(value, dict):
        return value
    if is_matcher(value) or any(misuses(dict.fromkeys(value))):
        return {"$literal": value}
    return {key: literally(item) for key, item in value.items()}

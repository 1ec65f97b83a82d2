"""A report file, ours or upstream's, read so that it can be compared, merged or shown like any run.

Only a light row for each case stays in memory. The rest waits in a temporary file, so the report may be a pipe,
or be replaced meanwhile.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, Self

from smithers_tui.engine.compare.json_stream import CHUNK, JsonStream
from smithers_tui.engine.compare.report_results import Item, case_from, result_from, row_from
from smithers_tui.engine.compare.report_shape import head_problem, result_problem
from smithers_tui.engine.errors import HarnessFault, InvalidInput, StorageError
from smithers_tui.engine.jsontext import digest, dumps, encodable
from smithers_tui.engine.store import results, runs, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import Kind, State, SuiteRun
from smithers_tui.engine.suite.report import SCHEMA_VERSION
from smithers_tui.engine.suite.results import CaseResult, Row, Tally
from smithers_tui.engine.workflow.info import TaskInfo, WorkflowInfo
from smithers_tui.engine.workflow.records import Outcome, RunRecord, Spend

_SIDES = frozenset(("input", "output"))


class Report:
    """A report file, or what `eval --format json` printed. `head` is all but its results. Use it in a `with`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.head: dict[str, Any] = {}
        self.rows: list[Row] = []
        self._spool = SpooledTemporaryFile(CHUNK)  # noqa: SIM115
        self._offsets = [0]
        self._included: set[str] = set()
        self._problem: str | None = None
        with ExitStack() as unless_read:
            unless_read.push(self)
            self._read()
            self._check()
            unless_read.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def _read(self) -> None:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                stream = JsonStream(file)
                if stream.peek() != "{":
                    stream.value()
                    raise self._refusal("it is not a JSON object")
                self._read_object(stream)
                stream.end()
        except OSError as error:
            raise InvalidInput(f"Cannot read {self.path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise self._refusal("it is not UTF-8 text") from None
        except (ValueError, RecursionError) as error:
            raise self._refusal(f"it is not valid JSON ({error})") from None

    def _read_object(self, stream: JsonStream) -> None:
        for key in stream.keys():  # noqa: SIM118
            if key == "eval" and "results" not in self.head and stream.peek() == "{":
                self._read_object(stream)
            elif key == "results" and stream.peek() == "[":
                self.head[key] = []
                for _ in stream.elements():
                    self._add(*stream.value())
            else:
                self.head[key] = stream.value()[0]

    def _add(self, item: Any, text: str) -> None:
        """A problem waits, since the head may yet show that the file is from a newer release."""
        self._problem = self._problem or result_problem(item, text, len(self.rows))
        if self._problem:
            return
        with self._well_formed():
            self.rows.append(row_from(item, len(self.rows)))
        self._included |= _SIDES & item.keys()
        try:
            self._offsets.append(self._offsets[-1] + self._spool.write(text.encode()))
        except OSError as error:
            raise StorageError(f"Cannot copy {self.path} to the temporary folder: {error.strerror}.") from None

    def _check(self) -> None:
        if isinstance(version := self.head.get("schemaVersion"), int) and version > SCHEMA_VERSION:
            raise InvalidInput(f"{self.path} is from a newer smithers-tui. Upgrade to open it.")
        if problem := head_problem(self.head) or self._problem:
            raise self._refusal(problem)
        for case, times in Counter(row.case_id for row in self.rows).most_common(1):
            if times > 1:
                raise self._refusal(f'it has the case "{case}" {times} times')

    def _refusal(self, problem: str) -> InvalidInput:
        return InvalidInput(f"{self.path} is not a report of `smithers eval`: {problem}.")

    @contextmanager
    def _well_formed(self) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            raise self._refusal(f"it has no {error}") from None
        except (LookupError, TypeError, ValueError, AttributeError, HarnessFault):
            raise self._refusal("its contents have the wrong shape") from None

    @cached_property
    def run(self) -> SuiteRun:
        head = self.head
        models, prompts, judge = head.get("models", {}), head.get("prompts", {}), head.get("judge")
        tasks = [TaskInfo(node, node, 0, "", 0, models.get(node), prompts.get(node)) for node in models | prompts]
        return SuiteRun(
            suite=encodable(head["suiteId"]),
            label=encodable(head["runLabel"] or ""),
            kind=Kind.REPORT,
            workflow_path=encodable(head["workflowPath"]),
            cases_path=encodable(head["casesPath"]),
            report_path=encodable(str(self.path)),
            partial=bool(head.get("partial")),
            cause="",
            started_at_ms=head["startedAtMs"],
            options_json=dumps({f"include_{side}": side in self._included for side in _SIDES}),
            workflow_json=dumps(WorkflowInfo("", tasks, bool(judge), judge, [], {}, {}, {}, "").to_json()),
            git_commit=encodable(head.get("gitCommit") or "") or None,
            tally=Tally.of(row.verdict for row in self.rows),
            spending={purpose: Spend.from_json(spend) for purpose, spend in head.get("spending", {}).items()},
            state=State.FINISHED,
            finished_at_ms=head["finishedAtMs"],
        )

    def item(self, row: Row) -> Item:
        """The result as the file has it."""
        start, end = self._offsets[row.position : row.position + 2]
        self._spool.seek(start)
        item: Item = json.loads(self._spool.read(end - start))
        return item

    def result(self, row: Row | None) -> CaseResult | None:
        with self._well_formed():
            return result_from(self.item(row), row) if row else None

    def stored(self, root: Path, rows: Iterable[Row]) -> tuple[Store, SuiteRun]:
        """A store of its own that holds these cases, for what draws from a store. The caller closes it."""
        with ExitStack() as unless_filled, self._well_formed():
            store = unless_filled.enter_context(Store(root, temporary=True))
            with store.writing():
                run = suite_runs.add_suite_run(store, self.run)
                for row in rows:
                    _put(store, run, row, self.item(row))
            unless_filled.pop_all()
        return store, run


def open_report(path: Path, root: Path) -> tuple[Store, SuiteRun]:
    """The caller closes the store."""
    with Report(path) as report:
        return report.stored(root, report.rows)


def _put(store: Store, run: SuiteRun, row: Row, item: Item) -> None:
    result, source = result_from(item, row), dumps(case_from(item))
    outcome = Outcome(result.status, result.output, result.error, (), False, result.duration_ms, result.usage)
    key, grade = runs.begin_run(store, result.run_id, run.workflow_path, run.id).key, result.grade
    runs.end_run(store, key, RunRecord.of(outcome, dumps(result.input)))
    grade_id = results.add_grade(store, run.id, row.position, key, dumps(grade.to_json()))
    links = {"digest": digest(source), "origin": run.id, "run_key": key, "grade_id": grade_id}
    results.add_cases(store, [(digest(source), source)])
    results.put_rows(store, run.id, [row._replace(why=grade.why, cause=grade.cause, **links)])  # type: ignore[arg-type]

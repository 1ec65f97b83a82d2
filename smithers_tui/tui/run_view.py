"""A suite run as the screens see it: from the store, then kept up to date by its events."""

from collections import Counter

from smithers_tui.engine.store import results
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import State, SuiteRun
from smithers_tui.engine.suite import events
from smithers_tui.engine.suite.results import Row, Tally, Verdict


class RunView:
    """`store` is set for a run that is not in the project's store, such as an opened report.

    `earlier` holds each case's last result before this run, with that run's id; `fixed` and `broke` go by it.
    """

    def __init__(self, run: SuiteRun, rows: list[Row], store: Store | None = None) -> None:
        self.run = run
        self.rows = rows
        self.store = store
        self.spend = run.spend
        self.running: dict[int, dict[str, events.TaskRunning]] = {}
        self.touched: set[int] = set()
        self.earlier: dict[str, tuple[int, Row]] = {}
        self.fixed: list[str] = []
        self.broke: list[str] = []
        self.chosen = sum(not row.carried for row in rows)
        self._verdicts = Counter(row.verdict for row in rows)
        self._index = {row.position: index for index, row in enumerate(rows)}

    @classmethod
    def stored(cls, store: Store, run: SuiteRun) -> "RunView":
        return cls(run, results.rows(store, run.id), None if store.on_disk else store)

    def follow_on(self, before: "RunView") -> None:
        if before.store is None and before.run.suite == self.run.suite and before.run.id != self.run.id:
            self.earlier = before.earlier | {row.case_id: (before.run.id, row) for row in before.rows if row.verdict}

    @property
    def live(self) -> bool:
        return self.run.state == State.RUNNING

    @property
    def tally(self) -> Tally:
        """Of every listed case, carried ones too."""
        return Tally(len(self.rows), *(self._verdicts[verdict] for verdict in Verdict))

    def index_of(self, position: int) -> int:
        return self._index[position]

    def apply(self, event: events.Event) -> None:
        match event:
            case events.TaskRunning():
                self.running.setdefault(event.position, {})[event.call] = event
                self.touched.add(event.position)
            case events.TaskEnded():
                self.running.get(event.position, {}).pop(event.call, None)
                self.touched.add(event.position)
            case events.CaseStarted():
                index = self._index[event.position]
                self.rows[index] = self.rows[index]._replace(run_key=event.run_key)
                self.running[event.position] = {}
                self.touched.add(event.position)
            case events.CaseFinished(row=row):
                index = self._index[row.position]
                self._verdicts[self.rows[index].verdict] -= 1
                self._verdicts[row.verdict] += 1
                self.rows[index] = row
                if earlier := self.earlier.get(row.case_id):
                    flip = (earlier[1].verdict, row.verdict)
                    self.fixed += [row.case_id] * (flip == (Verdict.FAIL, Verdict.PASS))
                    self.broke += [row.case_id] * (flip == (Verdict.PASS, Verdict.FAIL))
                self.running.pop(row.position, None)
                self.touched.add(row.position)
            case events.Spent():
                self.spend = event.spend
            case events.SuiteEnded():
                self.run = event.run
                self.touched.update(self.running)
                self.running.clear()

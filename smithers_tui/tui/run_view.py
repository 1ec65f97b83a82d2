"""A suite run as the screens see it: from the store, or kept up to date by its events."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from smithers_tui.engine.sequences import PAGE, Paged
from smithers_tui.engine.store import results
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import State, SuiteRun
from smithers_tui.engine.suite import events
from smithers_tui.engine.suite.results import Row, Tally, Verdict
from smithers_tui.engine.triage.flips import Flips

READ_AHEAD = 8 * PAGE
_POSITION = attrgetter("position")


class RunView:
    """`store` is set for a run that is not in the project's store, such as an opened report.

    `tally` is of every listed case, and `chosen` counts those that are not merely carried. `earlier` holds each
    case's last result before this run, with that run's id; `flips` go by it.
    """

    def __init__(self, run: SuiteRun, rows: Sequence[Row], counts: tuple[Tally, int] | None = None) -> None:
        tally, carried = counts or (Tally.of(row.verdict for row in rows), sum(row.carried for row in rows))
        self.run = run
        self.rows = rows
        self.chosen = len(rows) - carried
        self.store: Store | None = None
        self.spend = run.spend
        self.running: dict[int, dict[str, events.TaskRunning]] = {}
        self.touched: set[int] = set()
        self.earlier: dict[str, tuple[int, Row]] = {}
        self.flips = Flips()
        self._verdicts = tally.by_verdict()

    @classmethod
    def stored(cls, store: Store, run: SuiteRun) -> "RunView":
        """Opens at once, whatever its size: rows are read as they are wanted."""
        view = cls(run, results.paged_rows(store, run.id), results.count_rows(store, run.id))
        view.store = None if store.on_disk else store
        return view

    async def read_ahead(self) -> None:
        """Reads every row between key presses, so that a filter need not."""
        for start in range(0, len(self.rows), READ_AHEAD):
            await asyncio.sleep(0.004)
            list(self.rows[start : start + READ_AHEAD : PAGE])

    @property
    def rows_at_hand(self) -> Sequence[Row]:
        """All of them if that takes no query, so that any thread may ask; else none."""
        return () if isinstance(self.rows, Paged) and not self.rows.all_read else self.rows

    def follow_on(self, before: "RunView") -> None:
        if before.store is None and before.run.suite == self.run.suite and before.run.id != self.run.id:
            self.earlier = before.earlier | {row.case_id: (before.run.id, row) for row in before.rows if row.verdict}

    @property
    def live(self) -> bool:
        return self.run.state == State.RUNNING

    def awaits(self, row: Row) -> bool:
        return self.live and not (row.verdict or row.carried)

    @property
    def tally(self) -> Tally:
        return Tally(len(self.rows), *(self._verdicts[verdict] for verdict in Verdict))

    def index_of(self, position: int) -> int:
        if position < len(self.rows) and self.rows[position].position == position:
            return position
        return bisect_left(self.rows, position, key=_POSITION)

    def apply(self, event: events.Event) -> None:
        assert isinstance(self.rows, list), "only a run of this process has events"
        match event:
            case events.TaskRunning():
                self.running.setdefault(event.position, {})[event.call] = event
                self.touched.add(event.position)
            case events.TaskEnded():
                self.running.get(event.position, {}).pop(event.call, None)
                self.touched.add(event.position)
            case events.CaseStarted():
                index = self.index_of(event.position)
                self.rows[index] = self.rows[index]._replace(run_key=event.run_key)
                self.running[event.position] = {}
                self.touched.add(event.position)
            case events.CaseFinished(row=row):
                index = self.index_of(row.position)
                self._verdicts[self.rows[index].verdict] -= 1
                self._verdicts[row.verdict] += 1
                self.rows[index] = row
                if earlier := self.earlier.get(row.case_id):
                    self.flips.note(earlier[1].verdict, row)
                self.running.pop(row.position, None)
                self.touched.add(row.position)
            case events.Spent():
                self.spend = event.spend
            case events.SuiteEnded():
                self.run = event.run
                self.touched.update(self.running)
                self.running.clear()

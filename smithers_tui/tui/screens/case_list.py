"""The Run screen's list: which cases it holds, in what order, and how a row looks."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from smithers_tui.engine.suite.results import Row, Verdict
from smithers_tui.engine.triage.grouping import Group, by_cause, filtered
from smithers_tui.text.lines import Span
from smithers_tui.text.results import WORDS
from smithers_tui.text.tasks import running_text
from smithers_tui.text.units import duration
from smithers_tui.tui.run_view import RunView
from smithers_tui.tui.widgets.canvas import fit

STATE, JUDGE, TIME, PASSES = 7, 6, 7, 6
ROOM_FOR_WHY = 16
SAMPLE = 1000
"""The columns are sized by this many rows from each end."""


class CaseList:
    """Items are indexes into the view's rows, or the headings of groups.

    While the filter stands, a row that was listed stays listed and groups keep their order, so that a
    result arriving never pulls the list from under the cursor. `gist` gives a few words of a case's input, by digest.
    """

    def __init__(self, view: RunView, gist: Callable[[str], str]) -> None:
        self.view = view
        self._gist = lru_cache(maxsize=512)(gist)
        self.items: Sequence[int | Group] = range(len(view.rows))
        self._listed: dict[str, tuple[str, str | None]] = {}
        self._groups: list[tuple[str, str | None]] = []
        self._name_width = 0
        self._judged = self._repeated = False
        self.take(view)

    def take(self, view: RunView) -> None:
        """Go on with a later run of the same suite."""
        self.view, run = view, view.run
        ends = [*view.rows[:SAMPLE], *view.rows[-SAMPLE:]]
        self._name_width = max((len(row.case_id) for row in ends), default=0) + 2
        self._judged = run.workflow.judged or any(row.judge_score is not None for row in ends)
        self._repeated = run.options.get("repeat", 1) > 1 or any(row.repeats > 1 for row in ends)

    def arrange(
        self, query: str, *, red_only: bool, grouped: bool, containing: Callable[[str], set[str]], afresh: bool
    ) -> None:
        view = self.view
        if afresh:
            self._listed, self._groups = {}, []
        if not (query or red_only or grouped):
            self.items = range(len(view.rows))
            return
        fitting = filtered(
            [row for row in view.rows if row.red] if red_only or grouped else view.rows, query, containing
        )
        self._listed |= {row.case_id: (row.cause, row.verdict) for row in fitting}
        if not grouped:
            self.items = [index for index, row in enumerate(view.rows) if row.case_id in self._listed]
            return
        keys = dict.fromkeys([*self._groups, *((group.cause, group.verdict) for group in by_cause(fitting))])
        groups = {key: Group(*key, []) for key in keys}
        for row in view.rows:
            if key := self._listed.get(row.case_id):
                groups[key].rows.append(row)
        self._groups = list(keys)
        items: list[int | Group] = []
        for group in groups.values():
            items += [group, *(view.index_of(row.position) for row in group.rows)] if group.rows else []
        self.items = items

    def row(self, index: int) -> Row | None:
        item = self.items[index] if index < len(self.items) else None
        return self.view.rows[item] if isinstance(item, int) and item < len(self.view.rows) else None

    def group(self, index: int) -> Group | None:
        item = self.items[index] if index < len(self.items) else None
        return item if isinstance(item, Group) else None

    def find(self, fits: Callable[[Row], bool]) -> int | None:
        rows = self.view.rows
        return next((at for at, item in enumerate(self.items) if isinstance(item, int) and fits(rows[item])), None)

    def _widths(self, width: int) -> tuple[int, int]:
        """Of the case's name, and of the reason, which gets what a long enough row has left."""
        free = width - STATE - TIME - JUDGE * self._judged - PASSES * self._repeated
        name = max(6, min(self._name_width, 30))
        return (name, free - name) if free - name >= ROOM_FOR_WHY else (free, 0)

    def header(self, width: int) -> str:
        if self._groups:
            return f"  {self._header(width - 2)}"
        return self._header(width)

    def _header(self, width: int) -> str:
        name, why = self._widths(width)
        figures = "PASS".rjust(PASSES) * self._repeated + "JUDGE".rjust(JUDGE) * self._judged + "TIME".rjust(TIME)
        return f"{'STATE':<{STATE}}{'CASE':<{name}}{figures}{('  INPUT' if self._groups else '  WHY') * bool(why)}"

    def draw(self, index: int, width: int) -> list[Span]:
        if group := self.group(index):
            fixed = sum(row.verdict == Verdict.PASS for row in group.rows)
            count = f"{fixed} of {len(group.rows)} fixed:" if fixed else f"{len(group.rows)}×"
            return [(f"{count} ", WORDS[group.verdict][1]), (_shortened(group.cause, width - len(count) - 1), "bold")]
        row = self.row(index)
        if row is None:
            return []
        return [("  ", ""), *self._draw(row, width - 2)] if self._groups else self._draw(row, width)

    def _draw(self, row: Row, width: int) -> list[Span]:
        name, why = self._widths(width)
        if row.verdict is None:
            return self._unfinished(row, min(name, self._name_width))
        word, role = ("FLAKY", "fail") if row.flaky else WORDS[row.verdict]
        # Under a heading the reason is known, and what tells the cases apart is their input.
        said = self._gist(row.digest) if self._groups and why else _shortened(row.why, why - 2)
        passes = f"{row.passes}/{row.repeats}".rjust(PASSES) * self._repeated
        judge = ("" if row.judge_score is None else f"{row.judge_score:.2f}").rjust(JUDGE) * self._judged
        took = "earlier" if row.carried else "reused" if row.reused else duration(row.duration_ms)
        spans: list[Span] = [(word.ljust(STATE), role), (fit(row.case_id, name), "dim" if row.carried else "")]  # type: ignore[list-item]
        return [
            *spans,
            (passes + judge, ""),
            (took.rjust(TIME), "dim"),
            (fit(f"  {said}", why), "dim"),
        ]

    def _unfinished(self, row: Row, name: int) -> list[Span]:
        tasks = self.view.running.get(row.position)
        if tasks is None:
            earlier = self.view.earlier.get(row.case_id)
            was = f"was {WORDS[earlier[1].verdict][0]}" if earlier else ""
            word, said = ("QUEUED", was) if self.view.awaits(row) else ("–", "not finished")
            return [(word.ljust(STATE) + fit(row.case_id, name) + said, "dim")]
        return [
            ("RUN".ljust(STATE), "run"),
            (fit(row.case_id, name), ""),
            (", ".join(map(running_text, tasks.values())), "run"),
        ]


def _shortened(why: str, room: int) -> str:
    """Where `path is value` does not fit, the value tells rows apart and the path seldom does."""
    path, found, value = why.partition(" is ")
    return value if len(why) > room and found and " " not in path and value[:1] in '"[{0123456789' else why

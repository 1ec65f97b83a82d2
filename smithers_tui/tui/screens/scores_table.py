"""The Scores screen's lists and judges. A narrow table drops columns, but never count, sampling or errors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from smithers_tui.engine.scoring.aggregates import TREND_POINTS, Aggregate
from smithers_tui.engine.store.marks import Agreement
from smithers_tui.engine.store.scores_reading import Entry
from smithers_tui.text.lines import Line, Span, line
from smithers_tui.text.scores import agreement_line, figure, sampling, score_badge, scorer_label, sparkline
from smithers_tui.text.units import age
from smithers_tui.tui.widgets.canvas import fit, width_of

_JUDGES = 2
_LONGEST_NAME = 24
_SHORTEST_REASON = 30
_SPARK = TREND_POINTS // 2


class Column(NamedTuple):
    title: str
    width: int
    cell: Callable[[Aggregate], Span]
    right: bool = True


def table_columns(rows: Sequence[Aggregate], width: int) -> list[Column]:
    def name(title: str, text: Callable[[Aggregate], str]) -> Column:
        longest = max(width_of([(shown, "")]) for shown in (title, *map(text, rows)))
        return Column(
            title, min(_LONGEST_NAME, longest), lambda of: (text(of), "" if title == "SCORER" else "dim"), False
        )

    def statistic(title: str) -> Column:
        return Column(title.upper(), max(4, len(title)), lambda of: (figure(getattr(of, title)), "dim"))

    names = [name("SCORER", scorer_label), name("NODE", lambda of: of.node or "")]
    if len({of.workflow for of in rows}) > 1:
        names.append(name("WORKFLOW", lambda of: (of.workflow or "").removeprefix(".smithers/workflows/")))
    digits = len(f"{max((of.count for of in rows), default=0):,}")
    figures = [
        Column("COUNT", max(5, digits), lambda of: (f"{of.count:,}", "")),
        Column("MEAN", 4, lambda of: (figure(of.mean), "bold")),
        *map(statistic, ("min", "p50", "max", "stddev")),
        Column("SAMPLING", 8, lambda of: (sampling(of.rates), "dim")),
        Column("ERRORS", 6, lambda of: (f"{of.errors:,}", "incon" if of.errors else "dim")),
        Column("TREND", _SPARK, lambda of: (sparkline(of, _SPARK), "run"), False),
    ]

    def spare() -> int:
        return width + 2 - sum(column.width + 2 for column in (*names, *figures))

    for title in ("STDDEV", "MAX", "MIN", "P50", "TREND"):
        figures = [column for column in figures if spare() >= 0 or column.title != title]
    while spare() < 0 and (widest := max(names, key=lambda column: column.width)).width > 1:
        names[names.index(widest)] = widest._replace(width=widest.width - 1)
    extra = max(0, min(3, spare() // len([*names, *figures])))
    return [column._replace(width=column.width + extra) for column in (*names, *figures)]


def table_header(columns: Sequence[Column]) -> str:
    return "  ".join(fit(column.title, column.width, right=column.right) for column in columns)


def table_row(of: Aggregate, columns: Sequence[Column]) -> list[Span]:
    cells = ((column, *column.cell(of)) for column in columns)
    return [(f"{fit(text, column.width, right=column.right)}  ", role) for column, text, role in cells]


def entry_header(width: int) -> str:
    return f"{'SCORE':<7}{'RUN':<{width - 11}}{'AGE':>4}"


def entry_row(entry: Entry, case: tuple[str, str] | None, width: int, now_ms: int) -> list[Span]:
    """An eval run goes by its `case` and suite run, which say more than its id."""
    word, role = score_badge(entry)
    name, suite_run = (case[0], f" {fit(case[1], width // 3).rstrip()}") if case else (entry.run_id, "")
    room = width - 12 - width_of([(suite_run, "")])
    name = fit(name, room).rstrip()
    room -= width_of([(name, "")])
    reason = "  " + " ".join((entry.reason or "")[: 2 * width].split()) if room >= _SHORTEST_REASON else ""
    when = f"{age(now_ms - entry.scored_at_ms):>5}"
    return [(f"{word:<7}", role), (name, ""), (fit(reason, room) + suite_run + when, "dim")]


def judge_lines(judges: Sequence[Agreement], width: int) -> list[Line]:
    """A row for each. Where it is tight, the kinds of mistake go first, and then the end of the model's name."""
    lines = []
    for judge in judges[:_JUDGES]:
        if width_of((whole := agreement_line(judge)).spans) <= width:
            lines.append(whole)
            continue
        label, _, figures, _ = whole.spans
        name = fit(judge.model, max(8, width - width_of([label, figures]))).rstrip()
        lines.append(line(label, (name, "key"), figures))
    more = f"`smithers scores --aggregate` lists all {len(judges):,} judges."
    return lines + [line((more, "dim"))] * (len(judges) > _JUDGES)

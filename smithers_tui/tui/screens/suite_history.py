"""How a suite's past runs are drawn."""

from collections.abc import Sequence

from smithers_tui.engine.store import results
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.suite_runs import State, SuiteRun
from smithers_tui.engine.suite.results import Tally
from smithers_tui.engine.workflow.records import now_ms
from smithers_tui.text.lines import BLANK, Line, Span, field, line
from smithers_tui.text.results import WORDS
from smithers_tui.text.units import age, count, plural
from smithers_tui.tui.widgets.canvas import columns, fit, meter

PLOT_ROWS = 6
CAUSES = 5


def tally_meter(tally: Tally, width: int) -> list[Span]:
    return meter([(tally.passed, "pass"), (tally.failed, "fail"), (tally.inconclusive, "incon")], tally.total, width)


def outcome_span(run: SuiteRun) -> Span:
    tally = run.tally
    if run.state == State.RUNNING:
        return f"RUN {_share(tally.done, tally.total)}", "run"
    if run.state != State.FINISHED:
        return f"STOPPED {_share(tally.done, tally.total)}", "incon"
    word, role = WORDS[tally.verdict]
    return f"{word} {_share(tally.passed, tally.total)}{' part' * run.partial}", role


def _share(some: int, total: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{some}/{total}" if total < 1000 else f"{some * 1000 // total / 10:g}%"


def _figure(number: int) -> str:
    return str(number) if number < 10_000 else count(number)


def _bar(width: int) -> int:
    return 12 if width > 60 else 6


def history_header(width: int) -> str:
    return f"{'RUN':<5}{'':<{_bar(width)}}{'PASS':>5}{'FAIL':>6}{'INCON':>6}{'AGE':>5}  NOTE"


def history_row(run: SuiteRun, width: int, *, baseline: bool = False) -> list[Span]:
    tally, label = run.tally, run.options.get("run_label")
    notes = [
        label and run.label,
        run.state != State.FINISHED and run.state,
        run.partial and plural(tally.total, "case"),
    ]
    pin: list[Span] = [("baseline ", "accent")] if baseline else []
    return [
        (fit(f"#{run.number}", 5), "accent" if baseline else ""),
        *tally_meter(tally, _bar(width)),
        (f"{_figure(tally.passed):>5}", "plus" if tally.passed else "dim"),
        (f"{_figure(tally.failed):>6}", "minus" if tally.failed else "dim"),
        (f"{_figure(tally.inconclusive):>6}", "incon" if tally.inconclusive else "dim"),
        (f"{age(now_ms() - run.started_at_ms):>5}  ", "dim"),
        *pin,
        (", ".join(str(note) for note in (*notes, run.cause) if note), "dim"),
    ]


def cause_lines(store: Store, run: SuiteRun) -> list[Line]:
    """What most of a run's red cases have in common."""
    reds = run.tally.failed + run.tally.inconclusive
    causes = results.commonest_causes(store, run.id, CAUSES) if reds else []
    lines: list[Line] = []
    for verdict, cause, cases in causes:
        label: Span = (("Red" * (not lines)).ljust(10), "dim")
        lines.append(Line(((f"{cases:,}× ", WORDS[verdict][1]), (cause, "")), (label,), clip=True))
    if rest := reds - sum(cases for *_, cases in causes):
        lines.append(field("", (f"and {rest:,} more", "dim")))
    return [BLANK, *lines] if lines else []


def plot_lines(runs: Sequence[SuiteRun], width: int) -> list[Line]:
    """The pass rate of each whole, finished run, oldest first."""
    whole = [
        run for run in runs if run.state == State.FINISHED and not run.partial and run.tally.passed + run.tally.failed
    ]
    whole = whole[: (width - 11) // 2][::-1]
    if len(whole) < 2:
        return []
    rates = [run.tally.passed / (run.tally.passed + run.tally.failed) for run in whole]
    thickness = 2 if len(whole) * 3 <= width - 11 else 1
    axis = ["Pass  100% ", *[""] * (PLOT_ROWS - 2), "0% "]
    plot = [
        line((f"{label:>11}", "dim"), (" ".join(cell * thickness for cell in row), "run"))
        for label, row in zip(axis, columns(rates, PLOT_ROWS), strict=True)
    ]
    return [BLANK, *plot, line((f"{'':>11}#{whole[0].number} to #{whole[-1].number}", "dim"))]

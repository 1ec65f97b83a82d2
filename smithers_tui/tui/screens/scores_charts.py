"""How one scorer's trend and distribution are drawn."""

from smithers_tui.engine.scoring.aggregates import DAY, Aggregate
from smithers_tui.text.lines import BLANK, Line, Span, line
from smithers_tui.text.scores import histogram_lines, standing_of
from smithers_tui.text.units import age, duration
from smithers_tui.tui.widgets.canvas import columns, side_by_side

ROWS = 5
_AXIS = 4
_SIDE_BY_SIDE = 72


def ago(ms: float) -> str:
    return "just now" if age(ms) == "now" else f"{age(ms)} ago"


def trend_lines(of: Aggregate, width: int, now_ms: int) -> list[Line]:
    """The mean over time, on a fixed scale from 0 to 1. A stretch with no score is a dot, never a zero."""
    step = max(1, (width - _AXIS) // len(of.trend))
    thickness = max(1, step - 1) if step > 2 else step
    plot = columns([point.mean or 0 for point in of.trend], ROWS)
    lines = []
    for label, row in zip(("1.0", *[""] * (ROWS - 2), "0.0"), plot, strict=True):
        gap: Span = (("·" if label == "0.0" else "").ljust(step), "track")
        bars: list[Span] = [
            gap if point.mean is None else ((cell * thickness).ljust(step), "run")
            for point, cell in zip(of.trend, row, strict=True)
        ]
        lines.append(line(*bars, lead=[(label.ljust(_AXIS), "dim")])._replace(clip=True))
    first, each = of.trend[0].start_ms, of.trend[1].start_ms - of.trend[0].start_ms
    span = each * len(of.trend)
    began, ended = ago(now_ms - first), ago(now_ms - first - span)
    title = line(("Mean over time", "bold"), (f"  {age(span) if span >= DAY else duration(span)} in all", "dim"))
    axis = began + ended.rjust(step * len(of.trend) - len(began) - (step - thickness))
    return [title, *lines, line((axis, "dim"), indent=_AXIS)._replace(clip=True)]


def chart_lines(of: Aggregate, width: int, now_ms: int) -> list[Line]:
    if not of.count:
        return [line(("Nothing to plot: ", "dim"), standing_of(of))]
    beside = width >= _SIDE_BY_SIDE
    each = (width - 3) // 2 if beside else width
    trend = trend_lines(of, each, now_ms)
    spread = [line(("Distribution", "bold")), *histogram_lines(of, each, ROWS if beside else 2 * ROWS)]
    return side_by_side(trend, spread, width) if beside else [*trend, BLANK, *spread]

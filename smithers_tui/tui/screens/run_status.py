"""The Run screen's two top rows: how far the run is, and what came of it."""

from smithers_tui.engine.store.suite_runs import Kind, State
from smithers_tui.engine.workflow.records import now_ms
from smithers_tui.text.comparisons import gate_lines
from smithers_tui.text.exit_codes import for_verdict
from smithers_tui.text.lines import Line, Span, block, line
from smithers_tui.text.results import tally_spans
from smithers_tui.text.rounds import flip_spans
from smithers_tui.text.units import count, duration, money, pass_rate, plural
from smithers_tui.tui.screens.suite_history import tally_meter
from smithers_tui.tui.widgets.bar import Item, Items
from smithers_tui.tui.workbench import Workbench

MAX_PROBLEM_LINES = 4
DOT: Span = (" · ", "dim")


def status_items(bench: Workbench, width: int) -> Items:
    paid = bench.watch_spend
    spent = f" {money(paid.cost_usd)}" if paid.cost_usd else f" {count(paid.calls)} calls" * bool(paid.calls)
    watch = [Item([(" ● watching", "run"), (spent, "dim")], "watch")] if bench.watching else []
    if (view := bench.view) is None:
        return [Item([(bench.flags.get("suite", ""), "bold")])], watch
    run, tally, spend = view.run, view.tally, view.spend
    name = f"{run.suite} (report)" if run.kind == Kind.REPORT else f"{run.suite} #{run.number}"
    took = now_ms() - run.started_at_ms if view.live else run.duration_ms
    items = [
        Item([(f"{name}  ", "bold")]),
        Item([*tally_meter(tally, 10 if width < 100 else 24), (f" {tally.done:,}/{tally.total:,}  ", "")]),
        Item(tally_spans(tally, short=width < 100)),
        Item([(f"{duration(took)}  ", "dim")]),
    ]
    if spend.calls:
        items.append(Item([(f"{count(spend.tokens)} tokens  ", "dim")]))
        items += [Item([(money(spend.cost_usd), "dim")])] * (spend.cost_usd is not None)
    return items, watch


def banner_lines(bench: Workbench) -> list[Line]:
    """Always at least a line while a run is open, so that the panes below never jump."""
    if (view := bench.view) is None:
        return []
    if bench.problem:
        first, *rest = block(bench.problem)[:MAX_PROBLEM_LINES]
        return [line(*first.spans, lead=[("ERROR ", "fail")]), *(line(*item.spans, indent=6) for item in rest)]
    run = view.run
    spans: list[Span]
    if bench.starting:
        spans = [("Loading the workflow…", "dim")]
    elif view.live and view.flips:
        spans = [
            (f"{run.cause}: " * bool(run.cause), "accent"),
            *flip_spans(view.flips.fixed, view.flips.broke, most=2),
            (" so far", "dim"),
        ]
    elif view.live:
        notes = [run.cause] if run.cause else run.workflow.notes
        spans = [(notes[0] if notes else f"Running on {', '.join(run.workflow.models) or 'no model'}", "dim")]
    elif run.state != State.FINISHED:
        spans = [
            (run.state.upper(), "incon"),
            (f" Finished work is kept. {'C continues' if run.kind == Kind.EVAL else 'f runs the rest'}.", "dim"),
        ]
    elif bench.gate:
        verdict, code = gate_lines(bench.gate)[-1], for_verdict(bench.gate.verdict)
        spans = [(f"exit {code.value}", "bold"), (": ", ""), *verdict.spans]
    elif bench.round and run.cause:
        spans = [(f"{run.cause}: ", "accent"), *flip_spans(bench.round.fixed, bench.round.broke, most=2)]
    else:
        code, left = for_verdict(run.tally.verdict), view.tally.total - view.tally.done
        did = f"{run.cause or 'reran ' + plural(view.chosen, 'case')}: " if view.chosen < len(view.rows) else ""
        spans = [(did, "accent"), (f"exit {code.value}", "bold"), DOT, (pass_rate(view.tally), "")]
        spans += [DOT, (f"{left:,} not finished: f runs them", "incon")] if left else []
        spans += [DOT, *flip_spans(view.flips.fixed, view.flips.broke, most=1)] if view.flips else []
        spans += [DOT, (run.report_path, "dim")] if run.report_path else []
    return [Line(tuple(spans), clip=True)]

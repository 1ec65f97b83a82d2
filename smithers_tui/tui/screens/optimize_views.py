"""What the Optimize screen lists and draws: a search under way, or the review of one artifact."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from smithers_tui.engine.optimize.artifact import Artifact, Evidence, Outcome, Step, plain_newlines
from smithers_tui.engine.optimize.library import Filed, both_results
from smithers_tui.engine.optimize.pool import Candidate, Fate
from smithers_tui.engine.optimize.progress import Phase
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.workflow.records import now_ms
from smithers_tui.text import optimizations as review
from smithers_tui.text.lines import BLANK, Line, Span, block, field, line
from smithers_tui.text.optimization_diff import prompt_diff
from smithers_tui.text.optimization_search import fate_span, origin, phase_spans, plan_lines, spend_parts, step_line
from smithers_tui.text.results import result_lines, tally_spans
from smithers_tui.text.units import age, plural
from smithers_tui.tui.page import WIDE
from smithers_tui.tui.screens.case_detail import input_lines
from smithers_tui.tui.screens.optimize_work import Live
from smithers_tui.tui.screens.suite_history import tally_meter
from smithers_tui.tui.widgets.bar import Item
from smithers_tui.tui.widgets.canvas import columns, fit, meter, side_by_side, width_of

PLOT_ROWS = 5
AXIS = 7
WORD = 11
WHY = 32
APPLIED: Span = ("APPLIED", "pass")
WELCOME = [
    line(
        "No rewritten prompts yet. An optimization rewrites a workflow's prompts in the light of its failing cases, ",
        "and keeps the rewrite only if the suite's score rises. You review it here before any file changes.",
    ),
    BLANK,
    line(
        "Press ",
        ("1", "run"),
        ", pick a suite, and press ",
        ("O", "run"),
        ". The plan is shown before anything is spent.",
    ),
]


class PatchRow(NamedTuple):
    node: str


class CaseRow(NamedTuple):
    word: Span
    case: Evidence


Row = PatchRow | CaseRow | Candidate | None
"""None is the summary."""


def review_rows(whole: Artifact, chosen: Artifact) -> list[Row]:
    """`chosen` is the artifact less the patches that are left out."""
    cases = [CaseRow(word, case) for word, case in review.changed_cases(chosen)]
    return [None, *map(PatchRow, whole.patches), *cases]


def row_name(row: Row) -> str:
    if isinstance(row, Candidate):
        return f"#{row.number} {', '.join(row.nodes) or 'baseline'}"
    return row.node if isinstance(row, PatchRow) else row.case.case_id if row else "Summary"


def review_row(row: Row, whole: Artifact, chosen: Artifact, width: int) -> list[Span]:
    if isinstance(row, CaseRow):
        held = whole.held_out is not None and row.case.case_id in whole.held_out.cases
        room = width - WORD - 9 * held
        name = fit(row.case.case_id, room).rstrip()
        room -= width_of([(name, "")])
        why = f"  {'was: ' * (row.word[1] == 'pass')}{row.case.why}" * bool(row.case.why and room >= WHY)
        return [
            (row.word[0].ljust(WORD), row.word[1]),
            (name, ""),
            (fit(why, room), "dim"),
            (" held out" * held, "accent"),
        ]
    if isinstance(row, PatchRow):
        old, new = (Counter(text.split()) for text in (whole.task(row.node).prompt or "", whole.patches[row.node]))
        included, flag = row.node in chosen.patches, "! " * bool(review.warnings(whole, row.node))
        added, removed = f" +{(new - old).total():,}", f" -{(old - new).total():,}"
        return [
            ("PATCH".ljust(WORD), "key") if included else ("LEFT OUT".ljust(WORD), "dim"),
            (flag, "incon"),
            (fit(row.node, width - WORD - len(f"{flag}{added}{removed} words")), "" if included else "dim"),
            (added, "plus"),
            (removed, "minus"),
            (" words", "dim"),
        ]
    before, after = chosen.baseline, review.measured(chosen)
    passes = f"{before.passed} → {after.passed} of {after.total} pass" if before and after else ""
    return [("SUMMARY".ljust(WORD), "bold"), (passes, "")]


def candidate_row(candidate: Candidate, width: int) -> list[Span]:
    word, role = fate_span(candidate)
    score = f"{candidate.score:.3f}" if candidate.score is not None and candidate.fate == Fate.ACCEPTED else ""
    return [
        (f"#{candidate.number}".ljust(5), "dim"),
        (word.ljust(10), role),
        (score.ljust(7), ""),
        (", ".join(candidate.nodes), ""),
        (f"  from {origin(candidate)}" * bool(candidate.parents), "dim"),
        (f"  {candidate.note}" * bool(candidate.note and width >= 70), "dim"),
    ]


def filed_row(filed: Filed, width: int) -> list[Span]:
    if (artifact := filed.artifact) is None:
        return [("UNREADABLE".ljust(14), "fail"), (filed.path.name, "")]
    word, role = APPLIED if filed.applied else review.verdict(artifact)
    before, after = artifact.baseline, review.measured(artifact)
    change = review.score_change(before, after, 2) if before and after else ""
    return [
        (word.replace("KEPT, UNCONFIRMED", "KEPT").removeprefix("KEPT, ").ljust(14), role),
        (fit(artifact.suite_id or filed.path.stem, width - 31), ""),
        (change.rjust(12), ""),
        (age(now_ms() - artifact.created_at_ms).rjust(5), "dim"),
    ]


def review_status(filed: Filed, artifact: Artifact, width: int) -> list[Item]:
    before, after, held = artifact.baseline, review.measured(artifact), artifact.held_out
    (word, role), applied = review.verdict(artifact), filed.applied
    items: list[list[Span]] = [[(f"{fit(artifact.suite_id or filed.path.stem, 24).rstrip()}  ", "bold")]]
    items += [[("APPLIED, " * applied, "pass"), (f"{word.removeprefix('KEPT, ') if applied else word}  ", role)]]
    if before and after:
        gain = after.score - before.score
        items += [
            [
                (f"{review.score_change(before, after)}  ", ""),
                (f"{gain:+.3f}  " * (width >= WIDE), "plus" if gain > 0 else "minus"),
            ]
        ]
        items += [[(f"{len(artifact.regressed)} regressed  ", "fail")]] * bool(artifact.regressed)
        items += [[(f"held out {review.score_change(held.baseline, held.optimized)}  " if held else "", "")]]
        items += [[(f"{len(artifact.fixed)} fixed  ", "plus")]] * bool(artifact.fixed)
    return [Item(spans) for spans in items]


def live_status(live: Live, width: int) -> list[Item]:
    progress, plan = live.progress, live.plan
    whole, calls = progress.phase in (Phase.BASELINE, Phase.VERIFYING), progress.calls
    bar = tally_meter(progress.tally, 12) if whole else meter([(calls, "run")], plan.max_calls, 12)
    return [
        Item([(f"{plan.suite.suite}  ", "bold"), *bar, ("  ", "")]),
        Item([*phase_spans(progress, short=width < WIDE), ("  ", "")]),
        *(Item([(f"{part}  ", "dim")]) for part in spend_parts(progress, plan.max_calls)),
        Item(tally_spans(progress.tally, short=True) if whole else []),
    ]


def plot_lines(steps: Sequence[Step | Candidate], calls: int, width: int) -> list[Line]:
    """The leading estimate against the calls spent, on the cases that the optimizer may see."""
    points = [(step.calls, step.score) for step in steps if step.fate == Fate.ACCEPTED and step.score is not None]
    if len(steps) < 2 or not points or calls <= points[0][0] or all(step.score is None for step in steps[1:]):
        return []
    scores, first, room = [score for _, score in points], points[0][0], max(10, width - AXIS)
    low, high = max(0.0, min(scores) - 0.05), min(1.0, max(scores) + 0.01)
    moments = (first + (calls - first) * (cell + 1) / room for cell in range(room))
    levels = [next(score for at, score in reversed(points) if at <= moment) for moment in moments]
    rows = columns([(level - low) / (high - low) for level in levels], PLOT_ROWS)
    axis = [f"{high:.2f}", *[""] * (PLOT_ROWS - 2), f"{low:.2f}"]
    plot = [line((label.ljust(AXIS), "dim"), (row, "run")) for label, row in zip(axis, rows, strict=True)]
    ends = f"{first:,}", plural(calls, "call")
    foot = line((" " * AXIS + ends[0] + ends[1].rjust(room - len(ends[0])), "dim"))
    return [line(("Estimated score", "bold"), ("  without the held-out cases", "dim")), *plot, foot, BLANK]


def candidate_lines(live: Live, candidate: Candidate, width: int, *, split: bool) -> list[Line]:
    progress, plan = live.progress, live.plan
    lines = plot_lines(progress.candidates, progress.calls, width)
    if not candidate.number:
        return [*lines, *plan_lines(plan)]
    parent = progress.candidates[candidate.parents[0]]
    lines += [step_line(candidate), *(block(candidate.rationale, "dim") if candidate.rationale else [])]
    for node in candidate.nodes if candidate.fate != Fate.REJECTED else ():
        old, new = (each.patches.get(node, plan.suite.info.templates[node]) for each in (parent, candidate))
        lines += [BLANK, *[line((node, "bold"))] * (len(candidate.nodes) > 1), *_diff(old, new, width, split)]
    return lines


def _diff(old: str, new: str, width: int, split: bool) -> Sequence[Line]:
    lines = prompt_diff(old, new)
    if not split:
        return lines
    rows: list[Line] = []
    removed: list[Line] = []
    for sign, group in groupby([*lines, BLANK], key=lambda item: item.lead[0][0] if item.lead else ""):
        if sign == "- ":
            removed = list(group)
        elif sign == "+ ":
            rows += side_by_side(removed, list(group), width)
            removed = []
        else:
            rows += side_by_side(removed, [], width) + side_by_side(same := list(group), same, width)
            removed = []
    return rows[:-1]


def patch_lines(artifact: Artifact, node: str, tab: str, width: int, *, split: bool, fold: bool) -> list[Line]:
    was, patch, warnings = artifact.task(node), artifact.patches[node], review.warning_lines(artifact, node)
    lines = [*warnings, *[BLANK] * bool(warnings)]
    if tab == "Why":
        return [*lines, *review.why_lines(artifact, node, None)]
    if tab == "Prompt":
        return [*lines, *block(plain_newlines(patch), fold=fold)]
    lines += [*_diff(was.prompt or "", patch, width, split), BLANK, *review.why_lines(artifact, node, 3, brief=True)]
    return [*lines, BLANK, line((f"Applying edits {was.location}.", "dim"))] if was.location else lines


def summary_lines(artifact: Artifact, width: int) -> list[Line]:
    lines = review.figure_lines(artifact)
    if optimizer := artifact.optimizer:
        model = optimizer.model if optimizer.model != "provider-default" else None
        lines += [field("Optimizer", "/".join(filter(None, (optimizer.provider, model))))]
    lines += [field("Artifact", artifact.artifact_path)] if artifact.artifact_path else []
    lines += [field("Note", note) for note in artifact.notes]
    if artifact.standing == Outcome.UNVERIFIED:
        return [*lines, *[BLANK] * bool(lines), line("r measures these patches on the whole suite.")]
    if len(artifact.lineage) > 1:
        lines += [BLANK, *plot_lines(artifact.lineage, max(step.calls for step in artifact.lineage), width)]
        lines += [line(("Candidates", "bold")), *map(step_line, artifact.lineage)]
    return lines


def case_lines(store: Store, artifact: Artifact, case: Evidence, width: int, *, split: bool) -> list[Line]:
    found = both_results(store, artifact, case.case_id)
    if len(found) < 2:
        return [line(case.why), line(("The runs are not in this store; the artifact's reports have them.", "dim"))]
    left, right = (
        [line((name, "bold")), *result_lines(result, passing_last=True)]
        for name, result in zip(("Baseline", "With the patches"), found, strict=True)
    )
    return [
        *(side_by_side(left, right, width) if split else [*left, BLANK, *right]),
        BLANK,
        *input_lines(found[0].input),
    ]

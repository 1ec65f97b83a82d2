"""An optimization's result, for review."""

from collections.abc import Sequence

from smithers_tui.engine.optimize.apply import Edit
from smithers_tui.engine.optimize.artifact import BY_HAND, Artifact, Evidence, Figures, Outcome
from smithers_tui.engine.optimize.quoting import frozen_text
from smithers_tui.engine.secrets import masked
from smithers_tui.text.exit_codes import Exit
from smithers_tui.text.lines import BLANK, Line, Role, Span, block, field, indented, line
from smithers_tui.text.optimization_diff import prompt_diff
from smithers_tui.text.units import count, money, plural

MAX_CASES_SHOWN = 20
EXITS = {Outcome.KEPT: Exit.OK, Outcome.NOTHING_TO_DO: Exit.OK, Outcome.INCONCLUSIVE: Exit.INCONCLUSIVE}
_WORDS: dict[Outcome, Span] = {
    Outcome.KEPT: ("KEPT, UNCONFIRMED", "incon"),
    Outcome.NOT_KEPT: ("NOT KEPT", "fail"),
    Outcome.INCONCLUSIVE: ("INCONCLUSIVE", "incon"),
    Outcome.NOTHING_TO_DO: ("NOTHING TO DO", "pass"),
    Outcome.UNVERIFIED: ("UNVERIFIED", "incon"),
}


def exit_code(artifact: Artifact) -> Exit:
    return EXITS.get(artifact.standing, Exit.FAILED)


def verdict(artifact: Artifact) -> Span:
    confirmed = artifact.standing == Outcome.KEPT and artifact.confirmed
    return ("KEPT, CONFIRMED", "pass") if confirmed else _WORDS[artifact.standing]


def reason(artifact: Artifact) -> str:
    if artifact.standing == Outcome.UNVERIFIED:
        return "A score belongs to a whole set of patches, and this set has not been measured."
    return artifact.reason or "It records no held-out test, so the gain could be noise or overfitting."


def measured(artifact: Artifact) -> Figures | None:
    """The score of these very patches."""
    return None if artifact.standing == Outcome.UNVERIFIED else artifact.optimized


def score_change(before: Figures, after: Figures, digits: int = 3) -> str:
    return f"{before.score:.{digits}f} → {after.score:.{digits}f}"


def _compared(before: Figures, after: Figures) -> list[Span]:
    gain = after.score - before.score
    role: Role = "plus" if gain > 0 else "minus" if gain < 0 else "dim"
    passes = f"  {before.passed} → {after.passed} of {after.total} pass"
    return [(score_change(before, after), "bold"), (f"  {gain:+.3f}", role), (passes, "dim")]


def spend_rows(artifact: Artifact) -> list[tuple[str, str]]:
    """The calls for each purpose that had any."""
    rows = []
    for purpose, spend in artifact.spend.items():
        paid = f", {count(spend.tokens.total)} tokens, {money(spend.cost_usd)}" * bool(spend.tokens.total)
        rows += [(purpose, plural(spend.calls, "call") + paid)] * bool(spend.calls)
    return rows


def figure_lines(artifact: Artifact) -> list[Line]:
    before, after, lines = artifact.baseline, measured(artifact), []
    if before and after:
        held = artifact.held_out
        lines += [field("Suite", *_compared(before, after))]
        lines += [field("Held out", *(_compared(held.baseline, held.optimized) if held else [("none", "dim")]))]
        if tokens := artifact.tokens_per_case:
            lines += [field("Tokens", f"{count(tokens.before)} → {count(tokens.after)} a case")]
    elif before and before.total and artifact.standing != Outcome.UNVERIFIED:
        lines += [field("Baseline", f"{before.score:.3f}", (f"  {before.passed} of {before.total} pass", "dim"))]
    for index, (purpose, spent) in enumerate(spend_rows(artifact)):
        lines += [field("Spent" * (index == 0), (purpose.ljust(10), "dim"), spent)]
    return lines


def changed_cases(artifact: Artifact) -> list[tuple[Span, Evidence]]:
    """Regressions first, however much the total rose."""
    groups: list[tuple[Span, list[Evidence]]] = [
        (("REGRESSED", "fail"), artifact.regressed),
        (("FIXED", "pass"), artifact.fixed),
        (("NO VERDICT", "incon"), artifact.inconclusive),
    ]
    return [] if artifact.standing == Outcome.UNVERIFIED else [(word, case) for word, cases in groups for case in cases]


def case_lines(artifact: Artifact, limit: int | None = MAX_CASES_SHOWN) -> list[Line]:
    held, cases = set(artifact.held_out.cases if artifact.held_out else ()), changed_cases(artifact)
    lines = [
        line(
            case.case_id,
            ("  held out" * (case.case_id in held), "accent"),
            (f"  {'was: ' * (role == 'pass')}{case.why}" * bool(case.why), "dim"),
            lead=[(word.ljust(11), role)],
        )
        for (word, role), case in cases[:limit]
    ]
    return lines + _more(len(cases) - len(lines))


def _more(number: int) -> list[Line]:
    return [line((f"and {number:,} more", "dim"))] * (number > 0)


def warnings(artifact: Artifact, node: str) -> list[str]:
    """About case text that is frozen into a patch."""
    found = [
        f'The text of case {case_id} ("{text}") is frozen into this prompt, so every other case would be sent it too.'
        for case_id, text in frozen_text(artifact, node)
    ]
    samples, patch = artifact.task(node).prompt_samples, artifact.prompt_patches[node]
    if samples and not found and "{{" not in patch.prompt:
        found += [f"This is the prompt as rendered for case {samples[0].case_id}, with that case's text frozen in."]
    if patch.quotes:
        found += [f"It quotes the input of {', '.join(patch.quotes)}, so a pass there says little."]
    return found


def warning_lines(artifact: Artifact, node: str) -> list[Line]:
    return [line(text, lead=[("Warning: ", "incon")]) for text in warnings(artifact, node)]


def why_lines(artifact: Artifact, node: str, limit: int | None = MAX_CASES_SHOWN, *, brief: bool = False) -> list[Line]:
    """A patch has a reason for each rewrite that made it; `brief` gives only the last."""
    patch = artifact.prompt_patches[node]
    lines = block(patch.rationale or ("Written by hand." if patch.source == BY_HAND else "No reason is recorded."))
    lines = lines[-1:] if brief else lines
    if patch.failures:
        lines += [BLANK, line(("Failures that prompted it", "bold"))]
        lines += [line(each.case_id, (f"  {each.why}", "dim"), indent=2) for each in patch.failures[:limit]]
    return lines + indented(_more(len(patch.failures) - len(patch.failures[:limit])), 2)


def verdict_lines(artifact: Artifact) -> list[Line]:
    return [line(verdict(artifact), "  ", reason(artifact)), *figure_lines(artifact)]


def caution_lines(artifact: Artifact, limit: int = MAX_CASES_SHOWN) -> list[Line]:
    """What to know before applying it."""
    regressed = case_lines(artifact.model_copy(update={"fixed": [], "inconclusive": []}), limit)
    frozen = [item for node in artifact.patches for item in warning_lines(artifact, node)]
    return [*verdict_lines(artifact.model_copy(update={"spend": {}})), *regressed, *frozen]


def review_lines(artifact: Artifact) -> list[Line]:
    lines: list[Line] = []
    for node, patch in artifact.patches.items():
        was = artifact.task(node)
        lines += [line((node, "bold"), (f"  {was.location or ''}", "dim")), *warning_lines(artifact, node)]
        lines += [*prompt_diff(was.prompt or "", patch), BLANK, *indented(why_lines(artifact, node, 5), 2), BLANK]
    cases = case_lines(artifact)
    return [*lines, *cases, *[BLANK] * bool(cases), *verdict_lines(artifact)]


def edit_lines(edit: Edit) -> list[Line]:
    lines: list[Line] = []
    for file in edit.files:
        old, new = (masked(data.decode("utf-8-sig", "replace")) for data in (file.before, file.after))
        lines += [line((file.path, "bold")), *prompt_diff(old, new), BLANK]
    return lines


def sentence(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))

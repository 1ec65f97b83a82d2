"""The review as Markdown, for a pull request. Outside text goes only where nothing in it can be markup."""

import re
import shlex
from collections.abc import Iterable
from difflib import unified_diff

from smithers_tui.engine.optimize.artifact import Artifact, Figures, plain_newlines
from smithers_tui.text import optimizations
from smithers_tui.text.lines import Line, line, literal, plain_text


def _code(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{ticks} {literal(text)} {ticks}" if "`" in text else f"`{literal(text)}`"


def _fenced(lines: Iterable[Line], language: str = "text") -> str:
    text = plain_text(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}" if text else ""


def _row(name: str, before: Figures, after: Figures) -> str:
    cells = (f"{each.score:.3f} ({each.passed}/{each.total} pass)" for each in (before, after))
    return f"| {name} | {' | '.join(cells)} | {after.score - before.score:+.3f} |"


def _table(artifact: Artifact) -> str:
    before, after, held = artifact.baseline, optimizations.measured(artifact), artifact.held_out
    if not before or not after:
        return ""
    rows = ["| | Baseline | Optimized | Change |", "|---|---|---|---|", _row("Suite", before, after)]
    rows += [_row("Held out", held.baseline, held.optimized)] if held else []
    if tokens := artifact.tokens_per_case:
        rows += [
            f"| Tokens a case | {tokens.before:,.0f} | {tokens.after:,.0f} | {tokens.after - tokens.before:+,.0f} |"
        ]
    return "\n".join(rows)


def _diff(old: str, new: str) -> str:
    """Whole lines, which a reviewer must be able to read to their end."""
    rows = unified_diff(plain_newlines(old).split("\n"), plain_newlines(new).split("\n"), lineterm="")
    return _fenced(map(line, list(rows)[2:]), "diff")


def markdown(artifact: Artifact) -> str:
    parts = [
        f"## Prompt optimization of {_code(artifact.suite_id or artifact.id)}: {optimizations.verdict(artifact)[0]}",
        _fenced(map(line, [optimizations.reason(artifact), *artifact.notes])),
        _table(artifact),
    ]
    if cases := optimizations.case_lines(artifact, 100):
        parts += ["### Cases", _fenced(cases)]
    for node, patch in artifact.patches.items():
        was = artifact.task(node)
        parts += [f"### {_code(node)}" + (f" in {_code(was.location)}" if was.location else "")]
        parts += [_fenced(optimizations.warning_lines(artifact, node)), _diff(was.prompt or "", patch)]
        parts += [_fenced(optimizations.why_lines(artifact, node))]
    if spent := optimizations.spend_rows(artifact):
        parts += ["### Spent", "\n".join(f"- {_code(purpose)}: {text}" for purpose, text in spent)]
    if artifact.artifact_path:
        parts += [f"To apply it: {_code(shlex.join(['smithers', 'apply', artifact.artifact_path]))}"]
    return "\n\n".join(filter(None, parts)) + "\n"

"""Reads the optimizer model's answer."""

import re
from collections.abc import Sequence

from smithers_tui.engine.optimize.additions import with_additions
from smithers_tui.engine.optimize.guards import template_problem

RATIONALE = 600
MOST_RULES = 5
_FENCE = re.compile(r"[ \t]*(`{3,})[ \t]*([\w+.-]*)\s*")
_THOUGHT = re.compile(r"<(/?)(?:think|thinking|reasoning)>", re.IGNORECASE)
_RULE = re.compile(r"^[^\w\n]*(?:\d[^\w\n]*)?RULE(?: ?\d)?\**:\**(.*)$", re.IGNORECASE | re.MULTILINE)


class Unusable(Exception):
    """A reply that holds no proposal. The message completes "the proposal ..."."""


def read_rules(reply: str, current: str, *, cut_off: bool) -> tuple[str, str] | None:
    """The `current` template with the reply's rules added, and why. None if it gives none.

    Of a reply that is `cut_off`, only the lines that were finished count.
    """
    answer = _answer(reply, current)
    rules = [rule for rule in _RULE.findall(answer.rpartition("\n")[0] if cut_off else answer) if rule.strip()]
    text = with_additions(current, [rule for rule in dict.fromkeys(rules) if rule.strip() not in current][:MOST_RULES])
    if text != current:
        return text, "Added rules for the failing cases."
    # A model may give the whole prompt after all, with rules of the prompt's own in it.
    if rules and "```" not in answer:
        raise Unusable("repeats the current prompt")
    return None


def read_proposal(reply: str, current: str) -> tuple[str, str]:
    """The new template, with the margins and line ends of the `current` one, and what was said beside it."""
    answer, nested = _answer(reply, current).replace("\r\n", "\n"), "```" in current
    if not nested and answer.count("```") == 2:
        # A fence that shares its line with other text is given a line of its own.
        answer = re.sub(r"`{3,}(?:[\w+.-]*[ \t]*\n)?(.*?)`{3,}", r"\n```\n\1\n```\n", answer, flags=re.DOTALL)
    lines = answer.rstrip().split("\n")
    if sum(bool(_FENCE.fullmatch(text)) for text in lines) % 2 and lines[-1].strip() == "```":
        lines.pop()
    blocks = _blocks(lines)
    whole = [(-1, len(lines))] * (nested or not blocks)
    # The template's own fences may have been taken for a block, or for the end of one.
    outermost = [(blocks[0][0], blocks[-1][1])] if nested and blocks else []
    texts = {block: "\n".join(lines[block[0] + 1 : block[1]]).strip() for block in (*whole, *blocks, *outermost)}
    same = current.replace("\r\n", "\n").strip()
    start, end = max(reversed(texts), key=lambda b: (not template_problem(current, texts[b]), texts[b] != same))
    text = texts[start, end]
    if not text:
        raise Unusable("holds only reasoning" if _THOUGHT.search(reply) else "is empty")
    if text == same:
        raise Unusable("repeats the current prompt")
    prose = lines[: blocks[0][0]] + lines[blocks[-1][1] + 1 :] if start >= 0 else []
    text = text.replace("\n", "\r\n") if "\r\n" in current else text
    margins = current[: len(current) - len(current.lstrip())], current[len(current.rstrip()) :]
    return text.join(margins), " ".join(" ".join(prose).split())[:RATIONALE]


def _answer(reply: str, current: str) -> str:
    """The reply less the thinking that it opens with. Thinking tags later on belong to the prompt."""
    tags = list(_THOUGHT.finditer(reply))
    if not tags:
        return reply
    if tags[0][1]:
        return reply if tags[0][0] in current else reply[tags[0].end() :]
    if reply[: tags[0].start()].strip():
        return reply
    return next((reply[tag.end() :] for tag in tags if tag[1]), "")


def _blocks(lines: Sequence[str]) -> list[tuple[int, int]]:
    """The opening and closing line of each outermost fence. One with a language, or a shorter one, nests."""
    blocks, opened = [], list[tuple[int, int]]()
    for number, fence in enumerate(map(_FENCE.fullmatch, lines)):
        if fence and opened and not fence[2] and len(fence[1]) >= opened[-1][1]:
            start, _ = opened.pop()
            blocks += [(start, number)] * (not opened)
        elif fence:
            opened.append((number, len(fence[1])))
    if opened:
        raise Unusable("was cut off inside its fence")
    return blocks

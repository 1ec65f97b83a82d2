"""Finds the string literal that a task's prompt is written as, and spells a new text in the same style."""

import ast
import re
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from smithers_tui.engine.workflow.info import TaskInfo

_OPENING = re.compile(r"""([rRuU]?)('''|\"\"\"|'|")(\\\r?\n)?""")


class Literal(NamedTuple):
    """Where it lies, in bytes."""

    path: str
    start: int
    end: int


class NotLiteral(Exception):
    """The message completes "the prompt ..."."""


def _parse(source: bytes | str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def find_literal(task: TaskInfo, sources: Mapping[str, bytes]) -> Literal:
    """In the call that defines the task, or in a constant that it alone uses. `sources` are the project's modules."""
    if task.path not in sources:
        raise NotLiteral("is defined outside the project")
    trees = {path: _parse(source) for path, source in sources.items()}
    given = [
        keyword.value
        for call in ast.walk(trees[task.path])
        if isinstance(call, ast.Call) and call.lineno <= task.line <= (call.end_lineno or 0)
        for keyword in call.keywords
        if keyword.arg == "prompt"
    ]
    found = [(task.path, value) for value in given if _spells(value, task.template)]
    for name in filter(None, map(_name, given)):
        constants = [(path, value) for path, tree in trees.items() for value in _assigned(tree, name)]
        constants = [(path, value) for path, value in constants if _spells(value, task.template)]
        if constants and sum(_name(node) == name for tree in trees.values() for node in ast.walk(tree)) > 1:
            raise NotLiteral(f"is the constant {name}, which other code uses too")
        found += constants
    if len(found) != 1:
        raise NotLiteral("is built at run time")
    path, node = found[0]
    body = sources[path].removeprefix(BOM_UTF8)
    starts = list(accumulate(map(len, body.splitlines(keepends=True)), initial=len(sources[path]) - len(body)))
    assert node.end_lineno and node.end_col_offset
    return Literal(path, starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset)


def _spells(node: ast.AST, text: str | None) -> bool:
    return isinstance(node, ast.Constant) and node.value == text


def _name(node: ast.AST) -> str | None:
    """The name that an expression reads, as in `PROMPT` or `prompts.PROMPT`."""
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
        return node.id if isinstance(node, ast.Name) else node.attr
    return None


def _assigned(tree: ast.Module, name: str) -> Iterator[ast.expr]:
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            if [isinstance(target, ast.Name) and target.id for target in targets] == [name]:
                yield statement.value


def respell(source: bytes, literal: Literal, text: str) -> bytes:
    """`text` as a literal to put in that place, as like the old one as can be, so that a diff stays small."""
    old = source[literal.start : literal.end].decode()
    opening = _OPENING.match(old)
    assert opening
    prefix, quote, joined = opening[1], opening[2], "\\\n" * bool(opening[3])
    if len(quote) == 3:
        spellings = [f"{prefix}{quote}{text}{quote}"] * (prefix in ("r", "R"))
        spellings += [f"{quote}{joined}{_escaped(text, quote)}{quote}"]
    else:
        # Pieces on several lines stay so, a line of the prompt to each.
        margin = re.search(r"(?: ?\\)?\r?\n[ \t]*", old)
        pieces = re.findall(r"[^\n]*\n|[^\n]+", text) if margin else [text]
        between = margin[0].replace("\r", "") if margin else ""
        spellings = [between.join(f"{quote}{_escaped(piece, quote)}{quote}" for piece in pieces)]
    spelling = next(each for each in (*spellings, repr(text)) if _reads_as(each, text))
    return spelling.replace("\n", "\r\n" if b"\r\n" in source else "\n").encode()


def _escaped(text: str, quote: str) -> str:
    kept = "\n\t" if len(quote) == 3 else ""
    text = "".join(c if c in kept or (c.isprintable() and c != "\\") else repr(c)[1:-1] for c in text)
    closing = f"{quote[0]}(?={quote[:2]}|{quote[0]}?\\Z)" if len(quote) == 3 else quote
    return re.sub(closing, lambda found: f"\\{found[0]}", text)


def _reads_as(spelling: str, text: str) -> bool:
    try:
        (statement,) = _parse(f"({spelling})".encode()).body
    except (SyntaxError, ValueError):
        return False
    return isinstance(statement, ast.Expr) and _spells(statement.value, text)

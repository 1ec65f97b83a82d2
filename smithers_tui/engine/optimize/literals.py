"""Finds the string literal that a task's prompt is written as, and spells a new text in the same style."""

import ast
import re
import warnings
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from smithers_tui.engine.workflow.info import TaskInfo

_OPENING = re.compile(r"""([rRuU]?)('''|\"\"\"|'|")(\\\r?\n)?""")
_COMMENT = re.compile(r"#[^\r\n]*")
_STRING = "|".join(rf"{quote}(?:\\.|(?!{quote})[^\\])*+{quote}" for quote in ("'''", '"""', "'", '"'))
_PIECE = re.compile(rf"((?:[\s\\]|{_COMMENT.pattern})*+)([rRuU]?(?:{_STRING}))", re.DOTALL)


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


class _Piece(NamedTuple):
    """One of the strings that a literal is written as, and the space and comments before it."""

    gap: str
    spelling: str

    @property
    def value(self) -> str:
        with warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(self.spelling))


def respell(source: bytes, literal: Literal, text: str) -> bytes:
    """`text` as a literal to put in that place. Pieces that it begins or ends with stay, and so does every comment."""
    old = source[literal.start : literal.end].decode()
    newline = "\r\n" if b"\r\n" in source else "\n"
    pieces, head, tail = deque(map(_Piece._make, _PIECE.findall(old))), "", ""
    margins = (re.search(r"(?: ?\\)?\n[ \t]*\Z", _COMMENT.sub("", piece.gap).replace("\r\n", "\n")) for piece in pieces)
    margin = next((found[0] for found in margins if found), "")
    while len(pieces) > 1 and text[:-1].startswith(value := pieces[0].value):
        head, text = head + "".join(pieces.popleft()), text[len(value) :]
    while len(pieces) > 1 and text[1:].endswith(value := pieces[-1].value):
        tail, text = "".join(pieces.pop()) + tail, text[: len(text) - len(value)]
    first, *others = pieces
    comments = [comment + (margin or "\n") for piece in others for comment in _COMMENT.findall(piece.gap)]
    new = "".join(comments) + _spelled(text, first.spelling, margin)
    return (head + first.gap + new.replace("\n", newline) + tail).encode()


def _spelled(text: str, old: str, margin: str) -> str:
    """As like the `old` string as can be, so that a diff stays small. With a `margin`, a string to each line."""
    opening = _OPENING.match(old)
    assert opening
    prefix, quote, joined = opening[1], opening[2], "\\\n" * bool(opening[3])
    if len(quote) == 3:
        spellings = [f"{prefix}{quote}{text}{quote}"] * (prefix in ("r", "R"))
        spellings += [f"{quote}{joined}{_escaped(text, quote)}{quote}"]
    else:
        lines = re.findall(r"[^\n]*\n|[^\n]+", text) if margin else [text]
        spellings = [margin.join(f"{quote}{_escaped(line, quote)}{quote}" for line in lines)]
    return next(each for each in (*spellings, repr(text)) if _reads_as(each, text))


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

"""The files of a project that tools get to see: not its secrets, its history, or what git ignores."""

import os
import subprocess
from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

# Each is the folder that its patterns start from, with a slash, and whether they ignore a path in it.
_Rules = tuple[tuple[str, Callable[[str], bool | None]], ...]
_NEVER = ".git .smithers .env* __pycache__ *.baseline.json /evals/**/*.jsonl /evals/**/*.ndjson".replace(" ", "\n")


def visible(root: Path, hidden: Collection[Path] = (), start: Path | None = None) -> Iterator[os.DirEntry[str]]:
    """Each folder, then what it holds, in order of name. Links are listed and never followed.

    With `start`, only that path and what lies under it; nothing, if it is not to be seen.
    """
    never, left_out = (_prefix(root), _matcher(_NEVER)), set(map(str, hidden))

    def walk(folder: str, rules: _Rules, way: tuple[str, ...]) -> Iterator[os.DirEntry[str]]:
        rules += _rules(folder, ".gitignore")
        with os.scandir(folder) as found:
            entries = sorted((e for e in found if not way or e.name == way[0]), key=lambda entry: entry.name)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.path in left_out or _ignored(entry.path, is_folder, (*rules, never)):
                continue
            if is_folder and (not os.access(entry, os.R_OK | os.X_OK) or Path(entry, "pyvenv.cfg").exists()):
                continue
            if len(way) <= 1:
                yield entry
            if is_folder:
                yield from walk(entry.path, rules, way[1:])

    return walk(str(root), _inherited(root), (start or root).relative_to(root).parts)


def _prefix(folder: str | Path) -> str:
    return f"{str(folder).rstrip('/')}/"


@lru_cache(256)
def _matcher(patterns: str) -> Callable[[str], bool | None]:
    """Every case asks about the same paths, and each answer costs a search for every pattern."""
    spec = GitIgnoreSpec.from_lines(patterns.splitlines())
    return lru_cache(200_000)(lambda path: spec.check_file(path).include)


def _rules(folder: str | Path, name: str | Path) -> _Rules:
    file = Path(folder, name)
    return ((_prefix(folder), _matcher(file.read_text("utf-8-sig", "replace"))),) if file.is_file() else ()


@cache
def _users_ignore_file(top: Path) -> str:
    """What a user ignores in every repository is often what is private to them."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    command = ["git", "config", "--type=path", f"--default={default}", "core.excludesFile"]
    try:
        return os.fsdecode(subprocess.run(command, cwd=top, capture_output=True).stdout).rstrip("\n")
    except OSError:
        return ""


def _inherited(root: Path) -> _Rules:
    """A project may lie deep in a repository, whose rules reach it, unless they ignore the whole project."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return ()
    rules = _rules(top, _users_ignore_file(top)) + _rules(top, ".git/info/exclude")
    for folder in reversed(root.parents):
        if folder.is_relative_to(top):
            rules += _rules(folder, ".gitignore")
    return () if root != top and _ignored(str(root), True, rules) else rules


def _ignored(path: str, is_folder: bool, rules: _Rules) -> bool:
    """The last rule that speaks of the path decides."""
    for base, ignores in reversed(rules):
        if (verdict := ignores(path[len(base) :] + "/" * is_folder)) is not None:
            return verdict
    return False

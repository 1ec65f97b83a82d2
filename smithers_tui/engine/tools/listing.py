"""The files of a project that tools get to see: not its secrets, its history, or what git ignores."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

_Rules = tuple[tuple[Path, GitIgnoreSpec], ...]
_NEVER = (".git", ".smithers", ".env*", "__pycache__", "/evals/**/*.jsonl", "/evals/**/*.ndjson")


def visible(root: Path, hidden: Collection[Path] = ()) -> Iterator[os.DirEntry[str]]:
    """Each folder, then what it holds, in order of name. Links are listed and never followed."""
    never = GitIgnoreSpec.from_lines(_NEVER)

    def walk(folder: Path, rules: _Rules) -> Iterator[os.DirEntry[str]]:
        rules += _rules(folder, ".gitignore")
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        for entry in entries:
            path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
            if path in hidden or _ignored(path, is_folder, (*rules, (root, never))):
                continue
            if not is_folder:
                yield entry
            elif os.access(path, os.R_OK | os.X_OK) and not (path / "pyvenv.cfg").exists():
                yield entry
                yield from walk(path, rules)

    return walk(root, _inherited(root))


def _rules(folder: Path, name: str) -> _Rules:
    if not (folder / name).is_file():
        return ()
    return ((folder, GitIgnoreSpec.from_lines((folder / name).read_text("utf-8-sig", "replace").splitlines())),)


def _inherited(root: Path) -> _Rules:
    """A project may lie deep in a repository, whose rules reach it, unless they ignore the whole project."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    rules = _rules(top, ".git/info/exclude")
    for folder in reversed(root.parents):
        if folder.is_relative_to(top):
            rules += _rules(folder, ".gitignore")
    return () if root != top and _ignored(root, True, rules) else rules


def _ignored(path: Path, is_folder: bool, rules: _Rules) -> bool:
    """The last rule that speaks of the path decides."""
    for base, spec in reversed(rules):
        verdict = spec.check_file(f"{path.relative_to(base)}{'/' * is_folder}").include
        if verdict is not None:
            return verdict
    return False

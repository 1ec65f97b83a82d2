"""A user's project: where its root is, what `smithers.toml` says, and where its workflows are."""

import os
import re
import subprocess
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from smithers_tui.engine.agents.endpoints import ModelChoice, Price
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import read_text
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.suite.options import PATHS, check_options
from smithers_tui.engine.suite.slugs import slug

SETTINGS_FILE = "smithers.toml"
UPSTREAM_SUFFIX = ".tsx"
# Python comes first, so a workflow that has been ported keeps its id.
_WORKFLOW_MARKS = {
    ".py": re.compile(rb"^\s*@(?:\w+\.)?workflow\b", re.MULTILINE),
    UPSTREAM_SUFFIX: re.compile(rb"\bsmithers\("),
}
_PLACES = (".smithers/workflows/*", ".smithers/workflows/*/workflow", "workflows/*", "evals/*", "*")
_KINDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("model", "base_url", "api_key_env"), (lambda value: isinstance(value, str), "text")),
    "confirm_cost": (lambda value: type(value) in (int, float) and value >= 0, "a number, 0 or more"),
    "watch": (lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value), "a list of paths"),
    **dict.fromkeys(("defaults", "suites", "prices"), (lambda value: isinstance(value, dict), "a table")),
}


@dataclass(frozen=True)
class Settings:
    """`confirm_cost` is the estimate, in dollars, above which the TUI asks first. `watch` holds globs of data files."""

    model: ModelChoice = field(default_factory=ModelChoice)
    confirm_cost: float = 1.0
    watch: tuple[str, ...] = ()
    defaults: dict[str, Any] = field(default_factory=dict)
    suites: dict[str, dict[str, Any]] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)


class WorkflowRef(NamedTuple):
    """A workflow's file, and its function if the file has several."""

    path: Path
    name: str | None = None


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        """The nearest folder with `smithers.toml` or `.smithers`, within the repository and below home."""
        here = (start or Path.cwd()).resolve()
        for folder in (here, *here.parents):
            if (folder / SETTINGS_FILE).is_file() or ((folder / ".smithers").is_dir() and folder != Path.home()):
                return cls(folder)
            if (folder / ".git").exists():
                break
        return cls(here)

    @property
    def home(self) -> Path:
        return self.root / ".smithers"

    def show(self, path: Path | str) -> str:
        return os.path.relpath(path, self.root)

    def show_workflow(self, ref: WorkflowRef) -> str:
        return f"{self.show(ref.path)}:{ref.name}" if ref.name else self.show(ref.path)

    def git_commit(self) -> str | None:
        try:
            git = subprocess.run(
                ["git", "rev-parse", "HEAD"], cwd=self.root, capture_output=True, text=True, check=True
            )
        except (OSError, subprocess.CalledProcessError):
            return None
        return git.stdout.strip()

    def settings(self) -> Settings:
        path = self.root / SETTINGS_FILE
        if not path.exists():
            return Settings()
        try:
            data = _snake_keys(tomllib.loads(read_text(path, SETTINGS_FILE)))
        except tomllib.TOMLDecodeError as error:
            raise InvalidInput(f"{SETTINGS_FILE} is not valid TOML: {error}.") from None
        for key, value in data.items():
            if key not in _KINDS:
                hint = did_you_mean(key, _KINDS) or " Defaults for flags go under [defaults] or [suites.NAME]."
                raise InvalidInput(f'{SETTINGS_FILE}: "{key}" is not a setting.{hint}')
            if not _KINDS[key][0](value):
                raise InvalidInput(f'{SETTINGS_FILE}: "{key}" must be {_KINDS[key][1]}.')
        return Settings(
            ModelChoice(data.get("model"), data.get("base_url"), data.get("api_key_env")),
            data.get("confirm_cost", 1.0),
            tuple(map(self._watched, data.get("watch", ()))),
            self._flags(data.get("defaults", {}), "defaults"),
            {slug(name, 32): self._flags(table, f"suites.{name}") for name, table in data.get("suites", {}).items()},
            {model: _price(model, table) for model, table in data.get("prices", {}).items()},
        )

    def _watched(self, pattern: str) -> str:
        where = f'{SETTINGS_FILE}: "watch" has "{pattern}"'
        if self.root.is_relative_to(os.path.normpath(self.root / pattern)):
            raise InvalidInput(f"{where}, which would follow the store too. Name the data's own files or folder.")
        if any("**" in part and part != "**" for part in Path(pattern).parts):
            raise InvalidInput(f'{where}, but ** stands only for folders, as in "data/**/*.csv".')
        return pattern

    def _flags(self, table: Any, name: str) -> dict[str, Any]:
        where = f"{SETTINGS_FILE} [{name}]"
        if not isinstance(table, dict):
            raise InvalidInput(f"{where} must be a table of flags.")
        flags = check_options(_snake_keys(table), where).model_dump(exclude_unset=True)
        if "workflow" in flags and any(suffix in flags["workflow"] for suffix in _WORKFLOW_MARKS):
            flags["workflow"] = str(self.root / flags["workflow"])
        return {key: self.root / value if key in PATHS else value for key, value in flags.items()}

    def resolve_workflow(self, given: str) -> WorkflowRef:
        """A path, or an id in `.smithers/workflows`; either may end in `:name`."""
        target, _, name = given.rpartition(":") if re.search(r":\w+$", given) else (given, "", "")
        folder = self.home / "workflows"
        stems = (folder / target, folder / target / "workflow", Path(target, "workflow"))
        for path in (Path(target), *(Path(f"{stem}{suffix}") for suffix in _WORKFLOW_MARKS for stem in stems)):
            if os.path.isfile(path):  # noqa: PTH113 - a name that is too long is no file, and no error
                return WorkflowRef(path.resolve(), name or None)
        ids = [workflow_id(path) for path in self.workflows() if folder in path.parents]
        hint = did_you_mean(target, ids) or (f" Ids here: {', '.join(ids)}." if ids else " `smithers init` makes one.")
        raise InvalidInput(f'There is no workflow "{given}", as a file or in .smithers/workflows.{hint}')

    def workflows(self) -> list[Path]:
        """Files with a workflow in the usual places, found without importing them."""
        patterns = (f"{place}{suffix}" for suffix in _WORKFLOW_MARKS for place in _PLACES)
        files = (path for pattern in patterns for path in sorted(self.root.glob(pattern)))
        return [path for path in files if os.access(path, os.R_OK) and path.is_file() and _has_workflow(path)]


def workflow_id(path: Path) -> str:
    return path.parent.name if path.stem == "workflow" else path.stem


def _has_workflow(path: Path) -> bool:
    return _WORKFLOW_MARKS[path.suffix].search(path.read_bytes()) is not None


def _snake_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _price(model: str, table: Any) -> Price:
    if isinstance(table, dict) and table.keys() == {"input", "output"}:
        rates = (table["input"], table["output"])
        if all(type(rate) in (int, float) and 0 <= rate < float("inf") for rate in rates):
            return Price(*rates)
    raise InvalidInput(
        f'{SETTINGS_FILE}: write the price as "{model}" = {{ input = 3, output = 15 }}, a million tokens.'
    )

"""The flags of `smithers optimize`, and which of them an artifact passes on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from smithers_tui.engine.optimize.artifact import Artifact
from smithers_tui.engine.project import Project
from smithers_tui.engine.suite.options import PATHS, Count, Names, explain

HEURISTIC = "heuristic"
_PATHS = (*PATHS, "artifact", "report_dir", "verify")
# What an artifact may say about how it is verified. It grants nothing, such as the network or side effects.
_CARRIED = (
    *("suite", "max_cases", "seed", "holdout", "min_improvement", "include_input", "include_output"),
    *("agent_model", "judge_provider", "judge_model", "concurrency", "max_concurrency", "timeout"),
)


class SearchOptions(BaseModel):
    """The flags that `smithers eval` does not have."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    provider: str | None = None
    model: str | None = None
    artifact: Path | None = None
    report_dir: Path | None = None
    markdown: Path | None = None
    min_improvement: Annotated[float, Field(ge=0, le=1)] = 0.000001
    max_calls: Count | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None
    node: Names = ()
    resume: bool = False
    verify: Path | None = None


def split(given: Mapping[str, Any]) -> tuple[dict[str, Any], SearchOptions]:
    """The flags that `eval` has too, and the rest."""
    try:
        options = SearchOptions.model_validate(absolute(given))
    except ValidationError as error:
        raise explain(error, SearchOptions.model_fields) from None
    return {name: value for name, value in given.items() if name not in SearchOptions.model_fields}, options


def absolute(flags: Mapping[str, Any]) -> dict[str, Any]:
    paths = {name: value for name, value in flags.items() if name in _PATHS and isinstance(value, str | Path)}
    return {**flags, **{name: str(Path(path).absolute()) for name, path in paths.items()}}


def carried(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: flags[name] for name in _CARRIED if name in flags}


def flags_of(artifact: Artifact, project: Project) -> dict[str, Any]:
    """Those to verify it with."""
    paths = {"workflow": artifact.workflow_path, "cases": artifact.cases_path}
    return {name: str(project.root / path) for name, path in paths.items() if path} | carried(artifact.flags)

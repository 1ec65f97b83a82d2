"""Imports a user's workflow file. Only runners call this."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.workflow import sources
from smithers_tui.engine.workflow.attempt import DECLARING, Step
from smithers_tui.engine.workflow.definition import Workflow


def load_workflow(path: Path, name: str | None, root: Path) -> tuple[Workflow, list[Step]]:
    """The workflow, and the tasks that were defined while it loaded."""
    steps: list[Step] = []
    token = DECLARING.set(steps)
    try:
        workflow = _pick(_import(path, root), name, path)
        workflow.validator  # noqa: B018 - a signature that cannot be validated is a fault of the file, not of a case
    except InvalidInput as error:
        raise InvalidInput(str(error).replace(f"{root}/", "")) from None
    except BaseException as error:
        raise InvalidInput(_explain(error, path).replace(f"{root}/", "")) from None
    finally:
        DECLARING.reset(token)
    return workflow, steps


def _import(path: Path, root: Path) -> ModuleType:
    package = path.parent
    while (package / "__init__.py").is_file() and package != package.parent:
        package = package.parent
    sys.path[:0] = dict.fromkeys(map(str, (path.parent, package, root)))
    if package != path.parent:
        return importlib.import_module(".".join(path.relative_to(package).with_suffix("").parts))
    name = f"{path.stem}_workflow" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InvalidInput(f"{path} is no workflow. That is a .py file with a @workflow function, or a .tsx file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _pick(module: ModuleType, name: str | None, path: Path) -> Workflow:
    found = {key: value for key, value in vars(module).items() if isinstance(value, Workflow)}
    if name:
        if name not in found:
            raise InvalidInput(f'{path} has no workflow called "{name}".{did_you_mean(name, found)}')
        return found[name]
    own = {w: key for key, w in found.items() if w.function.__module__ == module.__name__}
    choices = own or {w: key for key, w in found.items()}
    if not choices:
        raise InvalidInput(f"{path} has no workflow. Put @workflow on an async function.")
    if len(choices) > 1:
        names = list(choices.values())
        raise InvalidInput(f"{path} has several workflows ({', '.join(names)}). Pick one, as in {path}:{names[0]}.")
    return next(iter(choices))


def _explain(error: BaseException, path: Path) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in sources.code]
    place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else str(path)
    detail = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        place, detail = f"{error.filename}:{error.lineno}", error.msg
    message = f"{place}: the workflow does not load: {type(error).__name__}: {detail}"
    if isinstance(error, ModuleNotFoundError):
        message += (
            f"\nA workflow runs in the Python that runs smithers ({sys.executable}). Install the package there, "
            "or install smithers-tui in your project's own environment, beside its packages."
        )
    return message

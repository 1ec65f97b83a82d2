"""Prompt templates. A prompt stays a template until the moment that it is sent."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError, meta
from jinja2.sandbox import SandboxedEnvironment

from smithers_tui.engine.errors import InvalidInput, RunError
from smithers_tui.engine.files import ABSENT, decode, read_bytes
from smithers_tui.engine.jsontext import digest
from smithers_tui.engine.workflow import sources


class _Environment(SandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` means the key of that name, as it would in JSON, and not the dict's method."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


_JINJA = _Environment(undefined=StrictUndefined, autoescape=False, keep_trailing_newline=True)


class Prompt(NamedTuple):
    """A template and where it was written: its own file, or the line that defines its task."""

    template: str
    path: str
    line: int
    in_own_file: bool


def load_prompt(source: str | Path, defined_in: str, line: int) -> Prompt:
    if isinstance(source, str):
        prompt = Prompt(source, defined_in, line, in_own_file=False)
    else:
        path = (Path(defined_in).parent / source).resolve()
        sources.prompts[str(path)] = ABSENT
        data = read_bytes(path, f"the prompt {path}")
        sources.prompts[str(path)] = digest(data)
        prompt = Prompt(decode(data, str(path)), str(path), 1, in_own_file=True)
    try:
        _compiled(prompt.template)
    except TemplateSyntaxError as error:
        line = error.lineno if prompt.in_own_file else line
        raise InvalidInput(f"{prompt.path}:{line}: the prompt is not a valid template: {error.message}") from None
    return prompt


@lru_cache(maxsize=512)
def _compiled(template: str) -> Template:
    compiled = _JINJA.from_string(template)
    # Each render copies these, and a plain dict copies ten times faster than Jinja's chain of them.
    compiled.globals = dict(compiled.globals)
    return compiled


def variables(template: str) -> set[str]:
    """The names that a template needs. Raises `InvalidInput` if it is not a template."""
    try:
        return meta.find_undeclared_variables(_JINJA.parse(template))
    except TemplateSyntaxError as error:
        raise InvalidInput(f"Line {error.lineno} is not valid in a template: {error.message}") from None


def render(template: str, values: dict[str, Any]) -> str:
    try:
        return _compiled(template).render(values)
    except TemplateError as error:
        problem = str(error)
    raise RunError("PROMPT_INVALID", f"{problem}; the task was called with: {', '.join(values) or 'nothing'}")

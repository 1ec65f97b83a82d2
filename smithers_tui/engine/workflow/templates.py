"""Jinja's sandbox, with bounds on work and size: a template that a model wrote cannot hang a run or fill memory."""

from collections.abc import Iterable, Iterator, Sized
from contextvars import ContextVar
from typing import Any, TypeVar

from jinja2 import StrictUndefined, Template, TemplateRuntimeError, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from smithers_tui.engine import limits

T = TypeVar("T")
MAX_NUMBER_BITS = 10_000
_steps: ContextVar[int] = ContextVar("smithers_template_steps", default=0)


def _step() -> None:
    _steps.set(taken := _steps.get() + 1)
    if taken > limits.TEMPLATE_STEPS:
        raise TemplateRuntimeError(f"the template takes more than {limits.TEMPLATE_STEPS:,} loop turns and calls")


def _check_length(length: int) -> None:
    if length > limits.VALUE_BYTES:
        raise TemplateRuntimeError(f"the template makes more than {limits.megabytes(limits.VALUE_BYTES)} of text")


def _joined(parts: Iterable[str]) -> str:
    kept, length = [], 0
    for part in parts:
        _check_length(length := length + len(part))
        kept.append(part)
    return "".join(kept)


# Taking the context keeps Jinja from running these two while it compiles.
@pass_context
def _counted(_: Context, items: Iterable[T]) -> Iterator[T]:
    for item in items:
        _step()
        yield item


@pass_context
def _measured(_: Context, text: str) -> str:
    _check_length(len(text))
    return text


class _Bounds(NodeTransformer):
    """The sandbox has no hook for loops or for `~`, so these are passed through a filter."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _through("_counted", node.iter)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return _through("_measured", self.generic_visit(node))


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class _Environment(SandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "**"))
    concat = staticmethod(_joined)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` means the key of that name, as it would in JSON, and not the dict's method."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _step()
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = (abs(left) - 1).bit_length() * right if operator == "**" and left else 0
            if max(bits, left.bit_length(), right.bit_length()) > MAX_NUMBER_BITS:
                raise TemplateRuntimeError("the template makes a number of thousands of digits")
        elif operator == "+" and isinstance(left, Sized) and isinstance(right, Sized):
            _check_length(len(left) + len(right))
        elif operator == "*":
            for items, times in ((left, right), (right, left)):
                if isinstance(items, Sized) and isinstance(times, int):
                    _check_length(len(items) * times)
        return super().call_binop(context, operator, left, right)


JINJA = _Environment(undefined=StrictUndefined, autoescape=False, keep_trailing_newline=True)
JINJA.filters.update(_counted=_counted, _measured=_measured)
del JINJA.globals["lipsum"]


def compile_template(source: str) -> Template:
    compiled = JINJA.from_string(_Bounds().visit(JINJA.parse(source)).set_environment(JINJA))
    # Each render copies these, and a plain dict copies ten times faster than Jinja's chain of them.
    compiled.globals = dict(compiled.globals)
    return compiled


def fill(template: Template, values: dict[str, Any]) -> str:
    _steps.set(0)
    return template.render(values)

"""A Jinja sandbox that stops a runaway template in about a second, even one that prints nothing."""

from collections.abc import Iterable, Sized
from typing import Any

from jinja2 import nodes, pass_context
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

MAX_CHARACTERS = 50_000_000
MAX_STEPS = 500_000
_MAX_BITS = 10_000


class _LimitingCodeGenerator(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        for loop in list(node.find_all(nodes.For)):
            loop.iter = self._wrap_in_filter("_counted", loop.iter)
        for assignment in list(node.find_all(nodes.Assign)):
            assignment.node = self._wrap_in_filter("_bounded", assignment.node)
        super().visit_Template(node, frame)

    def _wrap_in_filter(self, name: str, value: nodes.Node) -> nodes.Filter:
        return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno, environment=self.environment)


class LimitedEnvironment(SandboxedEnvironment):
    """A sandbox that limits steps (loop iterations and calls) and sizes. Reset `steps` before each rendering."""

    code_generator_class = _LimitingCodeGenerator
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.steps = 0
        # Taking the context keeps Jinja from running them as it compiles.
        self.filters["_counted"] = pass_context(lambda _, items: self._counted(items))
        self.filters["_bounded"] = pass_context(lambda _, value: _bounded(value))

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        self._count_steps(1)
        return super().call(context, function, *arguments, **options)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            _check_bits(left.bit_length() * right)
        for items, times in ((left, right), (right, left)):
            if isinstance(items, str | list | tuple) and isinstance(times, int):
                check_length(len(items) * times)
        return super().call_binop(context, operator, left, right)

    def _counted(self, items: Iterable[Any]) -> Iterable[Any]:
        sized = items if isinstance(items, Sized) else list(items)
        self._count_steps(len(sized))
        return sized

    def _count_steps(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise OverflowError(f"it takes over the limit of {MAX_STEPS:,} loop turns and calls")


def _bounded(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        check_length(len(value))
    elif isinstance(value, int):
        _check_bits(value.bit_length())
    return value


def _check_bits(bits: int) -> None:
    if bits > _MAX_BITS:
        raise OverflowError("the number is too large")


def check_length(length: int) -> None:
    if length > MAX_CHARACTERS:
        raise OverflowError(f"it expands to over {MAX_CHARACTERS:,} characters")

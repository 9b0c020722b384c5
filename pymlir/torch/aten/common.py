"""What the rules share: how one is declared, and tensors with PyTorch's types and shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch

from pymlir import ir
from pymlir.ir import AffineConstant, IntegerType, Type, Value
from pymlir.transforms.arith.numbers import Number, constant
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders

aten, prims = torch.ops.aten, torch.ops.prims

ELEMENTS: dict[Any, Type] = {
    torch.bool: ir.i1,
    torch.uint8: IntegerType(8, "u"),
    torch.int8: ir.i8,
    torch.int16: ir.i16,
    torch.int32: ir.i32,
    torch.int64: ir.i64,
    torch.bfloat16: ir.bf16,
    torch.float16: ir.f16,
    torch.float32: ir.f32,
    torch.float64: ir.f64,
}


@dataclass(frozen=True)
class Tensor:
    value: Value
    shape: list[Index]
    """Sizes that PyTorch knows to be equal are the same value."""
    element: Type
    """With its sign, which `value` lacks."""

    @property
    def rank(self) -> int:
        return len(self.shape)


class Result(NamedTuple):
    """What tracing has found of an op's first result."""

    shape: list[Index]
    element: Type
    for_gpu: bool

    @property
    def wide(self) -> Type:
        """The type to compute in."""
        return builders.accumulator_type(self.element)


Operand: TypeAlias = Tensor | Value | float
"""A value is a size, known at run time."""


class Rule(NamedTuple):
    build: Callable[..., Value | Sequence[Value]]
    """Takes a `Result`, and all the arguments of the op's schema by position."""
    applies: Callable[..., bool]
    """Takes those arguments as they were traced."""


RULES: dict[Any, Rule] = {}
_Build = TypeVar("_Build", bound=Callable[..., Any])


def lowers(*ops: Any, when: Callable[..., bool] = lambda *_: True) -> Callable[[_Build], _Build]:
    def register(build: _Build) -> _Build:
        RULES.update(dict.fromkeys(ops, Rule(build, when)))
        return build

    return register


def cast(number: Number, type: Type) -> Number:
    """As in C, a float that is out of a narrow integer's range wraps around."""
    if number.is_float and isinstance(type, IntegerType) and 1 < type.width < 32:
        number = number.to(ir.i32)
    return number.to(type)


def scalar(operand: Value | float, type: Type) -> Number:
    if isinstance(operand, Value):
        return Number(operand).to(type)
    return constant(bool(operand) if type is ir.i1 else operand, type)


def mapped(
    shape: Sequence[Index], tensors: Sequence[Tensor], compute: Callable[..., Number]
) -> Value:
    """`compute` of each element. Tensors are broadcast; a dynamic size never is, as traced."""

    def access(tensor: Tensor) -> builders.Access:
        dims = enumerate(tensor.shape, len(shape) - tensor.rank)
        return tensor.value, [AffineConstant(0) if n == 1 != shape[d] else d for d, n in dims]

    def element(*given: Value) -> list[Value]:
        return [compute(*map(Number, given, [each.element for each in tensors])).value]

    return builders.parallel(shape, list(map(access, tensors)), element)[0]


def converted(tensor: Tensor, type: Type, shape: Sequence[Index] | None = None) -> Tensor:
    """With another element type, and broadcast to a shape."""
    shape = tensor.shape if shape is None else list(shape)
    if (shape, type) == (tensor.shape, tensor.element):
        return tensor
    return Tensor(mapped(shape, [tensor], lambda each: cast(each, type)), shape, type)


def rounded(value: Value, out: Result) -> Value:
    """A result that was computed in `out.wide`."""
    return converted(Tensor(value, out.shape, out.wide), out.element).value


def replaced(sizes: Sequence[Index], dim: int, *others: Index) -> list[Index]:
    dim %= len(sizes)
    return [*sizes[:dim], *others, *sizes[dim + 1 :]]


def has_dimensions(tensor: Any, *_: Any) -> bool:
    """Ops that take a `dim` also take a tensor that has none."""
    return bool(tensor.ndim)

"""Constants, shapes, and the ops that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pymlir.dialects.tosa.base import (
    OneElement,
    ShapeType,
    Tensor,
    TosaOp,
    known_sizes,
    of_rank,
    shape_of,
    shape_with_rank,
)
from pymlir.ir import (
    Attribute,
    DenseElementsAttr,
    ElementsAttr,
    Folded,
    TensorType,
    Value,
    element_type,
    i32,
    i64,
    index,
)
from pymlir.ods import (
    ConstantLike,
    DenseI32ArrayAttr,
    I32Attr,
    OpValue,
    Pure,
    attr,
    declare_op,
    operand,
    result,
    variadic,
)


class _Constant(OpValue):
    traits = [ConstantLike, Pure]

    values: ElementsAttr = attr(ElementsAttr)

    def constant_value(self) -> Attribute:
        return self.values

    def fold(self) -> Folded:
        return self.values


class Const(_Constant, name="tosa.const"):
    """A tensor of the given elements."""

    output = result(TensorType)

    def verify_types(self) -> None:
        if self.values.type.shape != shape_of(self):
            raise self.error("requires values of the result's shape")


class ConstShape(_Constant, TosaOp, name="tosa.const_shape"):
    """A shape of the given sizes."""

    output = result(ShapeType)

    def verify_types(self) -> None:
        given, rank = self.values, self.type.rank  # type: ignore[attr-defined]
        if not isinstance(given, DenseElementsAttr) or given.type.element is not index:
            raise self.error("requires dense values of index type")
        if given.type.shape not in ((rank,), (rank or 1,)):
            raise self.error(f"requires {rank} values")


class ShapeFunction(TosaOp, OpValue):
    """A function of each size of shapes of one rank."""

    inputs: Sequence[Value] = variadic(ShapeType)
    output = result(ShapeType)

    def verify_types(self) -> None:
        count = 1 if self.name.startswith(("tosa.exp2", "tosa.log2")) else 2
        if self.operand_types != (self.type,) * count:
            raise self.error(f"requires {count} shapes of the result's rank")


for _name, _summary in {
    "add": "The sums",
    "div_ceil": "The quotients, rounded up,",
    "div_floor": "The quotients, rounded down,",
    "exp2": "Two to the power",
    "log2_ceil": "The binary logarithms, rounded up,",
    "log2_floor": "The binary logarithms, rounded down,",
    "max": "The greater",
    "min": "The smaller",
    "mod": "The remainders",
    "mul": "The products",
    "sub": "The differences",
}.items():
    declare_op(ShapeFunction, f"tosa.{_name}_shape", f"{_summary} of the sizes.")


class ConcatShape(TosaOp, OpValue, name="tosa.concat_shape"):
    """Joins shapes."""

    inputs: Sequence[Value] = variadic(ShapeType)
    output = result(ShapeType)


class SliceShape(TosaOp, OpValue, name="tosa.slice_shape"):
    """`size` sizes of a shape, from `start`."""

    input: Value = operand(ShapeType)
    start: Value = operand(OneElement)
    size: Value = operand(OneElement)
    output = result(ShapeType)


class Dim(TosaOp, OpValue, name="tosa.dim"):
    """One size of a tensor, as a shape."""

    input1: Value = operand(Tensor)
    axis: int = attr(I32Attr)
    output = result(ShapeType(1))

    def verify_types(self) -> None:
        self.check_axis(self.input1, self.axis)


class _Moving(TosaOp, OpValue):
    input1: Value = operand(Tensor)
    output = result(Tensor)

    def verify_types(self) -> None:
        self.check_elements(self.input1, self)
        if not isinstance(self, Reshape) and (given := shape_of(self.input1)) is not None:
            self.check_shape(self, [None] * len(given))
        shape = shape_of(self if isinstance(self, Reshape) else self.input1)
        for type in self.operand_types if shape is not None else ():
            if isinstance(type, ShapeType) and type.rank != len(shape or ()) * (
                1 + isinstance(self, Pad)
            ):
                raise self.error(f"has '{type}', which does not fit the tensor's rank")


class Reshape(_Moving, name="tosa.reshape"):
    """The same elements in another shape, of which one size may be -1."""

    shape: Value = operand(ShapeType)

    def verify_types(self) -> None:
        super().verify_types()
        if (sizes := known_sizes(self.shape)) is None:
            return
        if sizes.count(-1) > 1 or min(sizes, default=0) < -1:
            raise self.error("expected sizes of which at most one is -1, and no other negative")
        self.check_shape(self, [None if size == -1 else size for size in sizes])
        old, new = self.input1.type, self.type
        if isinstance(old, TensorType) and old.is_static:
            if isinstance(new, TensorType) and new.is_static:
                sizes = list(new.static_shape)
            count, is_exact = prod(n for n in sizes if n != -1), -1 not in sizes
            if count != old.num_elements and (is_exact or not count or old.num_elements % count):
                raise self.error(f"cannot reshape {old.num_elements} elements into '{new}'")


class Pad(_Moving, name="tosa.pad"):
    """Adds `pad_const` before and after each dimension."""

    padding: Value = operand(ShapeType)
    pad_const: Value = operand(OneElement)

    def verify_types(self) -> None:
        super().verify_types()
        self.check_elements(self.pad_const, self)
        shape, amounts = shape_of(self.input1), known_sizes(self.padding)
        if shape and amounts:
            if min(amounts) < -1:
                raise self.error("expected paddings that are not negative, or are -1")
            sides = zip(shape, amounts[::2], amounts[1::2], strict=True)
            self.check_shape(
                self, [None if n is None or -1 in (a, b) else n + a + b for n, a, b in sides]
            )


class Slice(_Moving, name="tosa.slice"):
    """A box. A size of -1 reaches to the end."""

    start: Value = operand(ShapeType)
    size: Value = operand(ShapeType)


class Tile(_Moving, name="tosa.tile"):
    """Repeats the tensor along each dimension."""

    multiples: Value = operand(ShapeType)

    def verify_types(self) -> None:
        super().verify_types()
        if any(each < 1 and each != -1 for each in known_sizes(self.multiples) or ()):
            raise self.error("expected multiples that are positive, or are -1")


class Reverse(_Moving, name="tosa.reverse"):
    """Reverses one dimension."""

    axis: int = attr(I32Attr)

    def verify_types(self) -> None:
        super().verify_types()
        self.check_axis(self.input1, self.axis)


class Transpose(_Moving, name="tosa.transpose"):
    """Dimension `n` of the result is `perms[n]` of the operand."""

    perms: Sequence[int] = attr(DenseI32ArrayAttr)

    def verify_types(self) -> None:
        super().verify_types()
        shape = shape_of(self.input1)
        if sorted(self.perms) != list(range(len(self.perms if shape is None else shape))):
            raise self.error("expected a permutation of the dimensions")
        self.check_shape(self, shape and [shape[dim] for dim in self.perms])


class Concat(TosaOp, OpValue, name="tosa.concat"):
    """Joins tensors along `axis`."""

    inputs: Sequence[Value] = variadic(Tensor)
    axis: int = attr(I32Attr)
    output = result(Tensor)

    def verify_types(self) -> None:
        self.check_elements(*self.inputs, self)
        if (
            not self.inputs
            or len({len(s) for s in map(shape_of, self.inputs) if s is not None}) > 1
        ):
            raise self.error("requires operands, all of one rank")
        self.check_axis(self.inputs[0], self.axis)
        shapes, axis = [s for s in map(shape_of, self.inputs) if s is not None], self.axis
        for shape in shapes:
            for value in (*self.inputs, self):
                self.check_shape(value, [*shape[:axis], None, *shape[axis + 1 :]])
        sizes = [size for shape in shapes for size in shape[axis : axis + 1] if size is not None]
        if len(sizes) == len(self.inputs):
            self.check_shape(self, [*shapes[0][:axis], sum(sizes), *shapes[0][axis + 1 :]])


_Indices = of_rank(2).where("of i32 or i64", lambda type: element_type(type) in (i32, i64))


def _check_indexed(op: TosaOp, table: Value, indices: Value, entries: Value) -> None:
    """`entries[n, w, c]` stands for `table[n, indices[n, w], c]`."""
    op.check_elements(table, entries)
    batch, _, channels = shape_with_rank(table, 3)
    op.check_shape(indices, [batch, None])
    op.check_shape(entries, [batch, None, channels])
    op.check_shape(entries, [*shape_with_rank(indices, 2), None])


class Gather(TosaOp, OpValue, name="tosa.gather"):
    """`output[n, w, c]` is `values[n, indices[n, w], c]`."""

    values: Value = operand(of_rank(3))
    indices: Value = operand(_Indices)
    output = result(of_rank(3))

    def verify_types(self) -> None:
        _check_indexed(self, self.values, self.indices, self)


class Scatter(TosaOp, OpValue, name="tosa.scatter"):
    """`values_in`, with `input[n, w, c]` at `[n, indices[n, w], c]`."""

    values_in: Value = operand(of_rank(3))
    indices: Value = operand(_Indices)
    input: Value = operand(of_rank(3))
    output = result(of_rank(3))

    def verify_types(self) -> None:
        _check_indexed(self, self.values_in, self.indices, self.input)
        self.check_elements(self.values_in, self)
        self.check_shape(self, shape_of(self.values_in))
        rows, updates = shape_with_rank(self.values_in, 3)[1], shape_with_rank(self.input, 3)[1]
        if rows is not None and updates is not None and rows < updates:
            raise self.error(f"cannot put {updates} entries into {rows} different rows")

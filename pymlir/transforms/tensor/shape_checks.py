"""tensor-check-shapes: dynamic sizes that must agree are compared at run time."""

from __future__ import annotations

from collections.abc import Iterator

from pymlir.dialects import affine, cf, linalg, tensor
from pymlir.dialects._views import Mixed, as_value
from pymlir.dialects.linalg.base import is_tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import AffineDim, AffineMap, Operation, TensorType, Value, before
from pymlir.rewrite import Pass, run_passes
from pymlir.transforms import indices as ix
from pymlir.transforms.linalg import shapes

__all__ = ["TensorCheckShapes"]


class TensorCheckShapes(Pass, name="tensor-check-shapes"):
    """Assert what verifiers cannot, of the dynamic sizes of linalg and tensor ops."""

    def run(self, root: Operation) -> None:
        is_changed = False
        for op in root.walk():
            types = (*op.operand_types, *op.result_types)
            if any(isinstance(each, TensorType) and not each.is_static for each in types):
                with before(op):
                    for predicate, first, second, fault in _demands(op):
                        if isinstance(first, Value) or isinstance(second, Value):
                            cf.Assert(
                                ix.compare(predicate, first, second), f"'{op.name}' op {fault}"
                            )
                            is_changed = True
        if is_changed:  # Most sizes come down to the same few, and their checks to nothing.
            run_passes(root, "canonicalize,cse,canonicalize", verify_each=False)


def _demands(op: Operation) -> Iterator[tuple[str, Mixed, Mixed, str]]:
    if isinstance(op, linalg.StructuredOp):
        yield from _loop_demands(op)
    elif isinstance(op, tensor.Cast) and all(
        isinstance(t, TensorType) for t in (op.source.type, op.type)
    ):
        for dim, size in enumerate(type_of(op).shape):
            if size is not None:
                yield (
                    "eq",
                    shapes.size_of(op.source, dim),
                    size,
                    f"needs size {size} in dimension {dim}",
                )
    elif isinstance(op, tensor.ExpandShape):
        sizes = op.mixed_output_shape
        for dim, group in enumerate(op.reassociation):
            count = ix.product([sizes[each] for each in group])
            yield (
                "eq",
                shapes.size_of(op.source, dim),
                count,
                f"changes the number of elements in dimension {dim}",
            )
    elif isinstance(op, tensor.Concat):
        for each in op.inputs[1:]:
            for dim in range(type_of(op).rank):
                if dim != op.dim:
                    first, second = (shapes.size_of(v, dim) for v in (op.inputs[0], each))
                    yield "eq", first, second, f"has inputs that differ in dimension {dim}"
    elif isinstance(op, tensor.InsertSlice):
        sizes = [size for size in op.mixed_sizes if isinstance(size, Value)]
        given = [
            shapes.size_of(op.source, n)
            for n, size in enumerate(type_of(op.source).shape)
            if size is None
        ]
        for first, second in zip(sizes, given, strict=True):
            yield "eq", first, second, "has a source of another size than the slice"


def _loop_demands(op: linalg.StructuredOp) -> Iterator[tuple[str, Mixed, Mixed, str]]:
    extents = op.loop_extents
    loops = [shapes.size_of(*extents[loop]) for loop in range(len(extents))]
    for number, (value, map) in enumerate(zip(op.operands, op.maps, strict=True)):
        for dim, expr in enumerate(map.results if is_tensor(value) else ()):
            fault = (
                f"has operand #{number}, whose dimension {dim} disagrees with the other operands"
            )
            if not isinstance(expr, AffineDim):
                last = [as_value(ix.subtract(size, 1)) for size in loops]
                reach = affine.Apply(AffineMap(len(loops), 0, (expr,)), last)
                yield "slt", reach, shapes.size_of(value, dim), fault
            elif extents[expr.position] != (value, dim):
                yield "eq", shapes.size_of(value, dim), loops[expr.position], fault

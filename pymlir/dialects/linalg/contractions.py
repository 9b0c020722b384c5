"""Named ops that accumulate: matrix products, convolutions and pooling.

A row of a table has the loops in order, and the subscripts of each operand, a letter each. `h+H`
is a window: position `h` times its stride, plus the offset `H` times its dilation.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

from pymlir.dialects.linalg.named import CustomMapsOp, NamedOp
from pymlir.dialects.linalg.scalars import TypeFn, apply, convert
from pymlir.ir import (
    AffineDim,
    AffineExpr,
    AffineMap,
    DenseElementsAttr,
    ShapedType,
    TensorType,
    Value,
    i64,
)
from pymlir.ods import AttrKind, attr, declare_op


@cache
def _maps(
    loops: str, subscripts: tuple[str, ...], strides: Sequence[int], dilations: Sequence[int]
) -> list[AffineMap]:
    steps = zip(strides, dilations, strict=True)

    def expr(subscript: str) -> AffineExpr:
        position, *window = [AffineDim(loops.index(letter)) for letter in subscript.split("+")]
        if not window:
            return position
        stride, dilation = next(steps, (1, 1))
        return position * stride + window[0] * dilation

    return [AffineMap(len(loops), 0, tuple(map(expr, each.split()))) for each in subscripts]


def _multiply_add(elements: Sequence[Value], cast: str = "cast_signed") -> Value:
    """`acc + a * b`, in the type of `acc`; with zero points, each factor is first less its own."""
    *factors, acc = elements

    def factor(number: int) -> Value:
        value = convert(factors[number], acc.type, cast)
        zero_point = factors[number + 2 :: 2]
        return apply("sub", value, convert(zero_point[0], acc.type)) if zero_point else value

    return apply("add", acc, apply("mul", factor(0), factor(1)))


class TableOp(NamedOp):
    """An op that a row of a table describes. By default it adds products to its output."""

    arity = 2
    shows_maps = True
    loops: ClassVar[str]
    subscripts: ClassVar[tuple[str, ...]]

    @property
    def maps(self) -> Sequence[AffineMap]:
        steps = [getattr(self, name, ()) for name in ("strides", "dilations")]
        return _maps(self.loops, self.subscripts, *steps)

    def compute(self, *elements: Value) -> Value:
        return _multiply_add(elements)

    def verify_operands(self) -> None:
        super().verify_operands()
        if 0 in (*getattr(self, "strides", ()), *getattr(self, "dilations", ())):
            raise self.error("expected strides and dilations other than 0")


class PoolingOp(TableOp):
    """Combines the elements in a window, of whose operand only the shape matters."""

    function: ClassVar[str]

    def compute(self, *elements: Value) -> Value:
        value, _, acc = elements
        cast = "cast_unsigned" if self.function.endswith("unsigned") else "cast_signed"
        return apply(self.function, acc, convert(value, acc.type, cast))


def _steps(rank: int) -> dict[str, Any]:
    """The fields `strides` and `dilations`."""
    kind = AttrKind(
        f"64-bit signless int elements attribute of shape [{rank}]",
        lambda each: (
            isinstance(each, DenseElementsAttr)
            and isinstance(each.type, ShapedType)
            and (each.type.shape, each.type.element) == ((rank,), i64)
        ),
        lambda each: tuple([element.value for element in each.elements()]),
        lambda values: DenseElementsAttr.of(TensorType((rank,), i64), values),
    )
    names = "strides", "dilations"
    return {name: attr(kind, default=(1,) * rank, implied=True) for name in names}


def _row(name: str, summary: str, row: str, base: type[TableOp] = TableOp, **members: Any) -> None:
    loops, first, second, output = [part.strip() for part in row.split("|")]
    zero_points = ("", "") if name.endswith("_q") or name.startswith("quantized") else ()
    if zero_points:
        summary += " Its last two inputs are zero points, which it takes from the first two."
    declare_op(
        base,
        f"linalg.{name}",
        f"{summary}\n\nThe subscripts are `[{first}]`, `[{second}]` and `[{output}]`.",
        loops=loops,
        subscripts=(first, second, *zero_points, output),
        arity=2 + len(zero_points),
        **members,
    )


_PRODUCTS = {
    "dot": "k | k | k |",
    "matvec": "mk | m k | k | m",
    "vecmat": "nk | k | k n | n",
    "batch_matvec": "bmk | b m k | b k | b m",
    "batch_vecmat": "bnk | b k | b k n | b n",
    "mmt4d": "mnkMNK | m k M K | n k N K | m n M N",
    "batch_mmt4d": "bmnkMNK | b m k M K | b n k N K | b m n M N",
    "quantized_matmul": "mnk | m k | k n | m n",
    "quantized_batch_matmul": "bmnk | b m k | b k n | b m n",
    "conv_1d": "wW | w+W | W | w",
    "conv_2d": "hwHW | h+H w+W | H W | h w",
    "conv_3d": "dhwDHW | d+D h+H w+W | D H W | d h w",
}
for _name, _text in _PRODUCTS.items():
    _row(_name, "Adds the products of its inputs' elements to its output.", _text)

# The name spells the layouts of the image and the filter, so a row needs only the loops and the
# output. A trailing q says that there is also a quantized op.
_CONVOLUTIONS = {
    "conv_1d_ncw_fcw": "nfwcW nfw",
    "conv_1d_nwc_wcf": "nwfWc nwf",
    "conv_2d_nchw_fchw": "nfhwcHW nfhw q",
    "conv_2d_ngchw_fgchw": "ngfhwcHW ngfhw",
    "conv_2d_ngchw_gfchw": "ngfhwcHW ngfhw q",
    "conv_2d_nhwc_fhwc": "nhwfHWc nhwf q",
    "conv_2d_nhwc_hwcf": "nhwfHWc nhwf q",
    "conv_2d_nhwgc_gfhwc": "nhwgfHWc nhwgf q",
    "conv_3d_ncdhw_fcdhw": "nfdhwcDHW nfdhw",
    "conv_3d_ndhwc_dhwcf": "ndhwfDHWc ndhwf q",
    "depthwise_conv_1d_ncw_cw": "nwcW ncw",
    "depthwise_conv_1d_nwc_wc": "nwcW nwc",
    "depthwise_conv_1d_nwc_wcm": "nwcmW nwcm",
    "depthwise_conv_2d_nchw_chw": "nhwcHW nchw",
    "depthwise_conv_2d_nhwc_hwc": "nhwcHW nhwc q",
    "depthwise_conv_2d_nhwc_hwcm": "nhwcmHW nhwcm q",
    "depthwise_conv_3d_ncdhw_cdhw": "ndhwDHWc ncdhw",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwDHWc ndhwc",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmDHWc ndhwcm",
}
_POOLINGS = {
    "ncw": "sum max",
    "nchw": "sum max",
    "nwc": "sum max min max_unsigned min_unsigned",
    "nhwc": "sum max min max_unsigned min_unsigned",
    "ndhwc": "sum max min",
}


def _window_row(loops: str, image: str, filter: str, output: str) -> str:
    windows = [f"{c}+{c.upper()}" if c in "dhw" else c for c in image]
    offsets = [c.upper() if c in "dhw" else c for c in filter]
    return " | ".join([loops, *map(" ".join, (windows, offsets, output))])


def _declare_windowed() -> None:
    for name, text in _CONVOLUTIONS.items():
        (loops, output, *quantized), (image, filter) = text.split(), name.split("_")[-2:]
        row = _window_row(loops, image, filter, output)
        for each in [name, *[f"{name}_q"] * len(quantized)]:
            _row(each, "A convolution.", row, **_steps(row.count("+")))
    for image, kinds in _POOLINGS.items():
        window = "".join([c for c in image if c in "dhw"])
        row = _window_row(image + window.upper(), image, window, image)
        for kind in kinds.split():
            function = {"sum": "add", "max": "max_signed", "min": "min_signed"}.get(kind, kind)
            summary = f"Combines the elements of each window by `{function}`."
            members = _steps(len(window)) | {"function": function}
            _row(f"pooling_{image}_{kind}", summary, row, PoolingOp, **members)


_declare_windowed()


class _Product(CustomMapsOp):
    arity = 2

    cast: str = attr(TypeFn, default="cast_signed", implied=True, kw_only=True)

    def compute(self, *elements: Value) -> Value:
        return _multiply_add(elements, self.cast)

    def verify_operands(self) -> None:
        super().verify_operands()
        if len(self.maps) != 3 or not all(map.is_projected_permutation() for map in self.maps):
            raise self.error("expected three indexing maps that are projected permutations")


class _MatrixProduct(_Product):
    loops: ClassVar[str]
    subscripts: ClassVar[tuple[str, ...]]
    broadcasts: ClassVar[tuple[Sequence[str], Sequence[str]]]
    """The subscripts that each input may have, where it has fewer than its own."""

    @property
    def default_maps(self) -> Sequence[AffineMap]:
        return _maps(self.loops, self.subscripts, (), ())

    @property
    def iterators(self) -> Sequence[str]:
        return ["parallel" if loop in self.subscripts[2] else "reduction" for loop in self.loops]

    def verify_operands(self) -> None:
        super().verify_operands()
        if any(map.num_dims != len(self.loops) for map in self.maps):
            raise self.error(f"expected indexing maps with {len(self.loops)} dimensions")
        given = [[self.loops[loop] for loop in map.positions or ()] for map in self.maps]
        for letters, own, allowed in zip(given, self.subscripts, self.broadcasts, strict=False):
            if not set(letters) <= set(own):
                raise self.error("unexpected dim expression in map result")
            if len(letters) < len(own.split()) and "".join(letters) not in allowed:
                raise self.error("invalid broadcast requested")
        if "b" in self.loops and given[2] != self.subscripts[2].split():
            raise self.error("invalid output map result dimension")


class Matmul(_MatrixProduct, name="linalg.matmul"):
    """Adds a matrix product to its output. Other maps may transpose or broadcast the inputs."""

    loops, subscripts, broadcasts = "mnk", ("m k", "k n", "m n"), (["k"], ["k"])


class BatchMatmul(_MatrixProduct, name="linalg.batch_matmul"):
    """A `linalg.matmul` for each index of the leading dimension."""

    loops, subscripts = "bmnk", ("b m k", "b k n", "b m n")
    broadcasts = ["k", "bk", "mk"], ["k", "bk", "kn"]


class BatchReduceMatmul(_MatrixProduct, name="linalg.batch_reduce_matmul"):
    """Adds a batch of matrix products to one output."""

    loops, subscripts, broadcasts = "bmnk", ("b m k", "b k n", "m n"), BatchMatmul.broadcasts


class Contract(_Product, name="linalg.contract"):
    """Sums products over the loops that the output's map leaves out: an einsum of two inputs."""

    @property
    def default_maps(self) -> Sequence[AffineMap]:
        return ()

    def verify_operands(self) -> None:
        super().verify_operands()
        first, second, output = [set(map.positions or ()) for map in self.maps]
        if (first ^ second) - output:
            raise self.error("has a loop that is neither contracting nor parallel")
        if not (first & second) - output:
            raise self.error("'indexing_maps' do not specify a contracting dimension")

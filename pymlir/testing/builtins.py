"""Strategies for the builtin types, attributes, affine maps and locations."""

from __future__ import annotations

from hypothesis import strategies as st

from pymlir import ir
from pymlir.ir.affine import apply_operator
from pymlir.ir.elements import pack, scalar_of
from pymlir.ir.floats import FORMATS
from pymlir.ir.locations import fuse
from pymlir.ir.strings import from_bytes
from pymlir.syntax import parse_attribute

_texts = st.one_of(
    st.sampled_from(["a", "x.y", "", "0", "a b"]), st.binary(max_size=6).map(from_bytes)
)
_names = _texts.filter(bool)
_widths = st.sampled_from([1, 2, 7, 8, 16, 32, 64, 65, 200])
_integer_types = st.builds(ir.IntegerType, _widths, st.sampled_from(["", "", "s", "u"]))
_float_types = st.sampled_from(["f32", "f64", "f16", "bf16", *FORMATS]).map(ir.FloatType)
_numeric_types: st.SearchStrategy[ir.Type] = st.one_of(_integer_types, _float_types)
_scalar_types = _numeric_types | st.just(ir.index)
_shapes = st.lists(st.none() | st.integers(0, 9), max_size=3)
_sizes = st.none() | st.integers(-4, 64)


@st.composite
def affine_maps(draw: st.DrawFn, num_dims: int | None = None) -> ir.AffineMap:
    """Maps with every operator, as the parser would have simplified them."""
    dims = draw(st.integers(0, 3)) if num_dims is None else num_dims
    symbols = draw(st.integers(0, 2))
    leaves: list[ir.AffineExpr] = [*map(ir.AffineDim, range(dims))]
    factors: list[ir.AffineExpr] = [*map(ir.AffineSymbol, range(symbols))]
    factors += map(ir.AffineConstant, (2, 3, 4, 1, -1, -6))

    def expression(depth: int) -> ir.AffineExpr:
        kind = (
            draw(st.sampled_from(["", "+", "+", "*", "floordiv", "ceildiv", "mod"]))
            if depth
            else ""
        )
        if not kind:
            return draw(st.sampled_from(leaves + factors))
        rhs = expression(depth - 1) if kind == "+" else draw(st.sampled_from(factors))
        return apply_operator(kind, expression(depth - 1), rhs)

    made = ir.AffineMap(dims, symbols, tuple(expression(3) for _ in range(draw(st.integers(0, 3)))))
    # Text has no way to say `a + (b + c)`, so take the form that reads back as itself.
    while (reread := parse_attribute(str(made))) is not made:
        assert isinstance(reread, ir.AffineMap)
        made = reread
    return made


@st.composite
def _vector_types(draw: st.DrawFn) -> ir.Type:
    dims = draw(st.lists(st.tuples(st.integers(1, 8), st.booleans()), max_size=3))
    return ir.VectorType([size for size, _ in dims], draw(_scalar_types), [s for _, s in dims])


@st.composite
def _memref_types(draw: st.DrawFn) -> ir.Type:
    shape = draw(_shapes)
    strides = st.lists(_sizes, min_size=len(shape), max_size=len(shape))
    layout = draw(
        st.none() | affine_maps(len(shape)) | st.builds(ir.StridedLayout, strides, _sizes)
    )
    space = draw(st.none() | st.integers(0, 5).map(ir.IntegerAttr) | _texts.map(ir.StringAttr))
    return ir.MemRefType(shape, draw(_scalar_types | _vector_types()), layout, space)


def types() -> st.SearchStrategy[ir.Type]:
    """Every kind of builtin type."""
    elements = _scalar_types | _numeric_types.map(ir.ComplexType) | _vector_types()
    leaves = st.one_of(
        elements,
        _memref_types(),
        st.builds(ir.TensorType, _shapes, elements, st.none() | _texts.map(ir.StringAttr)),
        elements.map(ir.UnrankedTensorType),
        _scalar_types.map(ir.UnrankedMemRefType),
        st.sampled_from([ir.none, ir.OpaqueType("foreign", "t<[a], (b) -> c>")]),
    )

    def containers(inner: st.SearchStrategy[ir.Type]) -> st.SearchStrategy[ir.Type]:
        members = st.lists(inner, max_size=3).map(tuple)
        return members.map(ir.TupleType) | st.builds(ir.FunctionType, members, members)

    return st.recursive(leaves, containers, max_leaves=4)


def _raw(type: ir.Type) -> st.SearchStrategy[int]:
    """An integer, or the bits of a float."""
    bits = st.integers(0, (1 << ir.bit_width(type)) - 1)
    if not isinstance(type, ir.FloatType):
        return bits
    numbers = st.floats(width=32).map(type.format.encode)
    # Upstream's text does not keep the patterns of wider types that a double cannot hold.
    return numbers if type.width > 64 else bits | numbers


@st.composite
def _numbers(draw: st.DrawFn) -> ir.Attribute:
    type = draw(_scalar_types)
    raw = draw(_raw(type))
    return ir.FloatAttr(raw, type) if isinstance(type, ir.FloatType) else ir.IntegerAttr(raw, type)


@st.composite
def _dense(draw: st.DrawFn) -> ir.Attribute:
    element = draw(_scalar_types | st.sampled_from([ir.f32, ir.i16]).map(ir.ComplexType))
    type = ir.TensorType(draw(st.lists(st.integers(0, 3), max_size=3) | st.just([101])), element)
    scalar = scalar_of(element)
    count = draw(st.sampled_from([type.num_elements, min(type.num_elements, 1)]))
    count *= 1 if scalar is element else 2
    pattern = draw(st.lists(_raw(scalar), min_size=3, max_size=7))
    return ir.DenseElementsAttr(type, pack((pattern * count)[:count], scalar))


@st.composite
def _dense_arrays(draw: st.DrawFn) -> ir.Attribute:
    type = draw(st.sampled_from([ir.i1, ir.i8, ir.i32, ir.i64, ir.f32, ir.f64]))
    raw = draw(st.lists(_raw(type), max_size=3))
    wrapped = (
        raw if isinstance(type, ir.FloatType) else [ir.IntegerAttr(v, type).value for v in raw]
    )
    return ir.DenseArrayAttr(type, wrapped)


def _fused(parts: list[ir.Location], metadata: ir.Attribute | None) -> ir.Location:
    """As it reads back: an `unknown` that one fusion leaves goes at the next, as upstream."""
    once = fuse(parts, metadata)
    return fuse(list(once.locations), once.metadata) if isinstance(once, ir.FusedLoc) else once


def locations() -> st.SearchStrategy[ir.Location]:
    """Every kind of location."""
    numbers = st.integers(0, 99)
    files = st.builds(ir.FileLoc, _texts, numbers, numbers, st.none() | st.tuples(numbers, numbers))

    def containers(inner: st.SearchStrategy[ir.Location]) -> st.SearchStrategy[ir.Location]:
        return st.one_of(
            st.builds(ir.NameLoc, _texts, inner),
            st.builds(ir.CallSiteLoc, inner, inner),
            st.builds(_fused, st.lists(inner, max_size=3), st.none() | _texts.map(ir.StringAttr)),
        )

    return st.recursive(files | st.just(ir.UNKNOWN), containers, max_leaves=3)


def dictionaries(values: st.SearchStrategy[ir.Attribute]) -> st.SearchStrategy[ir.DictionaryAttr]:
    return st.dictionaries(_names, values, max_size=3).map(ir.DictionaryAttr.of)


def attributes() -> st.SearchStrategy[ir.Attribute]:
    """Builtin attributes, types among them."""
    leaves = st.one_of(
        _numbers(),
        _dense(),
        _dense_arrays(),
        _texts.map(ir.StringAttr),
        st.builds(ir.SymbolRefAttr, _names, st.lists(_names, max_size=2)),
        affine_maps(),
        types(),
        locations(),
        st.sampled_from([ir.UNIT, ir.OpaqueAttr("foreign", 'a<"}">', ir.i32)]),
    )
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3).map(ir.ArrayAttr) | dictionaries(inner),
        max_leaves=4,
    )

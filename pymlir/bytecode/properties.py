"""How an op's inherent attributes are stored, which follows from its declaration.

The file holds no names: the attributes come sorted by name, then the few that upstream keeps as
plain C++ values, and last the sizes of the operand and result segments.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from pymlir.bytecode.codecs import ATTRIBUTE, BOOL, VARINT, Codec, optional_attribute_of
from pymlir.bytecode.streams import NATIVE_SEGMENT_SIZES
from pymlir.ir import FALSE, UNIT, Attribute, DenseArrayAttr, IntegerAttr, MLIRError, Operation, i32
from pymlir.ir.attribute import REQUIRED

if TYPE_CHECKING:
    from pymlir.bytecode.table_reader import Decoder
    from pymlir.bytecode.table_writer import Encoder

_UPSTREAM_DIALECTS = frozenset(
    """affine amdgpu arith async bufferization builtin cf complex func gpu index linalg llvm math
    memref ml_program nvvm rocdl scf tensor tosa transform ub vector xegpu xevm""".split()
)
_WITHOUT_PROPERTIES = ("affine.dma_start", "affine.dma_wait")

_FLAGS = VARINT.seen_as(lambda number: IntegerAttr(number, i32), lambda flags: flags.value)
_NATIVE = {
    ("llvm", "overflowFlags"): _FLAGS,
    ("llvm", "noWrapFlags"): _FLAGS,
    ("affine", "disjoint"): BOOL.seen_as(
        lambda on: UNIT if on else FALSE, lambda a: a is not FALSE
    ),
}
_REQUIRED_UPSTREAM = {
    "linalg.contract": "indexing_maps",
    **dict.fromkeys(["llvm.mlir.global", "llvm.mlir.alias", "llvm.mlir.ifunc"], "linkage"),
}
_SEGMENTS_UPSTREAM = {"chlo.scan": {"resultSegmentSizes": 2}}

# Optional attributes that ops have gained since, and that today's jaxlib and torch-mlir write.
# A hint may be dropped; any other must be absent.
_LATER_HINTS = {
    **dict.fromkeys(["arith.extui", "arith.index_castui", "arith.uitofp"], "nonNeg"),
    "chlo.top_k": "is_stable",
    "memref.load": "invariant",
    "vector.contract": "fastmath",
}
_LATER = {
    **_LATER_HINTS,
    **dict.fromkeys(
        ["arith.addf", "arith.subf", "arith.mulf", "arith.divf", "math.fma"], "roundingmode"
    ),
    "stablehlo.collective_broadcast": "has_dynamic_root",
    "stablehlo.custom_call": "result_tilings",
}

_OPTIONAL = optional_attribute_of()


def _segment_sizes(count: int) -> Codec:
    """Either all the sizes, or those that are not zero, each above the bits of its position."""

    def read(given: Decoder) -> Attribute:
        sizes = [0] * count
        stored, is_sparse = given.flagged()
        width = given.varint() if is_sparse and stored else 0
        if stored > count or width > 8:
            raise given.damaged("too many segment sizes")
        for position in range(stored):
            size = given.varint()
            if is_sparse:
                size, position = divmod(size, 1 << width)
            if position >= count:
                raise given.damaged("too many segment sizes")
            sizes[position] = size
        return DenseArrayAttr(i32, tuple(sizes))

    def write(out: Encoder, sizes: DenseArrayAttr) -> None:
        out.flagged(count, False)
        for size in sizes.values:
            out.varint(size)

    return Codec(read, write)


def _segments(kind: Any) -> dict[str, int]:
    layouts = kind.declaration.operands, kind.declaration.results
    counts = {f"{layout.role}SegmentSizes": len(layout.fields) for layout in layouts}
    counts |= _SEGMENTS_UPSTREAM.get(kind.name, {})
    return {name: count for name, count in counts.items() if name in kind.inherent_names}


@cache
def slots(kind: Any, version: int, later: str = "") -> dict[str, Codec]:
    """The properties of an op class in the order stored, with one from a `later` MLIR if given."""
    optional = {f.ir_name for f in kind.declaration.attributes if f.default is not REQUIRED}
    optional.discard(_REQUIRED_UPSTREAM.get(kind.name))
    plain = {name: _OPTIONAL if name in optional else ATTRIBUTE for name in kind.inherent_names}
    if later:
        plain[later] = _OPTIONAL
    dialect = kind.name.partition(".")[0]
    last = {name: _NATIVE[dialect, name] for name in plain if (dialect, name) in _NATIVE}
    if version >= NATIVE_SEGMENT_SIZES:
        last |= {name: _segment_sizes(count) for name, count in _segments(kind).items()}
    return {name: plain[name] for name in sorted(plain.keys() - last.keys())} | last


def are_written(kind: type[Operation]) -> bool:
    """Whether every reader knows the layout. If not, attributes are safer under their names."""
    is_upstream = kind.is_registered and kind.name.partition(".")[0] in _UPSTREAM_DIALECTS
    return is_upstream and kind.name not in _WITHOUT_PROPERTIES


def named_attributes(op: Operation) -> dict[str, Attribute]:
    """All the attributes, less native ones at their defaults, which upstream would not absorb."""
    return {
        name: value
        for name, value in op._attributes.items()
        if (op.dialect_name, name) not in _NATIVE or value is not op.default_attributes.get(name)
    }


def write_properties(out: Encoder, op: Any, version: int) -> None:
    empty = {name: DenseArrayAttr(i32, (0,) * n) for name, n in _segments(type(op)).items()}
    for name, codec in slots(op.__class__, version).items():
        codec.write(out, op._attributes.get(name, empty.get(name)))


def _fitted(given: Decoder, kind: Any, layout: Mapping[str, Codec]) -> dict[str, Attribute] | None:
    """The properties, if the entry is one of this layout."""
    try:
        read = {name: codec.read(given) for name, codec in layout.items()}
    except MLIRError as error:
        site = error.diagnostic.site
        if isinstance(site, tuple) and not given.start <= site[1] <= given.end:
            raise  # The fault is in an attribute that the entry names.
        return None
    return {n: each for n, each in read.items() if each is not None} if given.at_end else None


def read_properties(given: Decoder, kind: Any, version: int) -> dict[str, Attribute] | None:
    """None if the entry fits no version of the op that we know."""
    found = _fitted(given, kind, slots(kind, version))
    if found is None and (later := _LATER.get(kind.name)):
        given.position = given.start
        found = _fitted(given, kind, slots(kind, version, later))
        if found and found.pop(later, None) and kind.name not in _LATER_HINTS:
            raise MLIRError(f"'{kind.name}' has the attribute '{later}', which is unsupported")
    return found

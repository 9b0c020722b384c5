"""The accesses that a whole subgroup makes to a row or a tile."""

from __future__ import annotations

from pymlir.dialects.llvm.types import Pointer
from pymlir.dialects.xevm.attributes import (
    LoadCacheControl,
    StoreCacheControl,
)
from pymlir.ir import (
    FloatType,
    IntegerType,
    Type,
    Value,
    VectorType,
    bf16,
    bit_width,
    constant_int,
    f16,
    f32,
    i8,
    i16,
    i32,
    i64,
)
from pymlir.layouts import Layout
from pymlir.ods import (
    BoolAttr,
    I32Attr,
    Op,
    OpValue,
    Reads,
    TypeConstraint,
    Writes,
    any_of,
    attr,
    operand,
    result,
    vector_of,
)
from pymlir.ods.constraints import Constraint


def _row(*elements: Constraint) -> TypeConstraint:
    return vector_of(*elements, ranks=[1]).where(
        "of fixed length", lambda type: isinstance(type, VectorType) and not type.is_scalable
    )


_Narrow = TypeConstraint(
    "8-, 16- or 32-bit integer", lambda t: isinstance(t, IntegerType) and t.width in (8, 16, 32)
)
Share = _row(_Narrow, f32, FloatType("tf32"), f16, bf16)
"""What one lane holds of a tile or a matrix."""
_Words = any_of(i8, i16, i32, i64, _row(i8, i16, i32, i64))
_WITH_RESULT = "operands prop-dict attr-dict `:` functional-type(operands, results)"
WITHOUT_RESULT = "operands prop-dict attr-dict `:` `(` type(operands) `)`"

SUBGROUP_SIZE = 16
_ANY_HEIGHT = 1, 2, 4, 8, 16, 32


def block_layout(rows: int, columns: int, count: int = 1) -> Layout:
    """How a 2-D access deals `count` tiles, side by side, to the lanes."""
    across = min(columns, SUBGROUP_SIZE)
    return Layout.of(
        (rows, count * columns),
        ("register", 1, columns // across),
        ("lane", 1, across),
        ("lane", 0, SUBGROUP_SIZE // across),
        ("register", 0, rows),
    )


def _require(op: Op, what: str, found: int, allowed: tuple[int, ...] | range) -> None:
    if found not in allowed:
        listed = f"from {allowed[0]} to {allowed[-1]}"
        listed = listed if isinstance(allowed, range) else " or ".join(map(str, allowed))
        raise op.error(f"expects {what} to be {listed}, not {found}")


class Block2d(Op):
    """An access to a tile of a 2-D surface. Its width and pitch are in bytes, `x` in elements."""

    ptr: Value = operand(Pointer)
    base_width: Value = operand(i32)
    base_height: Value = operand(i32)
    base_pitch: Value = operand(i32)
    x: Value = operand(i32)
    y: Value = operand(i32)
    elem_size_in_bits: int = attr(I32Attr, kw_only=True)
    tile_width: int = attr(I32Attr, kw_only=True)
    tile_height: int = attr(I32Attr, kw_only=True)

    def verify(self) -> None:
        width, pitch = constant_int(self.base_width), constant_int(self.base_pitch)
        if width is not None and pitch is not None and pitch < width:
            raise self.error("4th operand (base pitch) should be >= 2nd operand (base width)")

    def _verify_tile(self, blocks: int) -> None:
        _require(self, "elem_size_in_bits", self.elem_size_in_bits, (8, 16, 32))
        _require(self, "tile_height", self.tile_height, _ANY_HEIGHT)
        _require(self, "v_blocks", blocks, (1, 2, 4, 8))


class BlockLoad2d(Block2d, OpValue, name="xevm.blockload2d"):
    """The subgroup loads `v_blocks` tiles that lie side by side. Outside the surface it reads 0."""

    traits = [Reads("ptr")]
    format = _WITH_RESULT

    v_blocks: int = attr(I32Attr, kw_only=True)
    transpose: bool = attr(BoolAttr, kw_only=True)
    pack_register: bool = attr(BoolAttr, kw_only=True)
    cache_control: str | None = attr(LoadCacheControl, default=None, kw_only=True)
    res = result(Share)

    def verify_types(self) -> None:
        assert isinstance(self.type, VectorType)
        bits, width, height = self.elem_size_in_bits, self.tile_width, self.tile_height
        self._verify_tile(self.v_blocks)
        wanted = bits * width * height * self.v_blocks // SUBGROUP_SIZE
        if (found := self.type.num_elements * bit_width(self.type.element)) != wanted:
            raise self.error(f"result size of {found} bits does not match the expected {wanted}")
        if self.transpose and self.pack_register:
            raise self.error("transpose and pack_register are mutually exclusive")
        if self.transpose:
            _require(self, "v_blocks, with transpose,", self.v_blocks, (1,))
            _require(self, "elem_size_in_bits, with transpose,", bits, (32,))
            _require(self, "tile_width, with transpose,", width, range(1, 9))
        elif self.pack_register:
            _require(self, "elem_size_in_bits, with pack_register,", bits, (8, 16))
            _require(self, "v_blocks", self.v_blocks, (1, 2, 4))
            _require(self, "tile_height", height, range(32 // bits, 33))
            _require(self, "tile_width, with pack_register,", width, (16,))
        else:
            _require(self, "v_blocks", self.v_blocks, (1, 2) if bits == 32 else (1, 2, 4))
            _require(self, "tile_width", width, range(32 // bits, 512 // bits + 1))
        if (bits == 16 or not self.pack_register) and width * self.v_blocks * bits > 512:
            raise self.error(f"expects tile_width * v_blocks to be at most {512 // bits}")
        if (bits == 32 or self.pack_register) and bit_width(self.type.element) != 32:
            raise self.error("expecting result element type to be 32 bits")


class BlockStore2d(Block2d, name="xevm.blockstore2d"):
    """The subgroup stores a tile. What falls outside the surface is dropped."""

    traits = [Writes("ptr")]
    format = WITHOUT_RESULT

    stored_val: Value = operand(Share)
    cache_control: str | None = attr(StoreCacheControl, default=None, kw_only=True)

    def verify_types(self) -> None:
        bits = self.elem_size_in_bits
        _require(self, "elem_size_in_bits", bits, (8, 16, 32))
        _require(self, "tile_height", self.tile_height, (1, 2, 4, 8))
        _require(self, "tile_width", self.tile_width, (16, 32) if bits == 8 else (16,))


class BlockPrefetch2d(Block2d, name="xevm.blockprefetch2d"):
    """The subgroup brings `v_blocks` tiles into the caches."""

    format = WITHOUT_RESULT

    v_blocks: int = attr(I32Attr, kw_only=True)
    cache_control: str | None = attr(LoadCacheControl, default=None, kw_only=True)

    def verify_types(self) -> None:
        self._verify_tile(self.v_blocks)
        widths = {8: (16, 32), 16: (16,), 32: (8, 16)}[self.elem_size_in_bits]
        _require(self, "tile_width", self.tile_width, widths)


def _verify_words(op: Op, type: Type) -> None:
    if isinstance(type, VectorType):
        lengths = (2, 4, 8, 16) if type.element is i8 else (2, 4, 8)
        _require(op, "the vector's length", type.num_elements, lengths)


class BlockLoad(OpValue, name="xevm.blockload"):
    """The subgroup loads consecutive words. Lane `l` gets words `l`, `l + 16` and so on."""

    traits = [Reads("ptr")]
    format = _WITH_RESULT

    ptr: Value = operand(Pointer)
    cache_control: str | None = attr(LoadCacheControl, default=None)
    res = result(_Words)

    def verify_types(self) -> None:
        _verify_words(self, self.type)


class BlockStore(Op, name="xevm.blockstore"):
    """The subgroup stores consecutive words, laid out as `xevm.blockload` has them."""

    traits = [Writes("ptr")]
    format = WITHOUT_RESULT

    ptr: Value = operand(Pointer)
    val: Value = operand(_Words)
    cache_control: str | None = attr(StoreCacheControl, default=None)

    def verify_types(self) -> None:
        _verify_words(self, self.val.type)

"""The xevm dialect: the block accesses, matrix products and ids of Intel's GPUs, lane by lane."""

from __future__ import annotations

from typing import Any

from pymlir.dialects import llvm
from pymlir.dialects.llvm.types import Pointer, primitive_bits
from pymlir.ir import (
    ArrayAttr,
    DictionaryAttr,
    FloatType,
    IntegerType,
    MLIRError,
    StringAttr,
    Type,
    Value,
    VectorType,
    bf16,
    bit_width,
    constant_int,
    emit,
    f16,
    f32,
    i8,
    i16,
    i32,
    i64,
)
from pymlir.ods import (
    AttrDef,
    BoolAttr,
    Dialect,
    Enum,
    EnumKind,
    I32Attr,
    Op,
    OpValue,
    Reads,
    TypeConstraint,
    Writes,
    any_of,
    attr,
    declare_op,
    operand,
    optional,
    param,
    result,
    vector_of,
)
from pymlir.syntax import Printer

__all__ = [
    "MMA", "BlockLoad", "BlockLoad2d", "BlockPrefetch2d", "BlockStore", "BlockStore2d", "Id",
    "MMAShape", "MMATypes", "MemFence", "Prefetch", "TargetAttr", "dialect",
]  # fmt: skip

dialect = Dialect("xevm", "Intel GPUs at the level of LLVM.", allows_unknown_ops=True)

SUBGROUP_SIZE = 16


def _policies(first: str, others: str) -> list[str]:
    levels = others.split()
    return [f"L1{a}_L2{b}_L3{c}" for a in first.split() for b in levels for c in levels]


LoadCacheControl = EnumKind(
    "xevm.load_cache_control",
    Enum(" ".join([*_policies("uc c s", "uc c"), "ir"])),
    "How each cache treats a load: uncached, cached, streaming, or invalidated after the read.",
)
StoreCacheControl = EnumKind(
    "xevm.store_cache_control",
    Enum(" ".join(_policies("uc wt s wb", "uc wb")[:-1])),
    "How each cache treats a store: uncached, write-through, streaming or write-back.",
)
MemScope = EnumKind(
    "xevm.mem_scope", Enum("lane subgroup workgroup cluster device system"), "Who sees a fence."
)
AddressSpace = EnumKind(
    "xevm.addr_space", Enum("private global constant shared generic"), "An OpenCL address space."
)
_ELEMENT = Enum("bf16 f16 s8 u8 s4 u4 tf32 f32 s32")


class MMAShape(AttrDef, name="xevm.mma_shape", format="`<` struct(params) `>`"):
    """The sizes of a product of an m-by-k and a k-by-n matrix."""

    m: int
    n: int
    k: int


class MMATypes(AttrDef, name="xevm.mma_types", format="`<` struct(params) `>`"):
    """The element types in `d = a * b + c`."""

    d: str = param(_ELEMENT)
    a: str = param(_ELEMENT)
    b: str = param(_ELEMENT)
    c: str | None = param(_ELEMENT, default=None)


class TargetAttr(AttrDef, name="xevm.target", format="(`<` struct(params)^ `>`)?"):
    """The chip and settings for which a `gpu.module` is compiled."""

    O: int = 2  # noqa: E741
    triple: str = "spirv64-unknown-unknown"
    chip: str = "bmg"
    flags: DictionaryAttr | None = None
    linkFiles: ArrayAttr | None = None

    def verify(self) -> None:
        if not 0 <= self.O <= 3:
            raise MLIRError("the optimization level must be a number between 0 and 3")
        if not (self.triple and self.chip):
            raise MLIRError("the target triple and chip cannot be empty")
        files = self.linkFiles.elements if self.linkFiles else ()
        if not all(isinstance(each, StringAttr) and each.value for each in files):
            raise MLIRError("each of linkFiles must be a path")


def _row(*elements: Any) -> TypeConstraint:
    return vector_of(*elements, ranks=[1]).where(
        "of fixed length", lambda type: isinstance(type, VectorType) and not type.is_scalable
    )


_Narrow = TypeConstraint(
    "8-, 16- or 32-bit integer", lambda t: isinstance(t, IntegerType) and t.width in (8, 16, 32)
)
_Lane = _row(_Narrow, f32, FloatType("tf32"), f16, bf16)
_Words = any_of(i8, i16, i32, i64, _row(i8, i16, i32, i64))
_WITH_RESULT = "operands prop-dict attr-dict `:` functional-type(operands, results)"
_WITHOUT_RESULT = "operands prop-dict attr-dict `:` `(` type(operands) `)`"

_ANY_HEIGHT = 1, 2, 4, 8, 16, 32


def _require(op: Op, what: str, found: int, allowed: tuple[int, ...] | range) -> None:
    if found not in allowed:
        listed = f"from {allowed[0]} to {allowed[-1]}"
        listed = listed if isinstance(allowed, range) else " or ".join(map(str, allowed))
        raise op.error(f"expects {what} to be {listed}, not {found}")


def warn_of_surface(op: Op, width: int | None, pitch: int | None) -> None:
    """Warn where a surface's sizes in bytes, if known, break the rules of 2-D block accesses."""
    faults = [
        f"a width of {width} bytes" if width is not None and (width < 64 or width % 4) else "",
        f"a pitch of {pitch} bytes" if pitch is not None and pitch % 16 else "",
    ]
    if any(faults):
        rule = (
            "a width of at least 64 that is a multiple of 4, and a pitch that is a multiple of 16"
        )
        found = " and ".join(filter(None, faults))
        emit("warning", f"the surface has {found}; the hardware is specified for {rule}", op.site)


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
    res = result(_Lane)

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
    format = _WITHOUT_RESULT

    stored_val: Value = operand(_Lane)
    cache_control: str | None = attr(StoreCacheControl, default=None, kw_only=True)

    def verify_types(self) -> None:
        bits = self.elem_size_in_bits
        _require(self, "elem_size_in_bits", bits, (8, 16, 32))
        _require(self, "tile_height", self.tile_height, (1, 2, 4, 8))
        _require(self, "tile_width", self.tile_width, (16, 32) if bits == 8 else (16,))


class BlockPrefetch2d(Block2d, name="xevm.blockprefetch2d"):
    """The subgroup brings `v_blocks` tiles into the caches."""

    format = _WITHOUT_RESULT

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
    format = _WITHOUT_RESULT

    ptr: Value = operand(Pointer)
    val: Value = operand(_Words)
    cache_control: str | None = attr(StoreCacheControl, default=None)

    def verify_types(self) -> None:
        _verify_words(self, self.val.type)


class Prefetch(Op, name="xevm.prefetch"):
    """Brings the cache line at an address into the caches."""

    format = _WITHOUT_RESULT

    ptr: Value = operand(any_of(llvm.PointerType(1), llvm.PointerType(4)))
    cache_control: str | None = attr(LoadCacheControl, default=None)


class MemFence(Op, name="xevm.memfence"):
    """Orders the accesses to an address space, as seen within a scope."""

    format = "prop-dict attr-dict"

    scope: str = attr(MemScope)
    addrspace: str = attr(AddressSpace, default="generic")

    def print(self, printer: Printer) -> str:
        """Upstream shows even the default address space."""
        inherent = printer.attr_dict(self.attributes, self.discardable_attributes)
        return f" <{inherent[1:]}>{printer.attr_dict(self.discardable_attributes)}"


class MMA(OpValue, name="xevm.mma"):
    """The subgroup computes `a * b + c`, each lane holding its share of every matrix."""

    format = """
        $a `,` $b (`,` $c^)? ` ` `{` `shape` `=` $shape `,` `types` `=` $types `}` attr-dict
        `:` functional-type(operands, results)
    """

    a: Value = operand(_Lane)
    b: Value = operand(_Lane)
    c: Value | None = optional(_Lane)
    shape: MMAShape = attr(MMAShape)
    types: MMATypes = attr(MMATypes)
    d = result(_Lane)

    def verify_types(self) -> None:
        if self.c is not None and self.c.type is not self.type:
            raise self.error("type of C operand must match result type")


def check_surface(op: Block2d) -> None:
    warn_of_surface(op, constant_int(op.base_width), constant_int(op.base_pitch))


def check_product(op: MMA) -> None:
    """Refuse the shapes and types that the verifier lets through, but the hardware lacks."""
    (m, n, k), types = op.shape.arguments, op.types
    is_integer = types.a[0] in "su"
    sums = ("s32",) if is_integer else ("f32", types.a) if types.a != "tf32" else ("f32",)
    is_paired = (
        types.b[0] in "su" and types.b[1:] == types.a[1:] if is_integer else types.b == types.a
    )
    if (
        types.a in ("f32", "s32")
        or not is_paired
        or types.d not in sums
        or types.c not in (None, types.d)
    ):
        raise op.error(
            "has types that the hardware lacks; it multiplies f16 or bf16 into f32 or their own "
            "type, tf32 into f32, and integers of 4 or 8 bits into s32"
        )
    bits, total = [int(each.lstrip("bftsu")) for each in (types.a, types.d)]
    if m not in (1, 2, 4, 8) or (n, k) != (SUBGROUP_SIZE, 256 // bits):
        raise op.error(f"needs m = 1, 2, 4 or 8, n = 16 and, for {types.a}, k = {256 // bits}")
    shares = {"a": (op.a, -(-m * k // n) * bits), "b": (op.b, k * bits), "d": (op, m * total)}
    for name, (value, wanted) in shares.items():
        if primitive_bits(value.type) != wanted:
            raise op.error(f"needs {wanted} bits of '{name}' from each lane, not '{value.type}'")


class Id(OpValue):
    """A work-item's place in the launch, or one of the launch's sizes."""

    format = "(`range` $range^)? attr-dict `:` type($res)"

    range: llvm.ConstantRangeAttr | None = attr(llvm.ConstantRangeAttr, default=None)
    res = result(any_of(i32, i64))


for _name, _summary in {
    "local_id": "The work-item's index in its work-group",
    "local_size": "The size of a work-group",
    "group_id": "The work-group's index",
    "group_count": "The number of work-groups",
}.items():
    for _axis in "xyz":
        declare_op(Id, f"xevm.{_name}.{_axis}", f"{_summary}, along {_axis}.")
declare_op(Id, "xevm.lane_id", "The work-item's index in its subgroup.")
declare_op(Id, "xevm.subgroup_id", "The subgroup's index in its work-group.")
declare_op(Id, "xevm.subgroup_size", "The number of work-items in a subgroup.")

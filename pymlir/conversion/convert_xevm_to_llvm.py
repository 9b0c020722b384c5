"""Lowers XeVM to calls of the OpenCL built-ins that Intel's compiler knows."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pymlir.conversion.scalar_to_llvm import resized
from pymlir.conversion.to_llvm import Declarations
from pymlir.conversion.to_llvm.opencl import call_builtin, pointer_code, type_code
from pymlir.dialects import llvm, vector, xevm
from pymlir.dialects.xevm.attributes import LoadCacheControl, StoreCacheControl
from pymlir.dialects.xevm.blocks import Block2d
from pymlir.dialects.xevm.hardware import check_product, check_tile, require_llvm_types, share_bits
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    IntegerAttr,
    IntegerType,
    MLIRError,
    Operation,
    Type,
    Value,
    VectorType,
    at_start,
    bit_width,
    element_type,
    f16,
    f32,
    i16,
    i32,
    i64,
)
from pymlir.ods import FunctionOp
from pymlir.rewrite import Pass, Pattern, convert, pattern

__all__ = ["ConvertXeVMToLLVM", "patterns"]

# SPV_INTEL_cache_controls: the decoration for loads and for stores, and each one's policies.
_LOAD_DECORATION, _STORE_DECORATION = 6442, 6443
_LOAD_POLICIES = {"uc": 0, "c": 1, "s": 2, "ir": 3}
_STORE_POLICIES = {"uc": 0, "wt": 1, "wb": 2, "s": 3}
_QUERIES = {
    "local_id": "get_local_id", "local_size": "get_local_size", "group_id": "get_group_id",
    "group_count": "get_num_groups", "lane_id": "get_sub_group_local_id",
    "subgroup_id": "get_sub_group_id", "subgroup_size": "get_sub_group_size",
}  # fmt: skip
_FENCE_FLAGS = {"shared": 1, "global": 2, "generic": 3}
_FENCE_SCOPES = {"workgroup": 1, "device": 2, "system": 3, "subgroup": 4}
_ACQUIRE_RELEASE = 4
_SUMS: dict[str, Type] = {"f32": f32, "s32": i32, "f16": f16, "bf16": i16}
_WORD_SUFFIXES = {8: "uc", 16: "us", 32: "ui", 64: "ul"}


def _decorations(control: Attribute | None) -> dict[str, Attribute]:
    """For the first and third caches of a cache control; nothing for any other attribute."""
    if control is not None and LoadCacheControl.accepts(control):
        name, token, policies = LoadCacheControl.view(control), _LOAD_DECORATION, _LOAD_POLICIES
    elif control is not None and StoreCacheControl.accepts(control):
        name, token, policies = StoreCacheControl.view(control), _STORE_DECORATION, _STORE_POLICIES
    else:
        return {}
    parts = re.findall(r"L[13]([a-z]+)", name) or [name, name]
    rows = [(token, level, policies[part], 0) for level, part in enumerate(parts)]
    arrays = [ArrayAttr([IntegerAttr(each, i32) for each in row]) for row in rows]
    return {"xevm.DecorationCacheControl": ArrayAttr(arrays)}


def _cast(value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    # Integers with a sign are not LLVM's, and wait for the lowering of the vector dialect.
    has_sign = any(getattr(element_type(each), "sign", "") for each in (value.type, type))
    if has_sign and isinstance(value.type, VectorType) and isinstance(type, VectorType):
        return vector.BitCast(value, type=type)
    if has_sign:
        raise MLIRError(f"cannot take a '{value.type}' as a '{type}'; use signless integers")
    return llvm.Bitcast(value, type=type)


def _packed(type: Type, element: Type) -> Type:
    """The same bits as OpenCL's vector of `element`, which with one element is a scalar."""
    count = share_bits(type) // bit_width(element)
    return VectorType((count,), element) if count > 1 else element


class _Lowering:
    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations

    def _call(
        self,
        op: Operation,
        name: str,
        codes: Sequence[str],
        arguments: Sequence[Value],
        output: Type = llvm.void,
    ) -> list[Value]:
        call = call_builtin(self.declarations, name, arguments, output, codes)
        call.attributes = {**call.attributes, **_decorations(op.attributes.get("cache_control"))}
        return list(call.results)

    def lower_block_2d(self, op: Block2d) -> list[Value]:
        check_tile(op)
        require_llvm_types(op)
        place: Value = llvm.Undef(type=VectorType((2,), i32))
        for number, value in enumerate((op.x, op.y)):
            place = llvm.InsertElement(place, value, llvm.Constant(number, i32))
        if op.ptr.type is not llvm.PointerType(1):
            raise op.error("needs a surface in global memory, '!llvm.ptr<1>'")
        arguments, codes = [*op.operands[:4], place], ["PU3AS1v", "i", "i", "i", "Dv2_i"]
        blocks = getattr(op, "v_blocks", 1)
        tile = f"{op.elem_size_in_bits}b_{op.tile_height}r{op.tile_width}x{blocks}c"
        if isinstance(op, xevm.BlockPrefetch2d):
            return self._call(op, f"intel_sub_group_2d_block_prefetch_{tile}", codes, arguments)
        data = op.stored_val if isinstance(op, xevm.BlockStore2d) else op.results[0]
        is_packed = getattr(op, "pack_register", False)
        word = IntegerType(32 if is_packed else op.elem_size_in_bits)
        slot = stack_slot(op, llvm.ArrayType(share_bits(data.type) // word.width, word))
        action = "write"
        if isinstance(op, xevm.BlockLoad2d):
            action = "read" + "_transform" * is_packed + "_transpose" * op.transpose
        else:
            llvm.Store(data, slot)
        name, pointer = f"intel_sub_group_2d_block_{action}_{tile}", pointer_code(slot.type, word)
        self._call(op, name, [*codes, pointer], [*arguments, slot])
        return [llvm.Load(slot, type=type) for type in op.result_types]

    def lower_block(self, op: xevm.BlockLoad | xevm.BlockStore) -> list[Value]:
        type = op.type if isinstance(op, xevm.BlockLoad) else op.val.type
        count = type.num_elements if isinstance(type, VectorType) else ""
        suffix = f"{_WORD_SUFFIXES[bit_width(element_type(type))]}{count}"
        pointer = pointer_code(op.ptr.type, element_type(type))
        if op.results:
            return self._call(op, f"intel_sub_group_block_read_{suffix}", [pointer], [op.ptr], type)
        codes = pointer, type_code(type, unsigned=True)
        return self._call(op, f"intel_sub_group_block_write_{suffix}", codes, op.operands)

    def lower_prefetch(self, op: xevm.Prefetch) -> list[Value]:
        pointer = op.ptr
        if pointer.type is not llvm.PointerType(1):
            pointer = llvm.AddrSpaceCast(pointer, type=llvm.PointerType(1))
        return self._call(op, "prefetch", ["PU3AS1Kc", "m"], [pointer, llvm.Constant(1, i64)])

    def lower_product(self, op: xevm.MMA) -> Value:
        check_product(op)
        require_llvm_types(op)
        types, is_tf32 = op.types, op.types.a == "tf32"
        total = _packed(op.type, _SUMS[types.d])
        arguments = [
            _cast(op.a, _packed(op.a.type, f32 if is_tf32 else i16)),
            _cast(op.b, _packed(op.b.type, f32 if is_tf32 else i32)),
            _cast(op.c, total) if op.c else llvm.Zero(type=total),
        ]
        a, b = [each.replace("s", "i") for each in (types.a, types.b)]
        name = f"intel_sub_group_{a}_{b}_matrix_mad_k{op.shape.k}"
        are_unsigned = types.a.startswith("u"), types.b.startswith("u"), False
        codes = list(map(type_code, [each.type for each in arguments], are_unsigned))
        product = call_builtin(self.declarations, name, arguments, total, codes, pure=True)
        return _cast(product.results[0], op.type)

    def lower_fence(self, op: xevm.MemFence) -> list[Value]:
        if op.addrspace not in _FENCE_FLAGS or op.scope not in _FENCE_SCOPES:
            spaces, scopes = ", ".join(_FENCE_FLAGS), ", ".join(_FENCE_SCOPES)
            raise op.error(f"needs an address space of {spaces}, and a scope of {scopes}")
        numbers = _FENCE_FLAGS[op.addrspace], _ACQUIRE_RELEASE, _FENCE_SCOPES[op.scope]
        arguments = [llvm.Constant(each, i32) for each in numbers]
        codes = "j", "12memory_order", "12memory_scope"
        return self._call(op, "atomic_work_item_fence", codes, arguments)

    def lower_id(self, op: xevm.Id) -> Value:
        arguments = [llvm.Constant("xyz".index(op.axis), i32)] if op.axis else []
        output, codes = (i64, "j") if op.axis else (i32, "")
        name = _QUERIES[op.query]
        call = call_builtin(self.declarations, name, arguments, output, codes, pure=True)
        return resized(call.results[0], op.type, is_signed=False)


def stack_slot(op: Operation, type: llvm.ArrayType) -> Value:
    """At the function's start, so that a loop does not grow the stack."""
    function = op.enclosing(FunctionOp)
    if not isinstance(function, Operation):
        raise op.error("must be inside a function")
    with at_start(function.regions[0].entry):
        size = type.count * bit_width(type.element) // 8
        return llvm.Alloca(llvm.Constant(1, i32), type, 1 << (size - 1).bit_length())


@pattern
def decorate_access(op: llvm.Load | llvm.Store) -> bool:
    others = dict(op.attributes)
    if decorations := _decorations(others.pop("cache_control", None)):
        op.attributes = others | decorations
    return bool(decorations)


def patterns() -> list[Pattern]:
    """For one conversion. They need no type converter."""
    own = _Lowering(Declarations())
    return [
        pattern(own.lower_block_2d),
        pattern(own.lower_block),
        pattern(own.lower_prefetch),
        pattern(own.lower_product),
        pattern(own.lower_fence),
        pattern(own.lower_id),
        decorate_access,
    ]


class ConvertXeVMToLLVM(Pass, name="convert-xevm-to-llvm"):
    """Lower XeVM to calls of OpenCL built-ins, and its cache controls to SPIR-V decorations."""

    def run(self, root: Operation) -> None:
        convert(root, patterns(), illegal=[xevm.dialect])

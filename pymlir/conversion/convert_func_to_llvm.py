"""Lowers the func dialect, with upstream's calling convention and C interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pymlir.conversion.to_llvm import (
    Declarations,
    LLVMTypeConverter,
    UnrankedDescriptor,
    llvm_types,
    lower_arguments,
    pass_arguments,
)
from pymlir.conversion.to_llvm.descriptors import pack
from pymlir.conversion.to_llvm.functions import (
    join_argument,
    lowered_argument_attributes,
    split_argument,
)
from pymlir.dialects import func, llvm
from pymlir.ir import (
    TRUE,
    Attribute,
    FunctionType,
    MemRefType,
    Operation,
    Symbols,
    Type,
    UnrankedMemRefType,
    Value,
    at_end,
    i8,
)
from pymlir.ods.functions import SIGNATURE_ATTRIBUTES, attribute_lists
from pymlir.rewrite import Converted, Pass, Pattern, convert, lowering, option

__all__ = ["ConvertFuncToLLVM", "patterns"]

C_INTERFACE = "llvm.emit_c_interface"
C_PREFIX = "_mlir_ciface_"
_BARE = "llvm.bareptr"
_CONSUMED = frozenset((*SIGNATURE_ATTRIBUTES, "llvm.linkage", "func.varargs", "llvm.readnone"))


def _convention(new: Converted, function: Operation | None) -> LLVMTypeConverter:
    asks_for_bare = function is not None and _BARE in function.attributes
    return llvm_types(new).with_bare_pointers() if asks_for_bare else llvm_types(new)


def _is_memref(type: Type) -> bool:
    return isinstance(type, MemRefType | UnrankedMemRefType)


def _function_attributes(op: func.Func, types: LLVMTypeConverter) -> dict[str, Attribute]:
    attributes = {name: value for name, value in op.attributes.items() if name not in _CONSUMED}
    if "llvm.linkage" in op.attributes:
        attributes["linkage"] = op.attributes["llvm.linkage"]
    if "llvm.readnone" in op.attributes:
        attributes["memory_effects"] = llvm.MemoryEffectsAttr(*["none"] * 6)
    inputs: list[Mapping[str, Attribute]] = []
    for type, given in zip(op.input_types, op.argument_attributes, strict=True):
        inputs += lowered_argument_attributes(types, type, given)
    outputs = op.result_attributes if len(op.output_types) == 1 else []
    return attributes | attribute_lists(inputs, outputs)


@lowering
def lower_function(op: func.Func, new: Converted) -> bool | None:
    types, source = _convention(new, op), op.function_type
    if not types.can_convert(*source.inputs, *source.results):
        return None
    type = types.function_type(source, op.attributes.get("func.varargs") is TRUE)
    attributes = _function_attributes(op, types)
    lowered = llvm.Func(op.sym_name, type, sym_visibility=op.sym_visibility, attributes=attributes)
    if lowered.body.take_blocks(op.body).blocks:
        lower_arguments(new, lowered.body, types)
    if C_INTERFACE in op.attributes and not types.bare_pointers:
        if type.is_variadic:
            raise op.error("is variadic, so it cannot have a C interface")
        _add_c_interface(lowered, source, types)
    op.erase()
    return True


def _add_c_interface(function: llvm.Func, source: FunctionType, types: LLVMTypeConverter) -> None:
    """Add `_mlir_ciface_NAME`, which takes descriptors, and gives a struct, by pointer."""
    output = function.function_type.output
    by_pointer = isinstance(output, llvm.StructType)
    inputs = [llvm.ptr if _is_memref(each) else types(each) for each in source.inputs]
    type = llvm.FuncType(llvm.void if by_pointer else output, [llvm.ptr] * by_pointer + inputs)
    interface = llvm.Func(
        C_PREFIX + function.sym_name,
        type,
        sym_visibility=function.sym_visibility,
        attributes=function.discardable_attributes,
    )
    if function.is_external:
        function.linkage = "private"
        with at_end(function.body.add_block(function.input_types)):
            _call_c_interface(function, interface, source, types)
        return
    with at_end(interface.body.add_block(type.inputs)):
        given, arguments = interface.body.arguments, []
        for old, value in zip(source.inputs, given[by_pointer:], strict=True):
            whole = llvm.Load(value, type=types(old)) if _is_memref(old) else value
            arguments += split_argument(types, old, whole)
        call = llvm.Call(function.sym_name, arguments, result_types=function.output_types)
        if by_pointer:
            llvm.Store(call.results[0], given[0])
        llvm.Return(None if by_pointer else call.res)


def _call_c_interface(
    function: llvm.Func, interface: llvm.Func, source: FunctionType, types: LLVMTypeConverter
) -> None:
    output, left = function.function_type.output, iter(function.body.arguments)
    slot = llvm.Alloca(types.index(1), output) if isinstance(output, llvm.StructType) else None
    arguments: list[Value] = [slot] if slot else []
    for old in source.inputs:
        value = join_argument(types, old, [next(left) for _ in types.argument_types(old)])
        if _is_memref(old):
            address = llvm.Alloca(types.index(1), value.type)
            llvm.Store(value, address)
            value = address
        arguments.append(value)
    call = llvm.Call(interface.sym_name, arguments, result_types=interface.output_types)
    llvm.Return(llvm.Load(slot, type=output) if slot else call.res)


class _Calls:
    """The lowerings that look symbols up, or declare them."""

    def __init__(self) -> None:
        self.symbols = Symbols()
        self.declarations = Declarations()

    def _moved(self, types: LLVMTypeConverter, value: Value, to_heap: bool) -> Value:
        """An unranked memref's descriptor is on the stack, so it leaves a function on the heap."""
        old = UnrankedDescriptor(types, value)
        size, source = old.byte_size(), old.pointer()
        if to_heap:
            target = self.declarations.call("malloc", [size], llvm.ptr).results[0]
        else:
            target = llvm.Alloca(size, i8, alignment=8)
        llvm.intrinsic("memcpy")(target, source, size, False)
        if not to_heap:
            self.declarations.call("free", [source])
        return UnrankedDescriptor.build(types, old.rank(), target).value

    def lower_return(self, op: func.Return, new: Converted) -> Operation | None:
        types = _convention(new, function := op.parent_op)
        # As upstream's, a function that only its arguments keep from being lowered returns anew.
        is_waiting = isinstance(function, func.Func) and types.can_convert(*function.input_types)
        if is_waiting or not types.can_convert(*op.operand_types):
            return None
        values = new(op.values)
        for number, type in enumerate(op.operand_types):
            if types.is_bare(type):
                values[number] = llvm.ExtractValue(values[number], (0,))
            elif isinstance(type, UnrankedMemRefType):
                values[number] = self._moved(types, values[number], to_heap=True)
        if len(values) > 1:
            parts = [((number,), value) for number, value in enumerate(values)]
            values = [pack(types.result_type(op.operand_types), parts)]
        return llvm.Return(values[0] if values else None)

    def lower_call(
        self, op: func.Call | func.CallIndirect, new: Converted
    ) -> Sequence[Value] | None:
        callee = self.symbols.lookup(op, op.callee) if isinstance(op, func.Call) else None
        types = _convention(new, callee)
        inputs = tuple([each.type for each in op.arguments])
        if not types.can_convert(*inputs, *op.result_types):
            return None
        type = types.function_type(FunctionType(inputs, tuple(op.result_types)))
        arguments = pass_arguments(new, op.arguments, types)
        settings: dict[str, Any] = {"attributes": op.discardable_attributes}
        if isinstance(op, func.CallIndirect):
            call = llvm.Call(None, [new(op.callee), *arguments], result_types=type.results)
        else:
            if callee is not None and _is_variadic(callee):
                settings["var_callee_type"] = type.with_(is_variadic=True)
            call = llvm.Call(
                op.callee, arguments, no_inline=op.no_inline, result_types=type.results, **settings
            )
        values = list(call.results)
        if len(op.results) > 1:
            values = [llvm.ExtractValue(values[0], (each.number,)) for each in op.results]
        for number, old in enumerate(op.result_types):
            if types.is_bare(old):
                values[number] = join_argument(types, old, [values[number]])
            elif isinstance(old, UnrankedMemRefType):
                values[number] = self._moved(types, values[number], to_heap=False)
        return values


def _is_variadic(function: Operation) -> bool:
    if isinstance(function, llvm.Func):
        return function.function_type.is_variadic
    return function.attributes.get("func.varargs") is TRUE


@lowering
def lower_constant(op: func.Constant, new: Converted) -> Value | None:
    assert isinstance(op.type, FunctionType)
    is_lowered = llvm_types(new).can_convert(*op.type.inputs, *op.type.results)
    return llvm.AddressOf(op.value) if is_lowered else None


def patterns() -> list[Pattern]:
    """For one conversion with an `LLVMTypeConverter`."""
    calls = _Calls()
    return [
        lower_function,
        lower_constant,
        lowering(calls.lower_call),
        lowering(calls.lower_return),
    ]


class ConvertFuncToLLVM(Pass, name="convert-func-to-llvm"):
    """Lower functions, calls and returns to the llvm dialect."""

    use_bare_ptr_memref_call_conv: bool = option(
        default=False, help="pass each memref, of static shape, as one pointer"
    )
    index_bitwidth: int = option(default=0, help="the width of index; 0 for 64")

    def run(self, root: Operation) -> None:
        bare_pointers = self.use_bare_ptr_memref_call_conv
        types = LLVMTypeConverter(self.index_bitwidth or 64, bare_pointers=bare_pointers)
        convert(root, patterns(), legal=[llvm.dialect], types=types)

"""A C header for a module's public functions, in upstream's `_mlir_ciface_` convention."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pymlir.analysis.sizes import byte_size
from pymlir.codegen.cpu.symbols import is_in_c_library
from pymlir.conversion.convert_func_to_llvm import C_PREFIX
from pymlir.dialects import func, llvm
from pymlir.ir import (
    ComplexType,
    FloatType,
    FunctionType,
    IndexType,
    IntegerType,
    MemRefType,
    MLIRError,
    Type,
    UnrankedMemRefType,
    VectorType,
    f16,
    f32,
    f64,
    i1,
)
from pymlir.ir.diagnostics import emit

_START = """// Written by pymlir-cc.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
"""
_END = "#ifdef __cplusplus\n}\n#endif\n"
_PLAIN: dict[Type, str] = {i1: "bool", f32: "float", f64: "double", llvm.ptr: "void *"}
_AnyMemRef = MemRefType | UnrankedMemRefType


def c_header(functions: Sequence[func.Func | llvm.Func], variables: Sequence[str] = ()) -> str:
    writer, prototypes = _Types(), list[str]()
    for op in functions:
        try:
            prototypes.append(_prototype(op, writer, len(prototypes)))
        except MLIRError as error:
            emit("warning", f"the header leaves this out: {error.diagnostic.message}", op.site)
    return "\n".join([_START, *writer.definitions.values(), *variables, *prototypes, _END])


def _prototype(op: func.Func | llvm.Func, types: _Types, number: int) -> str:
    inputs, outputs = op.input_types, op.output_types
    parameters = [_declared(types.argument(type), f"arg{n}") for n, type in enumerate(inputs)]
    if len(outputs) > 1 or any(isinstance(each, _AnyMemRef | ComplexType) for each in outputs):
        returned = "void"
        parameters.insert(0, f"{types.results(outputs)} *result")
    else:
        returned = types.argument(outputs[0]) if outputs else "void"
    name = symbol = C_PREFIX * isinstance(op, func.Func) + op.sym_name
    if symbol == "main" or is_in_c_library(symbol):
        raise MLIRError("C has a function of that name")
    if not re.fullmatch(r"[A-Za-z_][\w.$]*", symbol, re.ASCII):
        raise MLIRError("neither C nor the assembler can spell its name")
    label = ""
    if not symbol.isidentifier():
        name, label = re.sub(r"\W", "_", symbol) + f"_{number}", f' __asm__("{symbol}")'
    comment = f"// @{op.sym_name} : {FunctionType(tuple(inputs), tuple(outputs))}"
    return f"{comment}\n{_declared(returned, name)}({', '.join(parameters) or 'void'}){label};\n"


def _declared(type: str, name: str) -> str:
    return type + name if type.endswith("*") else f"{type} {name}"


class _Types:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def _struct(self, name: str, fields: Sequence[str]) -> str:
        """Guarded, since the headers of two modules may both define it."""
        name = "mlir_" + re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        body, guard = "".join([f"  {each};\n" for each in fields]), f"PYMLIR_HAS_{name}"
        definition = f"typedef struct {{\n{body}}} {name};"
        self.definitions[name] = f"#ifndef {guard}\n#define {guard}\n{definition}\n#endif\n"
        return name

    def argument(self, type: Type) -> str:
        if isinstance(type, _AnyMemRef):
            return f"{self.stored(type)} *"
        if type is f16:
            return "_Float16"
        if type in _PLAIN or isinstance(type, IntegerType | IndexType):
            return self.stored(type)
        raise MLIRError(f"C cannot pass '{type}' as LLVM does")

    def stored(self, type: Type) -> str:
        """In memory. A float that C lacks is the integer of its bits."""
        if type in _PLAIN:
            return _PLAIN[type]
        if isinstance(type, IntegerType | IndexType | FloatType) and byte_size(type) <= 8:
            is_unsigned = isinstance(type, FloatType) or type.sign == "u"
            return f"{'u' * is_unsigned}int{8 * byte_size(type)}_t"
        if isinstance(type, ComplexType):
            return self._struct(str(type), [f"{self.stored(type.element)} real, imag"])
        if isinstance(type, UnrankedMemRefType):
            return self._struct("unranked_memref", ["int64_t rank", "void *descriptor"])
        if not isinstance(type, MemRefType):
            raise MLIRError(f"C has no type for '{type}'")
        scalar = type.element.element if isinstance(type.element, VectorType) else type.element
        pointer = _declared(self.stored(scalar), "*")
        fields = [f"{pointer}allocated", f"{pointer}aligned", "int64_t offset"]
        fields += [f"int64_t {name}[{type.rank}]" for name in ("sizes", "strides") if type.rank]
        return self._struct(f"memref_{type.rank}d_{scalar}", fields)

    def results(self, types: Sequence[Type]) -> str:
        names = list(map(self.stored, types))
        if len(names) == 1:
            return names[0]
        fields = [_declared(each, f"result{n}") for n, each in enumerate(names)]
        return self._struct("_".join(["results", *names]).replace("mlir_", ""), fields)

"""The device's copies of the host's globals. A function gives each, and makes it at first."""

from __future__ import annotations

from pymlir.dialects import arith, func, gpu, memref, scf
from pymlir.ir import (
    UNIT,
    DenseElementsAttr,
    FunctionType,
    MemRefType,
    Operation,
    TensorType,
    Type,
    Value,
    at_end,
    i1,
)
from pymlir.ir.builder import InsertionPoint

UPLOAD, RELEASE = "pymlir.upload_globals", "pymlir.release_globals"
"""Functions for the loader, which make all the copies and free them."""


def device_copy(name: str, type: Type) -> Operation:
    return func.Call(f"pymlir.get.{name}", [], result_types=[type])


def _slots(name: str, type: MemRefType) -> tuple[Value, Value]:
    """Where the device's copy is kept, and whether there is one."""
    return (
        memref.GetGlobal(f"pymlir.copy.{name}", type=MemRefType([], type)),
        memref.GetGlobal(f"pymlir.has.{name}", type=MemRefType([], i1)),
    )


def _function(name: str, *outputs: Type) -> InsertionPoint:
    return at_end(func.Func(name, FunctionType((), outputs), "private").body.add_block())


def define_device_copy(name: str, type: MemRefType, is_shared: bool) -> None:
    false = DenseElementsAttr(TensorType([], i1), b"\0")
    memref.Global(f"pymlir.copy.{name}", MemRefType([], type), UNIT, sym_visibility="private")
    memref.Global(f"pymlir.has.{name}", MemRefType([], i1), false, sym_visibility="private")
    with _function(f"pymlir.get.{name}", type):
        slot, is_made = _slots(name, type)
        with scf.when(arith.XOrI(memref.Load(is_made, []), arith.Constant(1, i1))):
            copy = gpu.Alloc(host_shared=is_shared, result_types=[type]).memref
            gpu.Memcpy(copy, memref.GetGlobal(name, type=type))
            memref.Store(copy, slot, [])
            memref.Store(arith.Constant(1, i1), is_made, [])
        func.Return([memref.Load(slot, [])])


def define_upload_and_release(getters: dict[str, MemRefType]) -> None:
    with _function(UPLOAD):
        for name, type in getters.items():
            device_copy(name, type)
        func.Return()
    with _function(RELEASE):
        for name, type in getters.items():
            slot, is_made = _slots(name, type)
            with scf.when(memref.Load(is_made, [])):
                memref.Store(arith.Constant(0, i1), is_made, [])
                gpu.Dealloc(memref.Load(slot, []))
        func.Return()

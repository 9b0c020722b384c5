"""Keeping a module's symbols apart from the C library's, and sharing variables between modules."""

from __future__ import annotations

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache

from pymlir.codegen.cpu.machine import builtin_names
from pymlir.dialects import llvm
from pymlir.ir import ArrayAttr, Attribute, Operation, StringAttr, SymbolRefAttr, Symbols
from pymlir.ir.block import erase_blocks
from pymlir.rewrite import Pass, option

_C_LIBRARIES = "libm.so.6", "libgcc_s.so.1", "libc.so.6"


@cache
def c_library() -> ctypes.CDLL:
    """The process's symbols, with the libraries into which LLVM lowers some ops."""
    for name in _C_LIBRARIES if sys.platform == "linux" else ():
        ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(None)


def c_library_files() -> list[str]:
    """Where this process has them from. A handle is a `link_map`, whose second word is the path."""
    maps = [ctypes.CDLL(name)._handle for name in _C_LIBRARIES]
    return [os.fsdecode(ctypes.c_char_p.from_address(each + 8).value or b"") for each in maps]


def address_in(library: ctypes.CDLL, symbol: str) -> int | None:
    with suppress(AttributeError, ValueError):
        return ctypes.cast(library[symbol], ctypes.c_void_p).value
    return None


def is_in_c_library(symbol: str) -> bool:
    """Or among the built-ins that stand beside it."""
    return symbol in builtin_names() or address_in(c_library(), symbol) is not None


def rename_references(root: Operation, names: dict[str, str]) -> None:
    def renamed(attribute: Attribute) -> Attribute:
        if isinstance(attribute, SymbolRefAttr) and attribute.root in names:
            return SymbolRefAttr(names[attribute.root], attribute.nested)
        if isinstance(attribute, ArrayAttr):
            return ArrayAttr(tuple(map(renamed, attribute.elements)))
        return attribute

    for op in root.walk() if names else ():
        for key, attribute in list(op.attributes.items()):
            if (new := renamed(attribute)) is not attribute:
                op.set_attribute(key, new)


def rename_symbols(module: Operation, names: dict[str, str]) -> None:
    for name, op in Symbols().table(module).items():
        if name in names:
            op.set_attribute("sym_name", StringAttr(names[name]))
    rename_references(module, names)


class CpuRenameLibrarySymbols(Pass, name="cpu-rename-library-symbols"):
    """Rename what the module defines under a name that lowerings or LLVM may call, as `tanh`."""

    def run(self, root: Operation) -> None:
        self.renamed: dict[str, str] = {}
        table = Symbols().table(root)
        for name, op in table.items():
            if is_defined(op) and (name == "memrefCopy" or is_in_c_library(name)):
                own = f"{name}.own"
                while own in table:
                    own += "_"
                self.renamed[name] = own
        rename_symbols(root, self.renamed)


def is_defined(op: Operation) -> bool:
    if isinstance(op, llvm.Global):
        return bool(op.value or op.initializer.blocks) or not op.linkage.startswith("extern")
    return not getattr(op, "is_external", False)


class CpuShareVariables(Pass, name="cpu-share-variables"):
    """Export the module's variables, so that all compilations of a kernel use one copy."""

    known: tuple[str, ...] = option(default=(), help="those that an earlier module defines")

    def run(self, root: Operation) -> None:
        self.defined: list[str] = []
        self.imported: list[str] = []
        for op in root.regions[0].entry:
            if isinstance(op, llvm.Global) and not op.constant and is_defined(op):
                if op.value is None and not op.initializer.blocks:
                    op.value = llvm.ZeroAttr()
                op.linkage, op.dso_local = "external", False
                (self.imported if op.sym_name in self.known else self.defined).append(op.sym_name)
                if op.sym_name in self.known:
                    op.value = None
                    erase_blocks(op.initializer.blocks)

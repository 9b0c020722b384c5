"""From a module with no kernels to functions that can be called."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pymlir.codegen.cpu import entries
from pymlir.codegen.cpu.failures import FAIL, lower_failures
from pymlir.codegen.cpu.lowering import lower_to_llvm
from pymlir.codegen.llvm_ir import translate
from pymlir.dialects import llvm
from pymlir.ir import MLIRError, Operation, Symbols
from pymlir.ir.block import erase_blocks
from pymlir.ir.symbols import referenced_symbols
from pymlir.runtime import native
from pymlir.runtime.device import Device
from pymlir.runtime.helpers import find_helper, handler_for


class Export(NamedTuple):
    """A function to call from outside; see `entries.add_entry`."""

    name: str
    result_count: int = 0
    direct_arguments: int = 0


class Loaded:
    """A module as machine code. The module itself is used up.

    Modules that are given the same `variables` share the globals of one name. The first to have a
    global holds it, and must outlive the others.
    """

    def __init__(
        self,
        module: Operation,
        exports: list[Export],
        device: Device,
        *,
        fp_contract: bool,
        check: bool,
        handlers: Mapping[str, native.Handler] = {},
        variables: dict[str, int] | None = None,
    ) -> None:
        failures = lower_failures(module, check)

        def fail(number: int, *details: int) -> None:
            raise MLIRError(failures[number].message.format(*details), failures[number].site)

        lower_to_llvm(module, fp_contract)
        constructors = _take_constructors(module)
        exports = [*exports, *map(Export, constructors)]
        table = Symbols().table(module)
        bound: dict[llvm.Func, native.Handler] = {}
        for name, user in _first_uses(module).items():
            function = table.get(name)
            if not isinstance(function, llvm.Func) or not function.is_external:
                continue
            if name in handlers:
                bound[function] = handlers[name]
            elif helper := fail if name == FAIL else find_helper(name, device):
                bound[function] = handler_for(helper, function, user.site)
            elif not name.startswith("llvm.") and not native.is_in_process(name):
                cause = f"@{name} is not defined, by the module, the runtime or the C library"
                raise MLIRError(cause, user.site)
        entries.define_as_helpers(module, list(bound))
        for function in table.values():
            if isinstance(function, llvm.Func) and not function.is_external:
                function.linkage = "internal"
        for number, (name, *counts) in enumerate(exports):
            exported = table[name]
            assert isinstance(exported, llvm.Func)
            entries.add_entry(exported, number, *counts)
        symbols = {each.name: entries.entry_name(number) for number, each in enumerate(exports)}
        imports, defined = ({}, []) if variables is None else _share_variables(module, variables)
        self._library = native.Library(
            translate(module), [*symbols.values(), *defined], imports, list(bound.values())
        )
        self.addresses = {name: self._library[symbol] for name, symbol in symbols.items()}
        if variables is not None:
            variables |= {name: self._library[name] for name in defined}
        for name in constructors:
            native.call(self.addresses[name])


def _share_variables(
    module: Operation, known: Mapping[str, int]
) -> tuple[dict[str, int], list[str]]:
    """The variables to import, with their addresses, and those that this module defines."""
    imports, defined = {}, []
    for op in module.regions[0].entry:
        if isinstance(op, llvm.Global) and not op.constant and (op.value or op.initializer.blocks):
            op.linkage, op.dso_local = "external", False
            if op.sym_name in known:
                op.value, imports[op.sym_name] = None, known[op.sym_name]
                erase_blocks(op.initializer.blocks)
            else:
                defined.append(op.sym_name)
    return imports, defined


def _first_uses(module: Operation) -> dict[str, Operation]:
    users = [op for op in module.walk() if isinstance(op, llvm.Call | llvm.AddressOf)]
    return {each.root: op for op in reversed(users) for each in referenced_symbols(op)}


def _take_constructors(module: Operation) -> list[str]:
    found: list[tuple[int, str]] = []
    for op in module.regions[0].entry:
        if isinstance(op, llvm.GlobalCtors):
            found += zip(op.priorities, op.functions, strict=True)
            op.erase()
    return [name for _, name in sorted(found, key=lambda pair: pair[0])]

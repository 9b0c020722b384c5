"""The passes for host code that runs without Python: its exports, and its kernels on the CPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

from pymlir.chips import CPU
from pymlir.codegen.cpu.entries import add_entry, stack_slots
from pymlir.codegen.cpu.group import LAUNCH_ARGUMENTS, MAX_LANES
from pymlir.codegen.cpu.launches import SIZES, Launch, adopt_all
from pymlir.codegen.cpu.symbols import rename_symbols
from pymlir.codegen.cpu.work_group import Settings, add_work_groups
from pymlir.conversion.convert_func_to_llvm import C_INTERFACE, C_PREFIX
from pymlir.conversion.to_llvm import Declarations
from pymlir.conversion.to_llvm.descriptors import pack
from pymlir.dialects import cf, func, gpu, llvm
from pymlir.dialects.builtin import Module
from pymlir.ir import (
    UNIT,
    DictionaryAttr,
    IntegerAttr,
    Operation,
    Value,
    at_end,
    before,
    detached,
    i1,
    i64,
)
from pymlir.ir.symbols import symbol_visibility
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix


class RequestCInterfaces(Pass):
    """Ask for `_mlir_ciface_NAME` beside some functions."""

    def of(self, functions: Sequence[Operation]) -> Self:
        self._functions = functions
        return self

    def run(self, root: Operation) -> None:
        for op in self._functions:
            if isinstance(op, func.Func):
                op.set_attribute(C_INTERFACE, UNIT)


class ExportFunctions(Pass):
    """Hide the private functions, and give the others the names and the ABI that C expects."""

    def restoring(self, renamed: Mapping[str, str]) -> Self:
        """The names that were changed to keep them apart from the C library's."""
        self._renamed = renamed
        return self

    def run(self, root: Operation) -> None:
        names = {C_PREFIX + own: C_PREFIX + name for name, own in self._renamed.items()}
        rename_symbols(root, names | {own: n for n, own in self._renamed.items() if n == "main"})
        for op in root.regions[0].entry:
            if isinstance(op, llvm.Func) and not op.is_external:
                if symbol_visibility(op) != "public" or op.sym_name.startswith("pymlir."):
                    op.linkage = "internal"
                elif op.sym_name.startswith(C_PREFIX) and list(op.output_types) == [i1]:
                    op.res_attrs = [DictionaryAttr.of({"llvm.zeroext": UNIT})]


class EmbedKernels(Pass):
    """Add a function that runs a work-group for each launch, whose sizes are tested first."""

    def of(
        self, launches: Sequence[Launch], homes: Sequence[Operation], settings: Settings
    ) -> Self:
        self._launches, self._homes, self._settings = launches, homes, settings
        return self

    def run(self, root: Operation) -> None:
        self.groups: dict[str, list[str]] = {}
        """By launcher. With two, the first is for blocks whose x size suits all SIMD lanes."""
        for home in self._homes:
            if not isinstance(home, gpu.Module):
                raise home.error("cannot run on the CPU: give it the source program")
            with detached(home.site):
                lowered = Module(home.sym_name)
            built: dict[tuple[str, tuple[int, ...]], list[str]] = {}
            for symbol, binary, kernel, block, *_ in self._launches:
                if binary == home.sym_name:
                    if (kernel, block) not in built:
                        built[kernel, block] = self._build(lowered, home, kernel, block, symbol)
                    self.groups[symbol] = built[kernel, block]
            adopt_all(lowered, root)
        for call in root.walk(func.Call):
            if call.callee in self.groups:
                with before(call):
                    _test_sizes(call.operands)

    def _build(
        self, lowered: Module, home: gpu.Module, kernel: str, block: tuple[int, ...], stem: str
    ) -> list[str]:
        names = []
        for step in [1] if min(block) > 0 else [MAX_LANES, 1]:
            known = block if min(block) > 0 else None
            add_work_groups(
                lowered, home, self._settings._replace(block_size=known, width_step=step), kernel
            )
            names.append(f"{stem}.group{step}")
            rename_symbols(lowered, {kernel: names[-1]})
        return names


def _test_sizes(sizes: Sequence[Value]) -> None:
    limits = [*CPU.max_grid, *CPU.max_block, CPU.total_workgroup_bytes]
    tests = [ix.compare("ule", size, most) for size, most in zip(sizes, limits, strict=False)]
    items = ix.add(ix.product(sizes[3:6]), -1)
    tests.append(ix.compare("ult", items, CPU.max_items))
    cf.Assert(ix.all_of(tests), "the sizes of this launch are beyond what the CPU can run")


class DefineLaunchers(Pass):
    """In the llvm dialect: let each launcher hand its work-groups to the threads."""

    def of(self, groups: Mapping[str, Sequence[str]]) -> Self:
        self._groups = groups
        return self

    def run(self, root: Operation) -> None:
        functions = {op.sym_name: op for op in root.regions[0].entry if isinstance(op, llvm.Func)}
        for name in dict.fromkeys([each for names in self._groups.values() for each in names]):
            add_entry(functions[name], f"{name}.entry", 0, LAUNCH_ARGUMENTS)
        declarations = Declarations()
        for symbol, names in self._groups.items():
            launcher = functions[symbol]
            with at_end(launcher.body.add_block(launcher.input_types), launcher.site):
                sizes, values = launcher.body.arguments[:SIZES], launcher.body.arguments[SIZES:]
                arguments, places = stack_slots([each.type for each in values])
                for value, place in zip(values, places, strict=True):
                    llvm.Store(value, place)
                entries = [llvm.AddressOf(f"{name}.entry", type=llvm.ptr) for name in names]
                lanes, zero = [llvm.Constant(IntegerAttr(n), type=i64) for n in (MAX_LANES, 0)]
                is_wide = llvm.ICmp("eq", llvm.URem(sizes[3], lanes), zero)
                array = pack(llvm.ArrayType(SIZES, i64), [((n,), v) for n, v in enumerate(sizes)])
                entry = llvm.Select(is_wide, entries[0], entries[-1])
                declarations.call("pymlir.run_grid", [entry, array, arguments])
                llvm.Return()

"""Launches of kernels, in host code whose gpu ops take effect in the order of the program."""

from __future__ import annotations

from contextlib import ExitStack
from typing import NamedTuple

from pymlir.codegen.cpu.spaces import remove_memory_spaces
from pymlir.codegen.cpu.symbols import rename_references
from pymlir.dialects import func, gpu, scf
from pymlir.dialects.builtin import Module
from pymlir.ir import (
    FunctionType,
    Operation,
    Site,
    Symbols,
    Value,
    at_end,
    before,
    constant_int,
    symbol_name,
)
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.reach_buffers import QUEUED, REACHABLE

LAUNCHER = "pymlir.launch."
SIZES = 7
"""How many sizes a launcher takes first: the grid, the block and the dynamic bytes."""
BATCH_ARGUMENTS = 512
"""A launch with more is made at once."""


class Launch(NamedTuple):
    """A `gpu.launch_func` that has become a call, with its sizes and then its arguments."""

    symbol: str
    binary: str
    kernel: str
    block: tuple[int, ...]
    """With 0 for a size that is no constant."""
    is_reachable: bool
    """Whether its buffers are known to be in the device's reach."""
    is_queued: bool
    """Whether the host cannot tell when it runs."""
    site: Site


class CpuCallLaunchers(Pass, name="cpu-call-launchers"):
    """Make each launch a call of the runtime, and take the kernels out of the module."""

    def run(self, root: Operation) -> None:
        drop_tokens(root)
        self.launches = [
            _call_launcher(op, n, root) for n, op in enumerate(root.walk(gpu.LaunchFunc))
        ]
        used = {each.binary for each in self.launches}
        homes = [op for op in root.regions[0].entry if isinstance(op, gpu.Module | gpu.Binary)]
        self.homes = [op for op in map(Operation.detach, homes) if op.sym_name in used]


def _call_launcher(op: gpu.LaunchFunc, number: int, module: Operation) -> Launch:
    if op.enclosing(Module) is not module:
        raise op.error("is in a nested module, which is not run")
    block, name = tuple([constant_int(size) or 0 for size in op.threads]), f"{LAUNCHER}{number}"
    is_reachable, is_queued = REACHABLE in op.attributes, QUEUED in op.attributes
    launch = Launch(name, op.kernel.root, op.kernel.leaf, block, is_reachable, is_queued, op.site)
    with before(op):
        call = func.Call(name, [*launch_sizes(op), *op.arguments], result_types=())
    with at_end(module.regions[0].entry, op.site):
        func.Func(name, FunctionType(call.operand_types, ()), "private")
    replace_async_op(op)
    return launch


def drop_tokens(root: Operation) -> None:
    """Each op is complete before the next one starts, so none has to name another."""
    for op in root.walk(gpu.AsyncOp):
        op.async_dependencies = ()


def launch_sizes(op: gpu.LaunchFunc) -> list[Value]:
    """The grid size, the block size and the dynamic bytes, as indices."""
    if op.cluster:
        raise op.error("with clusters is not supported")
    return [
        *map(ix.as_index, [*op.grid, *op.threads, op.dynamic_shared_memory_size or ix.value(0)])
    ]


def replace_async_op(op: Operation, *results: Value) -> None:
    for old, new in zip(op.results, results, strict=False):
        old.replace_all_uses_with(new)
    if not op.is_unused:
        raise op.error("gives a token to an op that is not of the gpu dialect")
    op.erase()


def loop_over_groups(source: gpu.Module, lowered: Module, home: Operation) -> None:
    """Put the contents of `lowered` in place of `source`, and call them where it was launched."""
    prefix, names = source.sym_name, adopt_all(lowered, home, source)
    drop_tokens(home)
    for launch in home.walk(gpu.LaunchFunc):
        if launch.kernel.root == prefix:
            with before(launch), ExitStack() as loops:
                sizes = launch_sizes(launch)
                ids = [loops.enter_context(scf.loop(0, size)) for size in sizes[2::-1]]
                func.Call(
                    names[launch.kernel.nested[-1]],
                    [*launch.arguments, *ids[::-1], *sizes],
                    result_types=(),
                )
            replace_async_op(launch)
    source.erase()
    if not any(True for _ in home.walk(gpu.Module)):
        remove_memory_spaces(home)


def adopt_all(lowered: Module, home: Operation, anchor: Operation | None = None) -> dict[str, str]:
    """Move a module's symbols to `home`, and give their names there. A declaration keeps its."""
    symbols, inner, names = Symbols(), list(lowered.body.entry), {}
    for op in inner:
        name = symbol_name(op) or ""
        is_declared = getattr(op, "is_external", False) and name in symbols.table(home)
        names[name] = name if is_declared else symbols.insert(home, op, anchor)
    for op in inner:
        rename_references(op, {old: new for old, new in names.items() if old != new})
    return names

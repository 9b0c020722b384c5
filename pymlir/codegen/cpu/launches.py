"""Launches of kernels, in host code that completes each op before it starts the next."""

from __future__ import annotations

from contextlib import ExitStack

from pymlir.codegen.cpu.building import as_index, value_of
from pymlir.codegen.cpu.spaces import remove_memory_spaces
from pymlir.dialects import func, gpu, scf
from pymlir.dialects.builtin import Module
from pymlir.ir import Operation, SymbolRefAttr, Symbols, Value, before, symbol_name


def drop_tokens(root: Operation) -> None:
    """Each op is complete before the next starts, so none has to wait."""
    for op in root.walk(gpu.AsyncOp):
        op.async_dependencies = ()


def launch_sizes(op: gpu.LaunchFunc) -> list[Value]:
    """The grid size, the block size and the dynamic bytes, as indices."""
    if op.cluster:
        raise op.error("with clusters is not supported")
    return [*map(as_index, [*op.grid, *op.threads, op.dynamic_shared_memory_size or value_of(0)])]


def replace_async_op(op: Operation, *results: Value) -> None:
    for old, new in zip(op.results, results, strict=False):
        old.replace_all_uses_with(new)
    if not op.is_unused:
        raise op.error("gives a token to an op that is not of the gpu dialect")
    op.erase()


def loop_over_groups(source: gpu.Module, lowered: Module, home: Operation) -> None:
    """Put the contents of `lowered` in place of `source`, and call them where it was launched."""
    symbols, prefix = Symbols(), source.sym_name
    inner = list(lowered.walk())
    names = {
        symbol_name(op): _adopt(op, prefix, home, symbols, source) for op in lowered.body.entry
    }
    for op in inner:
        for key, attribute in op.attributes.items():
            if isinstance(attribute, SymbolRefAttr) and attribute.root in names:
                op.set_attribute(key, SymbolRefAttr(names[attribute.root]))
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


def _adopt(op: Operation, prefix: str, home: Operation, symbols: Symbols, anchor: Operation) -> str:
    """A declaration keeps its name, which is all that it is."""
    name = symbol_name(op) or prefix
    if getattr(op, "is_external", False) and name in symbols.table(home):
        return name
    return symbols.insert(home, op, anchor)

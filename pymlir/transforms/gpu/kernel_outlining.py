"""Moves the body of each `gpu.launch` into a kernel of its own module."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pymlir.dialects import gpu
from pymlir.dialects.gpu.kernels import WORKGROUP_COUNT
from pymlir.ir import (
    UNIT,
    IntegerAttr,
    Operation,
    SymbolRefAttr,
    Symbols,
    Value,
    at_end,
    at_start,
    before,
    constant_int,
    detached,
    index,
    symbol_name,
)
from pymlir.ir.symbols import referenced_symbols
from pymlir.rewrite import Pass, option
from pymlir.syntax import parse_attribute

_QUERIES = (gpu.BlockId, gpu.ThreadId, gpu.GridDim, gpu.BlockDim, gpu.ClusterId, gpu.ClusterDim)


def _known(sizes: Sequence[Value]) -> list[int] | None:
    values = [size for size in map(constant_int, sizes) if size is not None and 0 <= size < 2**31]
    return values if len(values) == 3 else None


def _kernel_of(launch: gpu.Launch, name: str, captured: Sequence[Value]) -> gpu.Func:
    """A kernel that takes over the launch's body."""
    with detached(launch.site):
        kernel = gpu.Func.define(name, [value.type for value in captured])
    kernel.known_block_size, kernel.known_grid_size = _known(launch.threads), _known(launch.grid)
    kernel.set_attribute(gpu.WAVE_SIZE, launch.attributes.get(gpu.WAVE_SIZE))
    entry = kernel.body.entry
    parameters = dict(zip(captured, entry.arguments, strict=True))
    for op in launch.body.walk():
        if isinstance(op, gpu.Terminator) and op.parent_op is launch:
            with before(op):
                gpu.Return()
            op.erase()
        elif not parameters.keys().isdisjoint(op.operands):
            op.operands = [parameters.get(each, each) for each in op.operands]
    with at_start(entry, launch.site):
        queries = _QUERIES[: launch.leading_arguments // 3]
        arguments: list[Value] = [query(axis) for query in queries for axis in "xyz"]
    arguments += [kernel.add_workgroup_buffer(each.type) for each in launch.workgroup_buffers]
    arguments += [
        kernel.add_private_buffer(each.type, each.site) for each in launch.private_buffers
    ]
    launch.body.entry.inline_into(entry, arguments)
    kernel.body.take_blocks(launch.body)
    return kernel


@contextmanager
def as_kernel(launch: gpu.Launch) -> Iterator[gpu.Func]:
    """Lend the body of a launch of one block to a kernel, for the passes that work on those."""
    captured, ids = launch.body.captured_values(), launch.leading_arguments
    kernel = _kernel_of(launch, "lent", captured)
    yield kernel
    entry = launch.body.add_block([index] * ids)
    launch.set_attribute(WORKGROUP_COUNT, IntegerAttr(0))
    buffers = [launch.add_workgroup_buffer(each.type) for each in kernel.workgroup_buffers]
    buffers += [launch.add_private_buffer(each.type, each.site) for each in kernel.private_buffers]
    kernel.body.entry.terminator.erase()
    kernel.body.entry.inline_into(entry, [*captured, *buffers])
    for query in entry.ops:
        if type(query) in _QUERIES[: ids // 3] and isinstance(query, gpu.AxisQuery):
            query.replace_with(entry.arguments[3 * _QUERIES.index(type(query)) + query.axis])
    with at_end(entry, launch.site):
        gpu.Terminator()


def _copy_referenced(module: gpu.Module, home: Operation, symbols: Symbols) -> None:
    """Copy in the functions and globals that the module's code names, and those that they name."""
    pending = module.body.entry.ops
    while pending:
        for op in pending.pop().walk():
            for reference in referenced_symbols(op):
                original = symbols.table(home).get(reference.root)
                if original is not None and reference.root not in symbols.table(module):
                    pending.append(original.clone())
                    symbols.insert(module, pending[-1])


def _outline(
    launch: gpu.Launch, function: Operation, name: str, captured: Sequence[Value], symbols: Symbols
) -> None:
    """Replace a launch by one of a new kernel, whose module follows the `function`."""
    home = next(op for op in launch.ancestors() if op.name == "builtin.module")
    with detached(launch.site):
        module = gpu.Module(launch.module or name)
    module.body.entry.insert(_kernel_of(launch, name, captured))
    _copy_referenced(module, home, symbols)
    following = None if function is home else function.next_op
    while isinstance(following, gpu.Module) and following.sym_name.startswith(name):
        following = following.next_op
    reference = SymbolRefAttr(symbols.insert(home, module, following), (name,))
    with before(launch):
        call = gpu.LaunchFunc.of(reference, launch.grid, launch.threads, captured, like=launch)
    launch.replace_with(call.results)
    home.set_attribute(gpu.CONTAINER_MODULE, UNIT)


class GpuKernelOutlining(Pass, name="gpu-kernel-outlining"):
    """Turn each `gpu.launch` into a `gpu.launch_func` of a kernel in a new `gpu.module`."""

    data_layout_str: str = option(default="", help="the dlti.dl_spec of each new module")

    def _kernel_name(self, function_name: str) -> str:
        return f"{function_name}_kernel"

    def _parameters(self, launch: gpu.Launch) -> Sequence[Value]:
        return launch.body.captured_values()

    def run(self, root: Operation) -> None:
        layout = parse_attribute(self.data_layout_str) if self.data_layout_str else None
        symbols, old = Symbols(), set(root.walk(gpu.Module) if layout else ())
        for launch in root.walk(gpu.Launch):
            if any(isinstance(op, gpu.Launch | gpu.Module) for op in launch.ancestors()):
                raise launch.error("cannot be started from device code")
            home = next((op for op in launch.ancestors() if op.name == "builtin.module"), None)
            if home is None or not (home is root or root.contains(home)):
                raise launch.error("can only be outlined by a pass on the module around it")
            function = next(op for op in launch.ancestors() if op.parent_op is home or op is home)
            name = launch.function or self._kernel_name(symbol_name(function) or "anonymous")
            _outline(launch, function, name, self._parameters(launch), symbols)
        for module in set(root.walk(gpu.Module)) - old if layout else ():
            module.set_attribute("dlti.dl_spec", layout)

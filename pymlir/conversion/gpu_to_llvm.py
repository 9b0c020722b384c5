"""Lowers host code to the llvm dialect. Its gpu ops become calls of upstream's mgpu* runtime.

A token becomes a stream. Launches stay, with lowered operands, for the translation to LLVM IR.
"""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion import convert_to_llvm
from pymlir.conversion.finalize_memref_to_llvm.allocation import is_contiguous
from pymlir.conversion.to_llvm import (
    Declarations,
    LLVMTypeConverter,
    MemRefDescriptor,
    UnrankedDescriptor,
    llvm_types,
    pass_arguments,
    size_in_bytes,
)
from pymlir.dialects import gpu, llvm
from pymlir.ir import IntegerType, MemRefType, Operation, Type, Value, element_type, i8, i64
from pymlir.rewrite import Converted, Pass, Pattern, convert, lowering, option
from pymlir.transforms.gpu.reach_buffers import CLEARED, TEMPORARY
from pymlir.transforms.structured import DIRECT, dialects_in

__all__ = ["GpuToLLVM", "patterns"]

FLAGS = {"hostShared": 1, CLEARED: 2, TEMPORARY: 4}
"""The bits by which pymlir's own runtime learns the attributes of a `gpu.alloc`."""


def _token_is_stream(type: gpu.AsyncToken) -> Type:
    return llvm.ptr


def _contiguous(op: Operation, type: Type) -> MemRefType:
    is_new = isinstance(op, gpu.Alloc)
    if not isinstance(type, MemRefType) or not (
        type.layout is None or (is_contiguous(type) and not is_new)
    ):
        raise op.error(f"cannot be lowered: '{type}' must have the identity layout")
    return type


def _generic(pointer: Value) -> Value:
    return pointer if pointer.type is llvm.ptr else llvm.AddrSpaceCast(pointer, type=llvm.ptr)


class _HostCalls:
    memset_widths: tuple[int, ...] = (16, 32)

    def __init__(self, bare_kernel_pointers: bool, sharing: set[Operation]) -> None:
        self.declarations = Declarations()
        self.bare_kernel_pointers = bare_kernel_pointers
        self.sharing = sharing

    def call(self, name: str, *arguments: Value, output: Type = llvm.void) -> Sequence[Value]:
        return self.declarations.call(f"mgpu{name}", arguments, output).results

    def _stream(self, op: gpu.AsyncOp, new: Converted) -> Value:
        """A stream that is behind all the op's tokens. Without any, a blocking op has none."""
        streams = new(op.async_dependencies)
        if not streams:
            has_token = op.given_token is not None
            return (
                self.call("StreamCreate", output=llvm.ptr)[0]
                if has_token
                else llvm.Zero(type=llvm.ptr)
            )
        for other in streams[1:]:
            (event,) = self.call("EventCreate", output=llvm.ptr)
            self.call("EventRecord", event, other)
            self.call("StreamWaitEvent", streams[0], event)
            self.call("EventDestroy", event)
        return streams[0]

    def _finish(self, op: gpu.AsyncOp, stream: Value, *values: Value) -> list[Value]:
        if op.given_token is not None:
            return [*values, stream]
        self.call("StreamSynchronize", stream)
        return list(values)

    def wait(self, op: gpu.Wait, new: Converted) -> list[Value]:
        if op.given_token is not None:
            return [self._stream(op, new)]
        for stream in dict.fromkeys(new(op.async_dependencies)):
            self.call("StreamSynchronize", stream)
            if op not in self.sharing:
                self.call("StreamDestroy", stream)
        return []

    def _allocate(self, op: gpu.Alloc, size: Value, stream: Value) -> Value:
        shared = llvm.Constant(int(op.host_shared), i8)
        return self.call("MemAlloc", size, stream, shared, output=llvm.ptr)[0]

    def alloc(self, op: gpu.Alloc, new: Converted) -> list[Value]:
        types, type = llvm_types(new), _contiguous(op, op.memref.type)
        given = iter(new(op.dynamic_sizes))
        sizes = [next(given) if size is None else types.index(size) for size in type.shape]
        strides = [types.index(1)]
        for size in reversed(sizes):
            strides.insert(0, llvm.Mul(strides[0], size))
        count, stream = size_in_bytes(types, types(type.element), strides[0]), self._stream(op, new)
        pointer = self._allocate(op, count, stream)
        if types.pointer_to(type) is not llvm.ptr:
            pointer = llvm.AddrSpaceCast(pointer, type=types.pointer_to(type))
        descriptor = MemRefDescriptor.build(types, type, pointer, pointer, 0, sizes, strides[1:])
        return self._finish(op, stream, descriptor.value)

    def dealloc(self, op: gpu.Dealloc, new: Converted) -> list[Value]:
        pointer = MemRefDescriptor(llvm_types(new), op.memref.type, new(op.memref)).allocated()
        self.call("MemFree", _generic(pointer), stream := self._stream(op, new))
        return self._finish(op, stream)

    def _extent(self, op: Operation, buffer: Value, new: Converted) -> tuple[Value, Value]:
        """A buffer's address, and its number of elements."""
        types = llvm_types(new)
        descriptor = MemRefDescriptor(types, _contiguous(op, buffer.type), new(buffer))
        count = types.index(1)
        for size in descriptor.sizes():
            count = llvm.Mul(count, size)
        return _generic(descriptor.data()), count

    def memcpy(self, op: gpu.Memcpy, new: Converted) -> list[Value]:
        source, count = self._extent(op, op.source, new)
        size = size_in_bytes(llvm_types(new), new(element_type(op.source.type)), count)
        destination, stream = self._extent(op, op.destination, new)[0], self._stream(op, new)
        self.call("Memcpy", destination, source, size, stream)
        return self._finish(op, stream)

    def memset(self, op: gpu.Memset, new: Converted) -> list[Value]:
        width = getattr(op.value.type, "width", 0)
        if width not in self.memset_widths:
            widths = " or ".join(map(str, self.memset_widths))
            raise op.error(f"cannot be lowered: the value must be a {widths} bit number")
        (pointer, count), stream = self._extent(op, op.destination, new), self._stream(op, new)
        bits: Value = llvm.Bitcast(new(op.value), type=IntegerType(width))
        if width == 1:
            bits, width = llvm.ZExt(bits, type=i8), 8
        self.call(f"Memset{width}", pointer, bits, count, stream)
        return self._finish(op, stream)

    def register(self, op: gpu.HostRegister | gpu.HostUnregister, new: Converted) -> list[Value]:
        types = llvm_types(new)
        unranked = UnrankedDescriptor(types, new(op.value))
        size = size_in_bytes(types, new(element_type(op.value.type)))
        verb = "Register" if isinstance(op, gpu.HostRegister) else "Unregister"
        self.call(f"MemHost{verb}MemRef", unranked.rank(), unranked.pointer(), size)
        return []

    def set_device(self, op: gpu.SetDefaultDevice, new: Converted) -> list[Value]:
        self.call("SetDefaultDevice", new(op.device))
        return []

    def launch(self, op: gpu.LaunchFunc, new: Converted) -> list[Value]:
        types = llvm_types(new).with_bare_pointers(self.bare_kernel_pointers)
        arguments = pass_arguments(new, op.arguments, types)
        stream = self._stream(op, new) if op.results or op.async_dependencies else op.stream
        lowered = gpu.LaunchFunc.of(op.kernel, new(op.grid), new(op.threads), arguments)
        if op.cluster:
            lowered.cluster_x, lowered.cluster_y, lowered.cluster_z = new(op.cluster)
        lowered.dynamic_shared_memory_size, lowered.stream = op.dynamic_shared_memory_size, stream
        return self._finish(op, stream) if stream and stream is not op.stream else []


class _QueuedCalls(_HostCalls):
    """For pymlir's own runtime, which has one queue. Nothing but a `gpu.wait` waits."""

    memset_widths = (1, 8, 16, 32, 64)

    def _stream(self, op: gpu.AsyncOp, new: Converted) -> Value:
        return llvm.Zero(type=llvm.ptr)

    def _finish(self, op: gpu.AsyncOp, stream: Value, *values: Value) -> list[Value]:
        return [*values, stream][: len(op.results)]

    def wait(self, op: gpu.Wait, new: Converted) -> list[Value]:
        if op.given_token is None:
            self.declarations.call("pymlir_gpu_wait", [])
        return self._finish(op, self._stream(op, new))

    def _allocate(self, op: gpu.Alloc, size: Value, stream: Value) -> Value:
        flags = llvm.Constant(
            sum([bit for name, bit in FLAGS.items() if name in op.attributes]), i64
        )
        return self.declarations.call("pymlir_gpu_allocate", [size, flags], llvm.ptr).results[0]


def _sharing_streams(root: Operation) -> set[Operation]:
    """The ops on a stream that others may go on using, and that must so not be destroyed."""
    sharing: set[Operation] = set()
    for op in root.walk(gpu.AsyncOp):
        for token in op.async_dependencies:
            is_own = isinstance(token.op, gpu.AsyncOp) and token.block is op.block
            if not (is_own and token.has_one_use) or token.op in sharing:
                sharing.add(op)
    return sharing


def patterns(
    root: Operation, types: LLVMTypeConverter, bare_pointers: bool = False, queued: bool = False
) -> list[Pattern]:
    """For the host's gpu ops inside `root`. This teaches `types` about tokens, too."""
    types.rule(_token_is_stream)
    calls = (_QueuedCalls if queued else _HostCalls)(bare_pointers, _sharing_streams(root))
    methods = calls.wait, calls.alloc, calls.dealloc, calls.memcpy, calls.memset, calls.register
    return [lowering(method) for method in (*methods, calls.set_device, calls.launch)]


class GpuToLLVM(Pass, name="gpu-to-llvm"):
    """Lower host code to the llvm dialect, with calls of the mgpu* runtime for its gpu ops."""

    use_bare_pointers_for_host: bool = option(
        default=False, help="pass each memref to a host function as one pointer"
    )
    use_bare_pointers_for_kernels: bool = option(
        default=False, help="pass each memref to a kernel as one pointer"
    )

    def run(self, root: Operation) -> None:
        spaces = {gpu.AddressSpace.attribute("global"): 1}
        types = LLVMTypeConverter(64, spaces, self.use_bare_pointers_for_host)
        own = patterns(root, types, self.use_bare_pointers_for_kernels)
        convert(
            root,
            own + convert_to_llvm.patterns(dialects_in(root) & DIRECT),
            legal=[llvm.dialect],
            illegal=[gpu.AsyncOp],
            legal_if={gpu.LaunchFunc: lambda op: not op.results and types.is_legal(op)},
            types=types,
        )

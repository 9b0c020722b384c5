"""`Bufferizable` for the bundled ops, which stay free of it so that they load quickly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, ClassVar

from pymlir.dialects import linalg, memref
from pymlir.dialects._views import as_value, dropped_dims
from pymlir.dialects.linalg.base import is_tensor
from pymlir.dialects.memref.base import any_memref, ranked
from pymlir.dialects.memref.layouts import collapsed_type, expanded_type
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import MemRefType, Operation, Value, insert
from pymlir.ods.interfaces import Allocator, Bufferizable, TensorUse
from pymlir.rewrite import folded
from pymlir.transforms.bufferization import buffers

_READ, _SIZES_ONLY = TensorUse(), TensorUse(reads=False)
_UPDATED = TensorUse(writes=True, result=0)
_OVERWRITTEN = TensorUse(reads=False, writes=True, result=0)


class _Model(Bufferizable):
    __slots__ = ("op",)
    uses: ClassVar[dict[int, TensorUse]] = {}

    def __init__(self, op: Any) -> None:
        self.op = op

    def tensor_use(self, number: int) -> TensorUse:
        return self.uses.get(number, _READ)

    def twin(self, operands: Sequence[Value]) -> Operation:
        """Build the same op on other operands, without its tensor results."""
        op = self.op
        types = [each.type for each in op.results if not is_tensor(each)]
        twin: Operation = op.create(operands, types, op.attributes, op.regions, site=op.site)
        return insert(twin)


_MODELS: dict[str, type[_Model]] = {}


def _models(*names: str) -> Callable[[type[_Model]], type[_Model]]:
    def register(model: type[_Model]) -> type[_Model]:
        _MODELS.update(dict.fromkeys(names, model))
        return model

    return register


def model_of(op: Operation) -> Bufferizable | None:
    if isinstance(op, Bufferizable):
        return op
    model = _Structured if isinstance(op, linalg.StructuredOp) else _MODELS.get(op.name)
    return model(op) if model else None


class _Structured(_Model):
    __slots__ = ("first_out",)

    def __init__(self, op: linalg.StructuredOp) -> None:
        self.op, self.first_out = op, len(op.ins)

    def tensor_use(self, number: int) -> TensorUse:
        is_used = self.op.payload.arguments[number].has_uses
        if number < self.first_out:
            return TensorUse(reads=is_used)
        reads = is_used or not self.op.maps[number].is_permutation
        return TensorUse(reads, writes=True, result=number - self.first_out)

    def is_elementwise(self, read: int, written: int) -> bool:
        maps = self.op.maps
        return bool(
            read < self.first_out and maps[read] is maps[written] and maps[read].is_permutation
        )

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        self.twin(operands)
        return operands[self.first_out :]


@_models("linalg.softmax", "linalg.pack", "linalg.unpack")
class _IntoSecond(_Model):
    uses = {1: _OVERWRITTEN}

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        self.twin(operands)
        return [operands[1]]


@_models("vector.transfer_read", "vector.gather")
class _VectorRead(_Model):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        return self.twin(operands).results


@_models("vector.transfer_write", "vector.scatter")
class _VectorWrite(_Model):
    def tensor_use(self, number: int) -> TensorUse:
        return _UPDATED

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        return [self.twin(operands).base]  # type: ignore[attr-defined]


@_models("tensor.dim", "tensor.rank")
class _Query(_Model):
    uses = {0: _SIZES_ONLY}

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        return [folded(memref.Dim(*operands) if operands[1:] else memref.Rank(operands[0]))]


@_models("tensor.empty")
class _Empty(_Model):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        return [allocate(self.op.type, operands)]


@_models("tensor.from_elements")
class _FromElements(_Model):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        buffer, shape = allocate(self.op.type), type_of(self.op).static_shape
        numbers = list(map(as_value, range(max(shape, default=0))))
        points = product(*[numbers[:size] for size in shape])
        for element, point in zip(operands, points, strict=True):
            memref.Store(element, buffer, point)
        return [buffer]


@_models("tensor.extract")
class _Extract(_Model):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        return [memref.Load(operands[0], operands[1:])]


@_models("tensor.insert")
class _Insert(_Model):
    uses = {1: _UPDATED}

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        memref.Store(operands[0], operands[1], operands[2:])
        return [operands[1]]


@_models("tensor.cast")
class _Cast(_Model):
    uses = {0: TensorUse(result=0)}

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        return [buffers.with_shape_of(operands[0], self.op.type)]


def _contiguous(buffer: Value, allocate: Allocator) -> Value:
    type = buffer.type
    is_strided = isinstance(type, MemRefType) and type.layout is not None
    return buffers.coerce(buffer, type.with_(layout=None), allocate) if is_strided else buffer


class _View(_Model):
    uses = {0: TensorUse(result=0, is_view=True)}


@_models("tensor.reshape")
class _Reshape(_View):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        source, shape = [_contiguous(each, allocate) for each in operands]
        type = buffers.buffer_type(self.op.type, any_memref(source.type).memory_space)
        return [memref.Reshape(source, shape, type=type)]


@_models("tensor.expand_shape")
class _Expand(_View):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        op, source = self.op, operands[0]
        type = expanded_type(ranked(source), op.type.shape, op.reassociation)
        return [insert(memref.ExpandShape.create(operands, [type], op.attributes, site=op.site))]


def _is_collapsible(type: MemRefType, groups: Sequence[Sequence[int]]) -> bool:
    """Whether the type shows that each group is contiguous."""
    if type.layout is None:
        return True
    assert type.strided is not None
    for group in groups:
        dims = [(type.shape[dim], type.strided.strides[dim]) for dim in group]
        dims = [each for each in dims if each[0] != 1]
        for (_, outer), (size, inner) in zip(dims, dims[1:], strict=False):
            if size is None or inner is None or outer != size * inner:
                return False
    return True


@_models("tensor.collapse_shape")
class _Collapse(_View):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        source, groups = operands[0], self.op.reassociation
        if not groups:
            source = buffers.cast(source, ranked(source).with_(shape=(1,) * ranked(source).rank))
        if not _is_collapsible(ranked(source), groups):
            source = _contiguous(source, allocate)
        type = collapsed_type(ranked(source), groups)
        assert type is not None
        return [memref.CollapseShape(source, groups, type=type)]


def _subview(op: Any, whole: Value, part: Value) -> memref.SubView:
    """The box of `whole` that a slice op names, with the rank of `part`."""
    shape = [size if isinstance(size, int) else None for size in op.mixed_sizes]
    dropped = dropped_dims(shape, part.type.shape)  # type: ignore[attr-defined]
    assert dropped is not None
    return memref.subview(whole, op.mixed_offsets, op.mixed_sizes, op.mixed_strides, drop=dropped)


@_models("tensor.extract_slice")
class _ExtractSlice(_View):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        return [_subview(self.op, operands[0], self.op)]


@_models("tensor.insert_slice", "tensor.parallel_insert_slice")
class _InsertSlice(_Model):
    def tensor_use(self, number: int) -> TensorUse:
        return _UPDATED if number and self.op.results else _READ

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        op, part, whole = self.op, buffers.uncast(operands[0]), operands[1]
        is_there = isinstance(part, memref.SubView) and buffers.uncast(
            part.source
        ) is buffers.uncast(whole)
        if not (is_there and op.same_slice_as(part)):
            memref.Copy(operands[0], _subview(op, whole, op.source))
        return [whole] * len(op.results)


@_models("bufferization.alloc_tensor")
class _AllocTensor(_Model):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        op, space = self.op, self.op.memory_space
        if op.copy is None:
            return [
                allocate(
                    buffers.buffer_type(op.type, space) if space else op.type, op.dynamic_sizes
                )
            ]
        type = buffers.buffer_type(op.type, space or ranked(operands[0]).memory_space)
        return [buffers.copy_as(operands[0], type, allocate)]


@_models("bufferization.dealloc_tensor")
class _DeallocTensor(_Model):
    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        memref.Dealloc(operands[0])
        return []


@_models("bufferization.materialize_in_destination")
class _Materialize(_Model):
    uses = {1: _OVERWRITTEN}

    def is_elementwise(self, read: int, written: int) -> bool:
        return True

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        if buffers.uncast(operands[0]) is not buffers.uncast(operands[1]):
            memref.Copy(*operands)
        return operands[1:] if self.op.results else []


@_models("bufferization.to_buffer")
class _ToBuffer(_Model):
    def tensor_use(self, number: int) -> TensorUse:
        return TensorUse(writes=not self.op.read_only)

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        return [buffers.coerce(operands[0], self.op.type, allocate)]

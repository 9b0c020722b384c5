"""The ops that indexing a value builds: loads and stores, and slices as in NumPy."""

from __future__ import annotations

from typing import Any, NamedTuple

from pymlir.dialects import linalg, memref, tensor, vector
from pymlir.dialects._operators import as_index, as_type, error, require_insertion_point
from pymlir.dialects._views import Mixed, as_value
from pymlir.dialects.affine.lifting import lifted
from pymlir.dialects.arith import MaxSI
from pymlir.ir import (
    AffineMap,
    MemRefType,
    ShapedType,
    TensorType,
    Value,
    VectorType,
    element_type,
)
from pymlir.ods import split_mixed


class _Range(NamedTuple):
    start: Mixed
    size: Mixed = 1
    step: int = 1
    is_point: bool = False


def _extent(whole: Value, dim: int) -> Mixed:
    assert isinstance(whole.type, ShapedType)
    if (size := whole.type.shape[dim]) is not None:
        return size
    return (memref.Dim if isinstance(whole.type, MemRefType) else tensor.Dim)(whole, as_value(dim))


def _position(whole: Value, dim: int, entry: Mixed) -> Mixed:
    return _extent(whole, dim) + entry if isinstance(entry, int) and entry < 0 else entry


def _range(whole: Value, dim: int, size: int | None, entry: object) -> _Range:
    if not isinstance(entry, slice):
        at = as_index(entry)
        if isinstance(at, int) and size is not None and not -size <= at < size:
            raise error(f"index {at} is out of bounds of dimension {dim} of '{whole.type}'")
        return _Range(_position(whole, dim, at), is_point=True)
    start, stop = (None if end is None else as_index(end) for end in (entry.start, entry.stop))
    step = 1 if entry.step is None else as_index(entry.step)
    if not isinstance(step, int) or step == 0:
        raise error("a slice's step must be a constant, and not 0")
    if size is not None and not isinstance(start, Value) and not isinstance(stop, Value):
        chosen = range(size)[start:stop:step]
        return _Range(chosen.start if chosen else 0, len(chosen), step)
    first = _position(whole, dim, (0 if step > 0 else -1) if start is None else start)
    if stop is None:
        stop = _extent(whole, dim) if step > 0 else -1
    else:
        stop = _position(whole, dim, stop)
    low, high = (first, stop) if step > 0 else (stop, first)
    if spans := lifted(high, minus=low).map.constants:
        return _Range(first, len(range(0, spans[0], abs(step))), step)
    span = MaxSI(as_value(high - low), as_value(0))
    return _Range(first, span if abs(step) == 1 else (span + (abs(step) - 1)) // abs(step), step)


def _ranges(whole: Value, key: object) -> list[_Range]:
    require_insertion_point()
    if not isinstance(whole.type, ShapedType):
        raise error(f"'{whole.type}' cannot be indexed")
    entries, shape = list(key) if isinstance(key, tuple) else [key], whole.type.shape
    gap = entries.index(...) if ... in entries else len(entries)
    del entries[gap : gap + 1]
    if len(entries) > len(shape):
        raise error(f"{len(entries)} indices are too many for '{whole.type}'")
    entries[gap:gap] = [slice(None)] * (len(shape) - len(entries))
    return [_range(whole, dim, *pair) for dim, pair in enumerate(zip(shape, entries, strict=True))]


def _slice(whole: Value, ranges: list[_Range]) -> Value:
    starts, sizes, steps, _ = zip(*ranges, strict=True)
    points = [dim for dim, each in enumerate(ranges) if each.is_point]
    if isinstance(whole.type, MemRefType):
        shape = whole.type.shape
        if not points and sizes == tuple(shape) and not any(starts) and set(steps) == {1}:
            return whole
        return memref.subview(whole, starts, sizes, steps, drop=points)
    if not isinstance(whole.type, TensorType):
        raise error(f"'{whole.type}' cannot be sliced: give an index for each dimension")
    kept = [size for dim, size in enumerate(sizes) if dim not in points]
    type = whole.type.with_(shape=[size if isinstance(size, int) else None for size in kept])
    dynamic, static = zip(*map(split_mixed, (starts, sizes, steps)), strict=True)
    lists: list[Any] = [*dynamic, *static]
    return tensor.ExtractSlice(whole, *lists, type=type)


def get_item(whole: Value, key: object) -> Value:
    ranges = _ranges(whole, key)
    if not all(each.is_point for each in ranges):
        return _slice(whole, ranges)
    point = [each.start for each in ranges]
    if isinstance(whole.type, VectorType):
        return vector.Extract.at(whole, *point)
    read = memref.Load if isinstance(whole.type, MemRefType) else tensor.Extract
    return read(whole, [as_value(each) for each in point])


def _write(elements: Value, place: Value) -> None:
    type = place.type
    assert isinstance(type, MemRefType)
    if not isinstance(elements.type, VectorType) or elements.type.shape != type.shape:
        raise error(f"cannot store '{elements.type}' in a slice of shape {list(type.shape)}")
    start, identity = [as_value(0)] * type.rank, AffineMap.identity(type.rank)
    vector.TransferWrite(elements, place, start, identity, None, [True] * type.rank)


def set_item(whole: Value, key: object, new: object) -> None:
    ranges = _ranges(whole, key)
    if not isinstance(whole.type, MemRefType):
        raise error(f"only a memref can be changed in place, not '{whole.type}'")
    if all(each.is_point for each in ranges):
        point = [as_value(each.start) for each in ranges]
        memref.Store(as_type(new, element_type(whole.type)), whole, point)
    elif isinstance(new, Value) and isinstance(new.type, MemRefType):
        memref.Copy(new, _slice(whole, ranges))
    elif isinstance(new, Value) and getattr(new.type, "element", None) is whole.type.element:
        _write(new, _slice(whole, ranges))
    else:
        linalg.Fill([as_type(new, element_type(whole.type))], [_slice(whole, ranges)])

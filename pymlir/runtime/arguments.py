"""The arguments of one call: checked, laid out, and moved to the device and back."""

from __future__ import annotations

from collections.abc import Sequence
from types import TracebackType
from typing import Any, NamedTuple, Self

from pymlir.analysis.arguments import Access
from pymlir.analysis.sizes import byte_size
from pymlir.driver.artifact import Signature
from pymlir.ir import MemRefType, MLIRError, Type
from pymlir.runtime.device import Device
from pymlir.runtime.values import AnyMemRef, Pointers, encode, layout_of, word


class _Array(NamedTuple):
    address: int
    offset: int
    sizes: Sequence[int]
    strides: Sequence[int]
    type: AnyMemRef
    access: Access

    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        size = byte_size(self.type.element)
        reaches = [
            (count - 1) * step * size for count, step in zip(self.sizes, self.strides, strict=True)
        ]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return range(low, low + sum(map(abs, reaches)) + size)


class Arguments:
    """Within its `with` block, `pointers` has the arguments, with memrefs spread out."""

    pointers: Pointers

    def __init__(self, signature: Signature, values: Sequence[Any], device: Device) -> None:
        name, site, inputs, accesses, _ = signature
        if len(values) != len(inputs):
            raise MLIRError(f"@{name} takes {len(inputs)} arguments, not {len(values)}", site)
        self._device = device
        self._checked: list[bytes | _Array] = []
        self._shifts: dict[int, int] = {}
        self._buffers: list[int] = []
        self._descriptors: list[Pointers] = []
        self.bases: set[int] = set()
        """The base pointers that the callee gets."""
        self.moved: set[int] = set()
        """Those of them that are the device's."""
        for number, value in enumerate(values):
            try:
                self._checked.append(_check(value, inputs[number], accesses[number]))
            except MLIRError as error:
                cause = f"argument {number + 1} of @{name}: {error.diagnostic.message}"
                raise MLIRError(cause, site) from None

    def __enter__(self) -> Self:
        if not self._device.has_host_memory:
            try:
                self._upload()
            except BaseException:
                self._release()
                raise
        pieces: list[bytes] = []
        for number, each in enumerate(self._checked):
            pieces += (
                [each]
                if isinstance(each, bytes)
                else self._spread(each, self._shifts.get(number, 0))
            )
        self.pointers = Pointers(pieces)
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        try:
            for number, shift in self._shifts.items() if kind is None else ():
                array = self._checked[number]
                if isinstance(array, _Array) and Access.WRITE in array.access:
                    span = array.span()
                    self._device.copy(span.start, span.start + shift, len(span))
        finally:
            self._release()

    def _release(self) -> None:
        for buffer in self._buffers:
            self._device.free(buffer)

    def _spread(self, array: _Array, shift: int) -> list[bytes]:
        base = (
            array.address + shift - (array.offset and array.offset * byte_size(array.type.element))
        )
        self.bases.add(base)
        if shift:
            self.moved.add(base)
        fields = [*map(word, (base, base, array.offset, *array.sizes, *array.strides))]
        if isinstance(array.type, MemRefType):
            return fields
        self._descriptors.append(Pointers(fields))
        return [word(len(array.sizes)), word(self._descriptors[-1].places[0])]

    def _upload(self) -> None:
        """Arrays that overlap share a buffer if one is written; any other starts aligned."""
        arrays = {
            n: each
            for n, each in enumerate(self._checked)
            if isinstance(each, _Array) and all(each.sizes)
        }
        clusters: list[tuple[range, list[int]]] = []
        for number in sorted(arrays, key=lambda each: arrays[each].span().start):
            span, members = arrays[number].span(), [number]
            if clusters and span.start < clusters[-1][0].stop:
                earlier, others = clusters.pop()
                span, members = range(earlier.start, max(earlier.stop, span.stop)), others + members
            clusters.append((span, members))
        for span, members in clusters[:]:
            if not any(Access.WRITE in arrays[each].access for each in members):
                clusters.remove((span, members))
                clusters += [(arrays[each].span(), [each]) for each in members]
        for span, members in clusters:
            if any(Access.DEVICE in arrays[each].access for each in members):
                shared = any(Access.HOST in arrays[each].access for each in members)
                self._buffers.append(buffer := self._device.allocate(len(span), shared))
                self._device.copy(buffer, span.start, len(span))
                self._shifts |= dict.fromkeys(members, buffer - span.start)


def _check(value: Any, type: Type, access: Access) -> bytes | _Array:
    if not isinstance(type, AnyMemRef):
        return encode(value, type)
    layout = layout_of(value, type)
    if not value.flags.writeable and Access.WRITE in access:
        raise MLIRError("the array is read-only, and may be written")
    return _Array(value.ctypes.data, *layout, type, access)

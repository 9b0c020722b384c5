"""The arguments of a call: checked, put where the code can use them, and laid out."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Container, Sequence
from functools import reduce
from itertools import combinations
from operator import or_
from types import TracebackType
from typing import Any, Self

import numpy as np

from pymlir.analysis.alignment import ARGUMENT_ALIGNMENT
from pymlir.analysis.arguments import Access
from pymlir.driver.artifact import Signature
from pymlir.ir import MemRefType, MLIRError
from pymlir.runtime import dlpack, fast_calls
from pymlir.runtime.arrays import Array
from pymlir.runtime.device import Device
from pymlir.runtime.frameworks import HOST, torch_will_write
from pymlir.runtime.parameters import Buffer, Parameter, pack_words
from pymlir.runtime.queues import Queue
from pymlir.runtime.values import WORD, Packet
from pymlir.runtime.views import View, is_torch

Blame = Callable[[int, str], str]
"""From an argument's position and what is wrong with it to the whole message."""


def blame_by_position(name: str) -> Blame:
    return lambda at, cause: f"argument {at + 1} of @{name}: {cause}"


def check_count(signature: Signature, values: Sequence[Any]) -> None:
    if len(values) != (count := len(signature.inputs)):
        raise MLIRError(f"@{signature.name} takes {count} arguments, not {len(values)}")


class Binder:
    """Of one function or kernel. A call may add `extra` integers after its arguments.

    `fast` makes a call that is like the last usual one, and `bind` takes any.
    """

    def __init__(
        self,
        parameters: Sequence[Parameter],
        device: Device,
        blame: Blame,
        *,
        extra: int = 0,
        minds_overlap: bool = False,
        minds_alignment: bool = True,
        unaliased: Container[int] = (),
    ) -> None:
        self.parameters, self.device, self._blame = parameters, device, blame
        self.packet = Packet([slot for each in parameters for slot in each.slots] + [WORD] * extra)
        self.buffers = {at: each for at, each in enumerate(parameters) if isinstance(each, Buffer)}
        self.rivals = [
            (a, b)
            for a, b in combinations(self.buffers, 2)
            if minds_overlap or a in unaliased or b in unaliased
            if Access.WRITE in self.buffers[a].access | self.buffers[b].access
        ]
        """The pairs whose overlap the compiler would have to know of."""
        self.unaliased = unaliased
        self.wide = {
            at
            for at, each in self.buffers.items()
            if minds_alignment and Access.DEVICE in each.access
        }
        """The buffers whose alignment kernels rely on."""
        self.fast: fast_calls.FastCall = fast_calls.decline
        self._extra = extra
        self._fast_calls: dict[object, fast_calls.FastCall] = {}

    def bind(self, values: Sequence[Any], queue: Queue) -> Bound:
        """There must be a value for each parameter."""
        checked: list[bytes | View] = []
        try:
            for parameter, value in zip(self.parameters, values, strict=True):
                checked.append(self._placed(parameter, parameter.check(value, queue)))
        except MLIRError as error:
            raise MLIRError(self._blame(len(checked), error.diagnostic.message)) from None
        return Bound(self, checked, queue)

    def _placed(self, parameter: Parameter, view: bytes | View) -> bytes | View:
        """NumPy has no other device, so only its arrays are copied to one unasked."""
        own = self.device.dlpack_device
        if isinstance(view, View) and view.device != own and isinstance(parameter, Buffer):
            may_stay = isinstance(view.owner, np.ndarray) or Access.DEVICE not in parameter.access
            if view.device != HOST or not may_stay:
                found, wanted = map(dlpack.describe, (view.device, own))
                raise MLIRError(f"expected an array on {wanted}, not on {found}")
        return view

    def learn(self, values: Sequence[Any], bound: Bound, entry: int = 0) -> None:
        """After a call whose arrays were apart: let `fast` take others like it."""
        if bound.must_wait:
            return
        dtypes = [getattr(values[at], "dtype", None) for at in self.buffers]
        key = entry, *map(type, values), *dtypes
        if key not in self._fast_calls:
            writer = fast_calls.Writer(self.packet)
            for at, (parameter, value) in enumerate(zip(self.parameters, values, strict=True)):
                if not writer.add(parameter, value, bound.views.get(at), at in self.wide):
                    return
            # On the CPU, the code for any alignment serves aligned arrays as well.
            if (is_aligned := bound.is_aligned()) or not self.device.has_host_memory:
                writer.require_alignment(is_aligned)
            self._fast_calls[key] = writer.finish(
                self.rivals, self._extra, entry, bound.is_on_device
            )
        self.fast = self._fast_calls[key]


class Bound:
    """Within its `with` block, every array is where the code can use it."""

    def __init__(self, binder: Binder, checked: list[bytes | View], queue: Queue) -> None:
        self._binder, self.checked, self._queue = binder, checked, queue
        self.views = {at: each for at, each in enumerate(checked) if isinstance(each, View)}
        self._shifts: dict[int, int] = {}
        self._copies: list[tuple[int, bool]] = []
        self._descriptors: list[ctypes.Array[ctypes.c_int64]] = []
        self._others = {
            binder.device.queue(each) for view in self.views.values() for each in view.streams
        } - {queue}
        self.bases: set[int] = set()
        """The base pointers that the callee gets."""
        self.is_on_device = any(
            view.device != HOST or isinstance(view.owner, Array) for view in self.views.values()
        )
        self.must_wait = not binder.device.has_host_memory and (
            not self.is_on_device or any(view.device == HOST for view in self.views.values())
        )

    def __enter__(self) -> Self:
        for other in self._others:
            self._queue.follow(other)
        for at, view in self.views.items():
            if is_torch(type(view.owner)) and Access.WRITE in self._binder.buffers[at].access:
                torch_will_write(view.owner)
        if not self._binder.device.has_host_memory:
            try:
                self._stage()
            except BaseException:
                self._queue.free_all(dict(self._copies))
                raise
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        queue = self._queue
        try:
            for at, shift in self._shifts.items() if kind is None else ():
                if Access.WRITE in self._binder.buffers[at].access:
                    span = self.views[at].span()
                    queue.copy(span.start, span.start + shift, len(span))
            queue.free_all(dict(self._copies))
            for other in self._others:
                other.follow(queue)
            if self.must_wait:
                queue.wait()
            elif held := [view.owner for view in self.views.values() if view.must_hold]:
                queue.hold(held)
        except MLIRError:
            if kind is None:  # Else the first failure says more.
                raise

    def _address(self, at: int) -> int:
        return self.views[at].address + self._shifts.get(at, 0)

    def is_aligned(self) -> bool:
        """Whether kernels may count on what specs/kernel-abi.md promises of base pointers."""
        return not any(
            self._binder.buffers[at].descriptor(self.views[at], self._address(at))[1]
            % ARGUMENT_ALIGNMENT
            for at in self._binder.wide
            if self._address(at) % ARGUMENT_ALIGNMENT
            or getattr(self._binder.buffers[at].type, "layout", None)
        )

    def are_apart(self) -> bool:
        """Whether no written array overlaps another, as far as the compiler would mind."""
        spans = {at: view.span() for at, view in self.views.items()} if self._binder.rivals else {}
        overlapping = [
            (a, b)
            for a, b in self._binder.rivals
            if max(spans[a].start, spans[b].start) < min(spans[a].stop, spans[b].stop)
        ]
        for a, b in overlapping:
            if a in self._binder.unaliased or b in self._binder.unaliased:
                raise MLIRError(f"arguments {a + 1} and {b + 1} overlap, and one is llvm.noalias")
        return not overlapping

    def pack(self, *extra: int) -> int:
        """The address of pointers to the arguments, until this thread packs again."""
        pieces = []
        for at, (parameter, each) in enumerate(
            zip(self._binder.parameters, self.checked, strict=True)
        ):
            if isinstance(each, bytes):
                pieces.append(each.ljust(parameter.slots[0], b"\0"))
                continue
            fields = self._binder.buffers[at].descriptor(each, self._address(at))
            self.bases.add(fields[0])
            if not isinstance(parameter.type, MemRefType):
                self._descriptors.append((ctypes.c_int64 * len(fields))(*fields))
                fields = [(len(fields) - 3) // 2, ctypes.addressof(self._descriptors[-1])]
            pieces.append(pack_words(fields))
        packet, data = self._binder.packet, b"".join([*pieces, pack_words(extra)])
        ctypes.memmove(packet.words, data, len(data))
        return packet.address

    def _stage(self) -> None:
        """Copy each array that is on the wrong side to memory that its users can reach."""
        queue, buffers = self._queue, self._binder.buffers
        is_on_host = {at: view.device == HOST for at, view in self.views.items()}
        if not any(is_on_host[at] or buffers[at].access.reaches_host for at in self.views):
            return
        for span, members in self._clusters():
            access = reduce(or_, [buffers[at].access for at in members])
            if Access.DEVICE in access if is_on_host[members[0]] else access.reaches_host:
                # The widest elements are aligned, whichever array starts first.
                widest = max([self.views[at] for at in members], key=lambda v: v.dtype.alignment)
                padding = (span.start - widest.span().start) % ARGUMENT_ALIGNMENT
                copy = queue.allocate(padding + len(span), access.reaches_host)
                self._copies.append((copy, access.reaches_host))
                queue.copy(copy + padding, span.start, len(span))
                self._shifts |= dict.fromkeys(members, copy + padding - span.start)
                self.must_wait = True
        if any(is_shared for _, is_shared in self._copies):
            queue.wait()

    def _clusters(self) -> list[tuple[range, list[int]]]:
        """Arrays that overlap stay together, read-only ones too: code may compare addresses."""
        spans = {at: span for at, view in self.views.items() if (span := view.span())}
        clusters: list[tuple[range, list[int]]] = []
        for at in sorted(spans, key=lambda each: spans[each].start):
            span, members = spans[at], [at]
            if clusters and span.start < clusters[-1][0].stop:
                earlier, others = clusters.pop()
                span, members = range(earlier.start, max(earlier.stop, span.stop)), others + members
            clusters.append((span, members))
        return clusters

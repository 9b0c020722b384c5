"""The insertion point: where an op's constructor puts it, and the location that it gets."""

from __future__ import annotations

import sys
from contextvars import Token
from types import FrameType
from typing import Self, TypeVar

from pymlir.ir.block import Block
from pymlir.ir.locations import UNKNOWN, FileLoc, Site
from pymlir.ir.operation import Operation
from pymlir.ir.operators import current_point as current_point

OpT = TypeVar("OpT", bound=Operation)


class InsertionPoint:
    """Within its `with` block, new ops go into `block`, before `anchor` or else at the end.

    They get the location `site`; failing that the enclosing point's, or the caller's line.
    The three fields may be changed on the way.
    """

    __slots__ = ("_token", "anchor", "block", "site")
    _token: Token[InsertionPoint | None]

    def __init__(
        self, block: Block | None, anchor: Operation | None = None, site: Site | None = None
    ) -> None:
        self.block = block
        self.anchor = anchor
        self.site = site

    def __enter__(self) -> Self:
        if self.site is None and (outer := current_point.get()) is not None:
            self.site = outer.site
        self._token = current_point.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        current_point.reset(self._token)


def before(op: Operation, site: Site | None = None) -> InsertionPoint:
    """Build just before `op`, with its location unless `site` gives one."""
    return InsertionPoint(op.block, op, site or op.site)


def after(op: Operation, site: Site | None = None) -> InsertionPoint:
    """Build just after `op`, with its location unless `site` gives one."""
    return InsertionPoint(op.block, op.next_op, site or op.site)


def at_start(block: Block, site: Site | None = None) -> InsertionPoint:
    """Build before the ops that `block` has now."""
    return InsertionPoint(block, block.first_op, site)


def at_end(block: Block, site: Site | None = None) -> InsertionPoint:
    """Build after all ops of `block`, even its terminator."""
    return InsertionPoint(block, None, site)


def detached(site: Site | None = None) -> InsertionPoint:
    """Build ops that go into no block."""
    return InsertionPoint(None, None, site)


def insert(op: OpT) -> OpT:
    """Put an op made by `create` or `clone` at the insertion point."""
    point = current_point.get()
    if point is not None and point.block is not None:
        point.block.insert(op, point.anchor)
    return op


def current_site() -> Site:
    """The location that an op built now would get."""
    point = current_point.get()
    if point is not None and point.site is not None:
        return point.site
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("pymlir", "contextlib"):
            return FileLoc(frame.f_code.co_filename, frame.f_lineno, 1)
        frame = frame.f_back
    return UNKNOWN

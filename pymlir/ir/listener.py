"""How a driver hears of the changes that patterns make through the ordinary IR methods."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pymlir.ir.operation import Operation


class Listener:
    """Receives every change made to IR in the current thread."""

    def inserted(self, op: Operation) -> None:
        """`op` has been put into a block; it may be new or moved."""

    def modified(self, op: Operation) -> None:
        """The operands, successors or attributes of `op` have changed."""

    def erasing(self, op: Operation) -> None:
        """`op` is about to be erased, and still has its operands."""


current_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send changes to `listener` within the block."""
    token = current_listener.set(listener)
    try:
        yield
    finally:
        current_listener.reset(token)

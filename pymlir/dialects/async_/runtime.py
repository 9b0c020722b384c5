"""The low-level ops: coroutines, and the calls of an async runtime."""

from __future__ import annotations

from pymlir.dialects.async_.types import (
    AnyAsync,
    CoroHandleType,
    CoroIdType,
    CoroStateType,
    ValueOrToken,
    ValueType,
    content_of,
    group,
)
from pymlir.ir import Block, Value, i1, index
from pymlir.ods import I64Attr, Op, OpValue, Terminator, TypeFrom, attr, operand, result, successor

_id, _handle, _state = CoroIdType(), CoroHandleType(), CoroStateType()
_TYPED = "$source attr-dict `:` type($source)"


class CoroId(OpValue, name="async.coro.id"):
    """Identifies the coroutine that the function is."""

    format = "attr-dict"

    output = result(_id)


class CoroBegin(OpValue, name="async.coro.begin"):
    """Allocates the coroutine's frame."""

    format = "$id attr-dict"

    id: Value = operand(_id)
    handle = result(_handle)


class CoroFree(Op, name="async.coro.free"):
    """Frees the coroutine's frame."""

    format = "$id `,` $handle attr-dict"

    id: Value = operand(_id)
    handle: Value = operand(_handle)


class _OnHandle(Op):
    format = "$handle attr-dict"

    handle: Value = operand(_handle)


class CoroEnd(_OnHandle, name="async.coro.end"):
    """Marks where the coroutine returns to its caller."""


class CoroSave(_OnHandle, OpValue, name="async.coro.save"):
    """Saves the coroutine's state, ahead of a suspension."""

    state = result(_state)


class CoroSuspend(Op, name="async.coro.suspend"):
    """Suspends: goes to `suspend` now, and later to `resume` or, if destroyed, to `cleanup`."""

    traits = [Terminator]
    format = "$state `,` $suspend `,` $resume `,` $cleanup attr-dict"

    state: Value = operand(_state)
    suspend: Block = successor()
    resume: Block = successor()
    cleanup: Block = successor()


class RuntimeResume(_OnHandle, name="async.runtime.resume"):
    """Resumes a coroutine on a thread of the runtime."""


class RuntimeCreate(OpValue, name="async.runtime.create"):
    """A token or a value that is not yet available."""

    format = "attr-dict `:` type($output)"

    output = result(ValueOrToken)


class RuntimeCreateGroup(OpValue, name="async.runtime.create_group"):
    """An empty group, for `size` tokens or values."""

    format = "$size `:` type($output) attr-dict"

    size: Value = operand(index)
    output = result(group)


class RuntimeAddToGroup(OpValue, name="async.runtime.add_to_group"):
    """Adds a token or a value to a group, and gives its position there."""

    format = "$member `,` $target attr-dict `:` type($member)"

    member: Value = operand(ValueOrToken)
    target: Value = operand(group)
    rank = result(index)


class _Settles(Op):
    format = _TYPED

    source: Value = operand(ValueOrToken)


class RuntimeSetAvailable(_Settles, name="async.runtime.set_available"):
    """Makes a token or a value available."""


class RuntimeSetError(_Settles, name="async.runtime.set_error"):
    """Puts a token or a value in the error state, which also ends waits for it."""


class _OnAny(Op):
    format = _TYPED

    source: Value = operand(AnyAsync)


class RuntimeIsError(_OnAny, OpValue, name="async.runtime.is_error"):
    """Whether a token, a value, or any member of a group is in the error state."""

    output = result(i1)


class RuntimeAwait(_OnAny, name="async.runtime.await"):
    """Blocks the thread until the operand is available."""


class RuntimeAwaitAndResume(_OnAny, name="async.runtime.await_and_resume"):
    """Resumes a coroutine once the operand is available."""

    format = "$source `,` $handle attr-dict `:` type($source)"

    handle: Value = operand(_handle)


class _Counts(_OnAny):
    count: int = attr(I64Attr.where("whose value is positive", lambda count: count > 0))


class RuntimeAddRef(_Counts, name="async.runtime.add_ref"):
    """Adds `count` references."""


class RuntimeDropRef(_Counts, name="async.runtime.drop_ref"):
    """Drops `count` references. The last one frees the object."""


class RuntimeStore(Op, name="async.runtime.store"):
    """Sets what an async value holds."""

    traits = [TypeFrom("value", "storage", content_of)]
    format = "$value `,` $storage attr-dict `:` type($storage)"

    value: Value = operand()
    storage: Value = operand(ValueType)


class RuntimeLoad(OpValue, name="async.runtime.load"):
    """What an available async value holds."""

    traits = [TypeFrom("output", "storage", content_of)]
    format = "$storage attr-dict `:` type($storage)"

    storage: Value = operand(ValueType)
    output = result()


class RuntimeNumWorkerThreads(OpValue, name="async.runtime.num_worker_threads"):
    """How many threads the runtime has."""

    format = "attr-dict `:` type($output)"

    output = result(index)

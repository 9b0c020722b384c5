"""The async dialect's types."""

from __future__ import annotations

from pymlir.ir import Type
from pymlir.ods import Dialect, TypeDef, any_of

dialect = Dialect("async", "Tasks that run concurrently, and what orders them.", is_lane_wise=True)


class TokenType(TypeDef, name="async.token"):
    """Becomes available when a task is complete."""


class ValueType(TypeDef, name="async.value", format="`<` $content `>`"):
    """A value that a task will give."""

    content: Type


class GroupType(TypeDef, name="async.group"):
    """A set of tokens and values, to await together."""


class CoroIdType(TypeDef, name="async.coro.id"):
    """Identifies a coroutine."""


class CoroHandleType(TypeDef, name="async.coro.handle"):
    """The frame of a coroutine."""


class CoroStateType(TypeDef, name="async.coro.state"):
    """A coroutine's saved state."""


token, group = TokenType(), GroupType()
ValueOrToken = any_of(ValueType, TokenType)
AnyAsync = any_of(ValueType, TokenType, GroupType)


def content_of(type: Type) -> Type:
    """What an async value holds; any other type itself."""
    return type.content if isinstance(type, ValueType) else type

"""SSA values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from numbers import Real
from opcode import opname
from types import FrameType, UnionType
from typing import TYPE_CHECKING, Any, ClassVar

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.attributes import IntegerAttr
from pymlir.ir.listener import current_listener
from pymlir.ir.locations import UNKNOWN, Location, Site, location_of
from pymlir.ir.operators import Operators, users_builder
from pymlir.ir.shaped import MemRefType, UnrankedMemRefType, element_type
from pymlir.ir.types import FloatType, IndexType, IntegerType, i1

if TYPE_CHECKING:
    from pymlir.ir.block import Block
    from pymlir.ir.operation import Operation


def _holds(value: Value, kinds: UnionType | type) -> bool:
    """Whether it is a scalar, a vector or a tensor of such elements."""
    is_buffer = isinstance(value.type, MemRefType | UnrankedMemRefType)
    return not is_buffer and isinstance(element_type(value.type), kinds)


def _asks_of_numbers(first: Value, second: object, caller: FrameType) -> bool:
    """Whether a builder's comparison is of what values will hold, and not of which they are."""
    if not isinstance(second, Value):
        return isinstance(second, Real)
    # `in`, `index` and `remove` call `__eq__` too, to find one object.
    if opname[caller.f_code.co_code[caller.f_lasti]] != "COMPARE_OP":
        return False
    kinds = FloatType if first is second else IntegerType | IndexType | FloatType  # A NaN differs.
    return _holds(first, kinds) and _holds(second, kinds)


def _equality(build: Callable[[Value, Any], Value], if_same: bool) -> Callable[..., object]:
    """By identity, `i == j` in a builder would be false whatever the two come to hold."""

    def compare(self: Value, other: object) -> object:
        if (builder := users_builder()) and _asks_of_numbers(self, other, builder):
            return build(self, other)
        return if_same if self is other else NotImplemented

    return compare


class Value(Operators):
    """An op's result or a block's argument."""

    if TYPE_CHECKING:
        type: Type
        """Assign to it to change the type in place; the users must then still verify."""
        block: Block | None
        """The block that defines the value."""
        site: Site
        number: int
        """Its position among its op's results, or its block's arguments."""
        _users: dict[Operation, None]

        @property
        def op(self) -> Operation | None:
            """The op that defines the value; None for a block argument."""

    else:
        # Subclasses hold the slots, so that an op can also be its own result.
        __slots__ = ()

    is_constant: ClassVar[bool] = False
    """Whether a `ConstantLike` op defines the value."""

    def constant_value(self) -> Attribute | None:
        """The value of that op."""
        return self.op.constant_value() if self.op is not None else None

    if not TYPE_CHECKING:

        def __bool__(self):
            if users_builder() and _holds(self, IntegerType) and element_type(self.type) is i1:
                # Python would always take it for true.
                advice = "use arith.Select, scf.if_, or `is` to ask which value it is"
                raise TypeError(f"an i1 has no value until the program runs: {advice}")
            return True

        __hash__ = object.__hash__
        __eq__, __ne__ = _equality(Operators.eq, True), _equality(Operators.ne, False)

    @property
    def location(self) -> Location:
        return location_of(self.site)

    @property
    def users(self) -> list[Operation]:
        """Each op that uses the value, once, oldest first."""
        return list(self._users)

    @property
    def has_uses(self) -> bool:
        return bool(self._users)

    @property
    def has_one_use(self) -> bool:
        return len(self._users) == 1 and next(iter(self._users))._operands.count(self) == 1

    def uses(self) -> Iterator[tuple[Operation, int]]:
        """Each use, as an op and the position among its operands."""
        for user in self.users:
            for position, operand in enumerate(user._operands):
                if operand is self:
                    yield user, position

    def replace_all_uses_with(
        self,
        new: Value,
        *,
        but: Collection[Operation] = (),
        where: Callable[[Operation], bool] | None = None,
    ) -> None:
        """Make the users take `new`: all `but` some, or those for which `where` holds."""
        if new is self:
            return
        users, listener = self._users, current_listener.get()
        for user in list(users):
            if user not in but and (where is None or where(user)):
                new._users[user] = users.pop(user)
                user._operands = tuple([new if old is self else old for old in user._operands])
                if listener:
                    listener.modified(user)


class OpResult(Value):
    """A result of an op that is not itself a value."""

    __slots__ = ("_op", "_users", "number", "type")

    def __init__(self, op: Operation, number: int, type: Type) -> None:
        self._op = op
        self.number = number
        self.type = type
        self._users = {}

    @property
    def op(self) -> Operation:
        return self._op

    if not TYPE_CHECKING:
        block = property(lambda self: self._op.block)
        site = property(lambda self: self._op.site)
        is_constant = property(lambda self: self._op.is_constant)

    def __repr__(self) -> str:
        return f"<result {self.number} of {self._op.name}: {self.type}>"


class BlockArgument(Value):
    """An argument of a block."""

    __slots__ = ("_users", "block", "number", "site", "type")

    def __init__(self, block: Block | None, number: int, type: Type, site: Site = UNKNOWN) -> None:
        self.block = block
        self.number = number
        self.type = type
        self.site = site
        self._users = {}

    if not TYPE_CHECKING:
        op = None

    def __repr__(self) -> str:
        return f"<block argument {self.number}: {self.type}>"


def constant_of(value: Value) -> Attribute | None:
    """The attribute that `value` is known to equal, because a constant op defines it."""
    return value.constant_value() if value.is_constant else None


def constant_int(value: Value) -> int | None:
    """The integer that `value` is known to equal."""
    constant = value.constant_value() if value.is_constant else None
    return constant.value if isinstance(constant, IntegerAttr) else None

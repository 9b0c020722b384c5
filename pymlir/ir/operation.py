"""The operation: its storage, its edits, and the hooks that a declared op fills in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from types import UnionType
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar, overload

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.attribute_view import Attributes
from pymlir.ir.block import Block, Region
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.listener import current_listener
from pymlir.ir.locations import UNKNOWN, Location, Site, location_of
from pymlir.ir.traits import Trait
from pymlir.ir.value import OpResult, Value

if TYPE_CHECKING:
    from pymlir.ir.symbols import Symbols
    from pymlir.syntax.parser import Parser
    from pymlir.syntax.printer import Printer

T = TypeVar("T")
OpT = TypeVar("OpT", bound="Operation")
Folded = Value | Attribute | Sequence[Value | Attribute] | bool | None
"""What `fold` gives: a value or constant for each result, True if changed in place, or None."""


class ErasedError(RuntimeError):
    """A program used an op after erasing it, or erased what is still in use."""


class _Erased(dict[Any, None]):
    """Stands for the operands and the users of an erased op, so that using it fails at once."""

    def _refuse(self, *args: object) -> NoReturn:
        raise ErasedError("this op, or the op that defines this value, has been erased")

    __setitem__ = __getitem__ = __iter__ = _refuse


_ERASED: Any = _Erased()


class Operation:
    """An op: operands, results, attributes, successors and regions under a name."""

    __slots__ = (
        "_attributes", "_operands", "_order", "_successors", "block", "next_op", "previous_op",
        "regions", "results", "site",
    )  # fmt: skip

    # Attribute dictionaries are shared between ops, and so are never changed in place.
    _attributes: Mapping[str, Attribute]
    _operands: tuple[Value, ...]
    _successors: tuple[Block, ...]
    _order: float
    results: tuple[Value, ...]
    """An op with one result may be that result itself."""
    regions: tuple[Region, ...]
    """See `add_region`."""
    block: Block | None
    """The block that holds the op."""
    next_op: Operation | None
    """The op after it in its block, as `previous_op` is the one before."""
    previous_op: Operation | None
    site: Site
    """Where it came from, as constructors and errors take it. It can show its line of source."""

    if TYPE_CHECKING:
        name: str

    all_traits: ClassVar[frozenset[Trait]] = frozenset()
    is_registered: ClassVar[bool] = False
    is_terminator: ClassVar[bool] = False
    is_constant: ClassVar[bool] = False
    has_custom_syntax: ClassVar[bool] = False
    default_dialect: ClassVar[str] = ""
    """The dialect whose ops go without their prefix directly inside this op."""
    inherent_names: ClassVar[frozenset[str]] = frozenset()
    default_attributes: ClassVar[Mapping[str, Attribute]] = {}
    structure_checks: ClassVar[tuple[Callable[[Any], None], ...]] = ()

    @classmethod
    def create(
        cls,
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        attributes: Mapping[str, Attribute] | None = None,
        regions: Iterable[Region] = (),
        successors: Iterable[Block] = (),
        site: Site = UNKNOWN,
    ) -> Self:
        """Make an op from its raw parts, and insert it nowhere."""
        op = object.__new__(cls)
        defaults = cls.default_attributes
        merged = {**defaults, **attributes} if attributes else defaults
        op._initialize(tuple(operands), tuple(result_types), merged, site)
        op._attach(regions, successors)
        return op

    def _initialize(
        self,
        operands: tuple[Value, ...],
        types: Sequence[Type],
        attributes: Mapping[str, Attribute],
        site: Site,
    ) -> None:
        self._make_results(types)
        self._operands = operands
        for operand in operands:
            operand._users[self] = None
        self._attributes = attributes
        self.site = site
        self.regions = self._successors = ()
        self.block = self.next_op = self.previous_op = None

    def _make_results(self, types: Sequence[Type]) -> None:
        self.results = tuple([OpResult(self, *each) for each in enumerate(types)]) if types else ()

    def _attach(self, regions: Iterable[Region], successors: Iterable[Block]) -> None:
        for region in regions:
            self.add_region(region)
        if successors:
            self._successors = tuple(successors)
            for successor in self._successors:
                successor._users[self] = None

    # What the op holds.

    @property
    def operands(self) -> Sequence[Value]:
        return self._operands

    @operands.setter
    def operands(self, operands: Sequence[Value]) -> None:
        old, new = self._operands, tuple(operands)
        for operand in set(old).difference(new):
            del operand._users[self]
        for operand in new:
            operand._users[self] = None
        self._operands = new
        self._changed()

    def set_operand(self, position: int, value: Value) -> None:
        operands = list(self._operands)
        operands[position] = value
        self.operands = operands

    @property
    def successors(self) -> Sequence[Block]:
        return self._successors

    @successors.setter
    def successors(self, successors: Sequence[Block]) -> None:
        for block in self._successors:
            block._users.pop(self, None)
        self._successors = ()
        self._attach((), successors)
        self._changed()

    @property
    def attributes(self) -> Attributes:
        """Inherent and discardable attributes together. A change affects this op alone."""
        return Attributes(self)

    @attributes.setter
    def attributes(self, attributes: Mapping[str, Attribute]) -> None:
        if self.is_erased:
            _ERASED._refuse()
        for name, value in attributes.items():
            if not isinstance(value, Attribute):
                raise TypeError(
                    f"'{name}' must be an Attribute, such as IntegerAttr, not {value!r}"
                )
        self._attributes = {**self.default_attributes, **attributes}
        self._changed()

    @property
    def discardable_attributes(self) -> dict[str, Attribute]:
        """The attributes that the op's declaration does not name."""
        return {k: v for k, v in self._attributes.items() if k not in self.inherent_names}

    def set_attribute(self, name: str, value: Attribute | None) -> None:
        """Set an attribute or, with None, remove it."""
        others = {key: old for key, old in self._attributes.items() if key != name}
        self.attributes = others if value is None else {**others, name: value}

    def add_region(self, region: Region | None = None) -> Region:
        """Append a region. One that another op holds gives up its blocks instead."""
        if region is None:
            region = Region()
        elif region.parent_op is not None:
            region = Region().take_blocks(region)
        region.parent_op = self
        self.regions += (region,)
        return region

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return tuple([operand.type for operand in self._operands])

    @property
    def result_types(self) -> Sequence[Type]:
        return tuple([result.type for result in self.results])

    @property
    def location(self) -> Location:
        return location_of(self.site)

    @property
    def dialect_name(self) -> str:
        return self.name.partition(".")[0]

    @classmethod
    def has(cls, trait: Trait) -> bool:
        return trait in cls.all_traits

    @property
    def is_unused(self) -> bool:
        """Whether no result has a use."""
        for result in self.results:
            if result._users:
                return False
        return True

    @property
    def is_erased(self) -> bool:
        return self._operands is _ERASED

    def _changed(self) -> None:
        if listener := current_listener.get():
            listener.modified(self)

    # Where it stands.

    @property
    def parent_region(self) -> Region | None:
        return self.block.parent_region if self.block is not None else None

    @property
    def parent_op(self) -> Operation | None:
        region = self.block.parent_region if self.block is not None else None
        return region.parent_op if region is not None else None

    def ancestors(self) -> Iterator[Operation]:
        """The ops around this one, innermost first."""
        op = self.parent_op
        while op is not None:
            yield op
            op = op.parent_op

    @overload
    def enclosing(self, kind: type[OpT]) -> OpT | None: ...
    @overload
    def enclosing(self, kind: type[T]) -> T | None: ...
    def enclosing(self, kind: type[Any]) -> Any:
        """The innermost op around this one that is a `kind`: an op's class, or an interface."""
        return next((op for op in self.ancestors() if isinstance(op, kind)), None)

    def contains(self, inner: Operation | Value) -> bool:
        """Whether an op or value is defined in this op's regions, at any depth."""
        op = inner.block.parent_op if inner.block is not None else None
        return op is not None and (op is self or self in op.ancestors())

    def is_before(self, other: Operation) -> bool:
        """Whether this op precedes `other`, which is in the same block."""
        if self.block is None or self.block is not other.block:
            raise ValueError("the ops are not in one block")
        self.block._number_ops()
        return self._order < other._order

    @overload
    def walk(self, *, post_order: bool = False) -> Iterator[Operation]: ...
    @overload
    def walk(self, kind: type[T], *, post_order: bool = False) -> Iterator[T]: ...
    @overload
    def walk(self, kind: str, *, post_order: bool = False) -> Iterator[Operation]: ...
    def walk(self, kind: Any = None, *, post_order: bool = False) -> Iterator[Any]:
        """This op and all inside it, or those of a `kind`: a class, or an op's name.

        The ops are listed first, so the loop may change the IR; those it erases are skipped.
        """
        found = self._flattened(post_order)
        if isinstance(kind, str):
            if not (found := [op for op in found if op.name == kind]):
                import_module("pymlir.ir.registry").check_op_name(kind)
            kind = None
        elif kind is not None and not isinstance(kind, type | UnionType | tuple):
            raise TypeError(f"walk takes an op's class or name, not {kind!r}; loop over its result")
        for op in found:
            if (kind is None or isinstance(op, kind)) and op._operands is not _ERASED:
                yield op

    def _flattened(self, post_order: bool = False) -> list[Operation]:
        found = [self]
        # Each entry is where to go on in a block. Post-order is the reverse of walking backwards.
        pending: list[Operation | None] = []
        op: Operation | None = self
        while op is not None:
            blocks = [block for region in op.regions for block in region.blocks]
            if post_order:
                pending += [block.last_op for block in blocks]
            else:
                pending += [block.first_op for block in reversed(blocks)]
            op = None
            while op is None and pending:
                op = pending.pop()
                while op is not None:
                    found.append(op)
                    following = op.previous_op if post_order else op.next_op
                    if op.regions:
                        pending.append(following)
                        break
                    op = following
        return found[::-1] if post_order else found

    # Edits.

    def detach(self) -> Self:
        """Take the op out of its block, and keep it whole."""
        if self.block is not None:
            self.block._unlink(self)
        return self

    def move_before(self, anchor: Operation) -> None:
        anchor._holder().insert(self, before=anchor)

    def move_after(self, anchor: Operation) -> None:
        anchor._holder().insert(self, before=anchor.next_op)

    def _holder(self) -> Block:
        if self.block is None:
            raise ErasedError(f"'{self.name}' is in no block")
        return self.block

    def erase(self) -> None:
        """Destroy the op and all inside it. Its results must be unused."""
        for result in self.results:
            for user in result._users or ():
                if user is not self and not self.contains(user):
                    raise ErasedError(f"cannot erase '{self.name}': '{user.name}' still uses it")
        destroy(self._flattened(post_order=True) if self.regions else (self,))

    def replace_with(self, values: Value | Sequence[Value]) -> None:
        """Give the results' uses to `values`, and erase the op."""
        results = self.results
        if isinstance(values, Value):
            values = (values,)
        if len(values) != len(results):
            raise ValueError(f"'{self.name}' has {len(results)} results, not {len(values)}")
        for old in results:
            old.replace_all_uses_with(values[old.number])
        self.erase()

    def clone(self, mapping: dict[Any, Any] | None = None) -> Self:
        """A deep copy, inserted nowhere.

        `mapping` gives values and blocks to use in place of others, and gains those copied.
        """
        from pymlir.ir.cloning import clone_op

        return clone_op(self, {} if mapping is None else mapping)

    def _copy_extras(self, original: Self) -> None:
        """Copy what a subclass stores beyond the common parts."""

    def error(self, message: str) -> MLIRError:
        """An error about this op, to raise."""
        return MLIRError(f"'{self.name}' op {message}", self.site)

    # Hooks.

    def verify_declaration(self) -> None:
        """Check the op against its declaration. Depends on its types and attributes alone."""

    def verify(self) -> None:
        """Raise `self.error(...)` if the op is invalid. The ops inside it are already verified."""

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        """Check the symbols that the op names, once all the IR is otherwise verified."""

    def fold(self) -> Folded:
        """Simplify without making ops; see `Folded`."""
        return None

    def constant_value(self) -> Attribute | None:
        """The value of a `ConstantLike` op."""
        return self._attributes.get("value")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """Read the custom form, which follows the op's name."""
        raise parser.error(f"'{cls.__name__}' has no custom assembly form")

    def print(self, printer: Printer) -> str:
        """The custom form, which follows the op's name; it usually starts with a space."""
        raise NotImplementedError

    def result_names(self) -> Sequence[str | None]:
        """Names for the leading results. Each name starts a group; "" starts a numbered one."""
        return ()

    def argument_names(self, region: Region) -> Mapping[Value, str]:
        """Names for block arguments in one of the op's regions."""
        return {}

    def __str__(self) -> str:
        return str(import_module("pymlir.syntax.printer").print_op(self))

    def __reduce__(self) -> Any:
        return import_module("pymlir.syntax.pickling").reduce_op(self)

    def _repr_html_(self) -> str:
        return f"<pre>{import_module('pymlir.syntax.highlight').highlight(str(self))}</pre>"

    def __repr__(self) -> str:
        return f"<{'erased ' if self.is_erased else ''}{self.name} op>"


class UnregisteredOp(Operation):
    """An op of an unknown dialect. Nothing is assumed of it."""

    __slots__ = ("name", "properties")
    properties: Attribute | None

    def _copy_extras(self, original: Self) -> None:
        self.name, self.properties = original.name, original.properties


def destroy(ops: Sequence[Operation]) -> None:
    """Erase ops that only one another use. Ops inside them must be listed too, and first."""
    listener = current_listener.get()
    for op in ops:
        if listener:
            listener.erasing(op)
        for operand in op._operands:
            operand._users.pop(op, None)
        for successor in op._successors:
            successor._users.pop(op, None)
        if op.block is not None:
            op.block._unlink(op)
        op._operands = _ERASED
        for result in op.results:
            result._users = _ERASED

"""Modules of device code, their functions, and the binaries compiled from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pymlir.dialects.gpu.attributes import AddressSpace, Object, SelectObject, is_target
from pymlir.ir import (
    UNIT,
    ArrayAttr,
    Attribute,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    Operation,
    Site,
    StringAttr,
    Type,
    Value,
    symbol_name,
)
from pymlir.ir.strings import symbol
from pymlir.ods import (
    AffineScope,
    AttrKind,
    AutomaticAllocationScope,
    DenseI32ArrayAttr,
    Directive,
    FunctionOp,
    GraphRegions,
    HasParent,
    IsolatedFromAbove,
    NoRegionArguments,
    NoTerminator,
    Op,
    Pure,
    ReturnLike,
    SingleBlock,
    Symbol,
    SymbolNameAttr,
    SymbolTable,
    array_of,
    attr,
    region,
    variadic,
)
from pymlir.ods.functions import SIGNATURE_ATTRIBUTES, parse_signature, print_signature
from pymlir.ods.interfaces import OwnsBuffers
from pymlir.syntax import Argument, Parser, Printer

CONTAINER_MODULE = "gpu.container_module"
"""The unit attribute of a module that holds `gpu.launch_func`s and their kernels."""
KERNEL = "gpu.kernel"
WORKGROUP_COUNT = "workgroup_attributions"

_Dictionaries = array_of(DictionaryAttr)
_Sizes = DenseI32ArrayAttr.where("with 3 elements", lambda sizes: len(sizes) == 3)
_Targets = array_of(AttrKind("GPU target", is_target)).where("with at least 1 element", bool)
_Handler = AttrKind(
    "offloading handler", lambda each: isinstance(each, SelectObject) or hasattr(each, "dialect")
)


def parse_attributions(parser: Parser, keyword: str, with_attributes: bool) -> list[Argument]:
    if not parser.accept(keyword):
        return []
    return parser.delimited("(", lambda: parser.argument(with_attributes=with_attributes))


class HasAttributions(Op, OwnsBuffers):
    """The base of the ops whose body's last arguments are work-group and private buffers."""

    @property
    def leading_arguments(self) -> int:
        """How many arguments of the body come before the buffers."""
        raise NotImplementedError

    @property
    def _private_start(self) -> int:
        count = self.attributes.get(WORKGROUP_COUNT)
        return self.leading_arguments + (count.value if isinstance(count, IntegerAttr) else 0)

    @property
    def workgroup_buffers(self) -> Sequence[Value]:
        return self.regions[0].arguments[self.leading_arguments : self._private_start]

    @property
    def private_buffers(self) -> Sequence[Value]:
        return self.regions[0].arguments[self._private_start :]

    def own_buffers(self) -> Sequence[Value]:
        return self.regions[0].arguments[self.leading_arguments :]

    def add_workgroup_buffer(self, type: Type) -> Value:
        count = len(self.workgroup_buffers)
        buffer = self.regions[0].entry.add_argument(type, self.site, at=self._private_start)
        self.set_attribute(WORKGROUP_COUNT, IntegerAttr(count + 1))
        return buffer

    def add_private_buffer(self, type: Type, site: Site | None = None) -> Value:
        return self.regions[0].entry.add_argument(type, site or self.site)

    def erase_buffer(self, buffer: Value) -> None:
        """Remove a buffer that nothing uses."""
        kind, peers = "private", self.private_buffers
        if buffer not in peers:
            kind, peers = "workgroup", self.workgroup_buffers
            self.set_attribute(WORKGROUP_COUNT, IntegerAttr(len(peers) - 1))
        if isinstance(array := self.attributes.get(f"{kind}_attrib_attrs"), ArrayAttr):
            kept = [a for a, peer in zip(array.elements, peers, strict=False) if peer is not buffer]
            self.set_attribute(f"{kind}_attrib_attrs", ArrayAttr(kept))
        self.regions[0].entry.erase_arguments([buffer.number])

    def buffer_attributes(self, kind: str) -> list[tuple[Value, Mapping[str, Attribute]]]:
        """The `workgroup` or `private` buffers, each with its attributes."""
        array: Any = self.attributes.get(f"{kind}_attrib_attrs", ArrayAttr(()))
        given = dict(enumerate([each.mapping for each in array.elements]))
        buffers = self.workgroup_buffers if kind == "workgroup" else self.private_buffers
        return [(buffer, given.get(number, {})) for number, buffer in enumerate(buffers)]

    def _print_attributions(self, printer: Printer) -> str:
        text = ""
        for kind in ("workgroup", "private"):
            entries = [
                f"{printer.value(buffer)} : {printer.type(buffer.type)}{printer.attr_dict(own)}"
                for buffer, own in self.buffer_attributes(kind)
            ]
            text += f" {kind}({', '.join(entries)})" if entries else ""
        return text

    def _verify_attributions(self) -> None:
        if len(self.regions[0].arguments) < self._private_start:
            raise self.error(f"expected at least {self._private_start} arguments to body region")
        for kind in ("workgroup", "private"):
            for buffer, _ in self.buffer_attributes(kind):
                if not isinstance(buffer.type, MemRefType):
                    raise self.error("expected memref type in attribution")
                space = buffer.type.memory_space
                if AddressSpace.accepts(space) and AddressSpace.view(space) != kind:
                    raise self.error(f"expected memory space {kind} in attribution")


class Module(Op, name="gpu.module"):
    """Device code that is compiled as one unit, for each of its `targets`."""

    traits = [
        IsolatedFromAbove, NoRegionArguments, SymbolTable, Symbol, NoTerminator, SingleBlock,
        GraphRegions,
    ]  # fmt: skip
    format = "$sym_name (`<` $handler^ `>`)? ($targets^)? attr-dict-with-keyword $body"

    sym_name: str = attr(SymbolNameAttr)
    targets: Sequence[Attribute] | None = attr(_Targets, default=None)
    handler: Attribute | None = attr(_Handler, default=None, name="offloadingHandler")
    body = region(blocks=1)

    def _construct(self, args: tuple[Any, ...], given: dict[str, Any]) -> None:
        super()._construct(args, given)
        if not self.body.blocks:
            self.body.add_block()

    @property
    def kernels(self) -> list[Func]:
        return [op for op in self.body.entry if isinstance(op, Func) and op.is_kernel]


class Func(HasAttributions, FunctionOp, name="gpu.func"):
    """A device function, or a `kernel` that a host launches, with the buffers that it declares.

    Its name and kernel mark are plain attributes: build one with `Func.define`.
    """

    traits = [HasParent("gpu.module"), AutomaticAllocationScope, AffineScope]

    function_type: FunctionType = attr(FunctionType)
    arg_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    res_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    workgroup_attrib_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    private_attrib_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    known_block_size: Sequence[int] | None = attr(_Sizes, default=None)
    known_grid_size: Sequence[int] | None = attr(_Sizes, default=None)
    known_cluster_size: Sequence[int] | None = attr(_Sizes, default=None)
    body = region()

    @classmethod
    def define(
        cls, name: str, inputs: Sequence[Type], outputs: Sequence[Type] = (), kernel: bool = True
    ) -> Self:
        """A function with an empty entry block."""
        attributes: dict[str, Attribute] = {KERNEL: UNIT} if kernel else {}
        attributes |= {"sym_name": StringAttr(name), WORKGROUP_COUNT: IntegerAttr(0)}
        function = cls(FunctionType(tuple(inputs), tuple(outputs)), attributes=attributes)
        function.body.add_block(inputs)
        return function

    @property
    def sym_name(self) -> str:
        return symbol_name(self) or ""

    @property
    def is_kernel(self) -> bool:
        return KERNEL in self.attributes

    @property
    def leading_arguments(self) -> int:
        return len(self.function_type.inputs)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, start = parser.symbol_name(), parser.position
        signature = parse_signature(parser)
        if len(signature.arguments) != len(signature.inputs):
            raise parser.error("gpu.func requires named arguments", start)
        attributes, arguments = signature.attributes, signature.arguments
        attributes["sym_name"] = StringAttr(name)
        for kind in ("workgroup", "private"):
            buffers = parse_attributions(parser, kind, with_attributes=True)
            attributes.setdefault(WORKGROUP_COUNT, IntegerAttr(len(buffers)))
            if any(buffer.attributes for buffer in buffers):
                own = [DictionaryAttr.of(buffer.attributes) for buffer in buffers]
                attributes[f"{kind}_attrib_attrs"] = ArrayAttr(own)
            arguments += buffers
        if parser.accept("kernel"):
            attributes[KERNEL] = UNIT
        return cls(
            FunctionType(tuple(signature.inputs), tuple(signature.outputs)),
            attributes=parser.attr_dict_with_keyword() | attributes,
            regions=(parser.region(arguments),),
        )

    def print(self, printer: Printer) -> str:
        text = f" {symbol(self.sym_name)}{print_signature(printer, self)}"
        text += self._print_attributions(printer) + " kernel" * self.is_kernel
        implied = {*SIGNATURE_ATTRIBUTES, KERNEL, WORKGROUP_COUNT} - {"sym_visibility"}
        implied |= {"workgroup_attrib_attrs", "private_attrib_attrs"}
        text += printer.attr_dict_with_keyword(self.attributes, implied)
        return f"{text} {printer.region(self.body, arguments=False)}"

    def verify_entry_block(self) -> None:
        self._verify_attributions()
        for argument, type in zip(self.body.arguments, self.input_types, strict=False):
            if argument.type is not type:
                raise self.error(
                    f"expected body region argument #{argument.number} to be of type '{type}', "
                    f"got '{argument.type}'"
                )

    def verify(self) -> None:
        if symbol_name(self) is None:
            raise self.error("requires string attribute 'sym_name'")
        if self.is_external:
            raise self.error("expected body with at least one block")
        if self.is_kernel and self.output_types:
            raise self.error("expected void return type for kernel function")


class Return(Op, name="gpu.return"):
    """Leaves a `gpu.func`, with its results."""

    traits = [Pure, ReturnLike, HasParent("gpu.func")]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())

    def verify(self) -> None:
        function = self.parent_op
        assert isinstance(function, Func)
        if self.operand_types != function.output_types:
            wanted = ", ".join(map(str, function.output_types))
            raise self.error(f"expected result operands of types ({wanted})")


def _parse_handler(parser: Parser) -> Attribute:
    if not parser.accept("<"):
        return SelectObject()
    handler = parser.attribute()
    parser.expect(">")
    return handler


def _print_handler(printer: Printer, handler: Attribute | None) -> str:
    return "" if handler in (None, SelectObject()) else f"<{printer.attribute(handler)}>"


Handler = Directive(_parse_handler, _print_handler)


class Binary(Op, name="gpu.binary"):
    """A compiled `gpu.module`: one object for each target."""

    traits = [Symbol]
    format = "$sym_name custom<Handler>($handler) attr-dict $objects"

    sym_name: str = attr(SymbolNameAttr)
    objects: Sequence[Object] = attr(array_of(Object).where("with at least 1 element", bool))
    handler: Attribute | None = attr(_Handler, default=None, name="offloadingHandler")

    @property
    def selected(self) -> Object:
        """The object that a launch loads."""
        choice = self.handler.target if isinstance(self.handler, SelectObject) else None
        for number, each in enumerate(self.objects):
            if choice in (None, each.target) or (
                isinstance(choice, IntegerAttr) and choice.value == number
            ):
                return each
        raise self.error("the requested target object couldn't be found")


def is_kernel(op: Operation) -> bool:
    """Whether a function of any dialect is marked as a kernel."""
    return KERNEL in op.attributes

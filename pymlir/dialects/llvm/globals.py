"""Global symbols, their addresses, and the ops that describe a module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pymlir.dialects.llvm import enums
from pymlir.dialects.llvm.attributes import (
    BlockAddressAttr,
    BlockTagAttr,
    LocalEquivalentAttr,
    ModuleFlagAttr,
    ZeroAttr,
)
from pymlir.dialects.llvm.control_flow import Return
from pymlir.dialects.llvm.functions import (
    Func,
    Linked,
    parse_comdat,
    parse_keyword,
    verify_comdat,
    words,
)
from pymlir.dialects.llvm.types import (
    AnyLLVM,
    ArrayType,
    FuncType,
    LabelType,
    MetadataType,
    Pointer,
    PointerType,
    TokenType,
    VoidType,
    ptr,
)
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    DenseElementsAttr,
    FloatAttr,
    IntegerAttr,
    OpaqueType,
    Operation,
    Region,
    StringAttr,
    SymbolRefAttr,
    Symbols,
    Type,
    i8,
)
from pymlir.ir.elements import SparseElementsAttr
from pymlir.ir.strings import symbol, to_bytes
from pymlir.ods import (
    AnyAttr,
    ConstantLike,
    Directive,
    FlatSymbolRefAttr,
    I32ArrayAttr,
    I32Attr,
    I64Attr,
    ImplicitTerminator,
    IsolatedFromAbove,
    NoRegionArguments,
    NoTerminator,
    Op,
    OpValue,
    Pure,
    SingleBlock,
    StrArrayAttr,
    StrAttr,
    Symbol,
    SymbolNameAttr,
    SymbolTable,
    TypeAttr,
    array_of,
    attr,
    flag,
    is_effect_free,
    region,
    result,
)
from pymlir.syntax import Parser, Printer

_AddressSpace = I32Attr.where("that is not negative", lambda value: value >= 0)
_VALUELESS = VoidType, TokenType, MetadataType, LabelType
_SHOWN = (
    "sym_name global_type alias_type constant value linkage unnamed_addr thread_local_ "
    "visibility_ comdat"
).split()
_DEFINING_LINKAGES = frozenset(
    "external internal private weak weak_odr linkonce linkonce_odr".split()
)


def _verify_at_module_level(op: Op) -> None:
    parent = op.parent_op
    if parent is not None and not (parent.has(SymbolTable) and parent.has(IsolatedFromAbove)):
        raise op.error("must appear at the module level")


class _Initialized(Linked):
    traits = [IsolatedFromAbove, ImplicitTerminator("llvm.return"), Symbol]

    sym_name: str = attr(StrAttr)
    linkage: str = attr(enums.Linkage, default="external", kw_only=True)
    thread_local: bool = flag(default=False, name="thread_local_", kw_only=True)
    initializer = region()

    @staticmethod
    def _parse_keywords(parser: Parser) -> dict[str, Any]:
        return {
            "linkage": parse_keyword(parser, enums.Linkage, "external"),
            "visibility": parse_keyword(parser, enums.Visibility),
            "thread_local": parser.accept("thread_local"),
            "unnamed_addr": parse_keyword(parser, enums.UnnamedAddress),
        }

    def _keywords_text(self) -> str:
        local = "thread_local" * self.thread_local
        return words(self.linkage, self.visibility, local, self.unnamed_addr)

    def _verify_initializer(self, type: Type) -> Type | None:
        """Gives the type that the initializer returns, if there is one."""
        _verify_at_module_level(self)
        if isinstance(type, _VALUELESS) or not (
            AnyLLVM.accepts(type) or isinstance(type, OpaqueType)
        ):
            raise self.error("expects type to be a valid element type for an LLVM global")
        if not self.initializer.blocks:
            return None
        block = self.initializer.entry
        last = block.terminator
        if not isinstance(last, Return) or last.arg is None:
            raise self.error("initializer region cannot return void")
        for op in block:
            if op.is_registered and not is_effect_free(op):
                raise op.error("has side effects, which a global's initializer may not")
        return last.arg.type


def _is_zero(value: Attribute) -> bool:
    if isinstance(value, ArrayAttr):
        return all(map(_is_zero, value.elements))
    if isinstance(value, DenseElementsAttr):
        return not any(value.data)
    if isinstance(value, SparseElementsAttr):
        return _is_zero(value.values)
    return isinstance(value, IntegerAttr | FloatAttr) and not value.value


class Global(_Initialized, name="llvm.mlir.global"):
    """A variable or constant, set by `value`, by its region, or in another module."""

    global_type: Type = attr(TypeAttr)
    value: Attribute | None = attr(AnyAttr, default=None)
    constant: bool = flag(default=False)
    alignment: int | None = attr(I64Attr, default=None)
    addr_space: int = attr(_AddressSpace, default=0)
    externally_initialized: bool = flag(default=False)
    section: str | None = attr(StrAttr, default=None)
    comdat: SymbolRefAttr | None = attr(SymbolRefAttr, default=None)
    dbg_exprs: ArrayAttr | None = attr(ArrayAttr, default=None)
    target_specific_attrs: ArrayAttr | None = attr(ArrayAttr, default=None)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        given = cls._parse_keywords(parser)
        given["constant"] = parser.accept("constant")
        name = parser.symbol_name()
        parser.expect("(")
        value = parser.optional_attribute()
        parser.expect(")")
        given |= {"comdat": parse_comdat(parser), "attributes": parser.attr_dict()}
        if parser.accept(":"):
            type, initializer = parser.type(), parser.optional_region() or Region()
        elif isinstance(value, StringAttr):
            type, initializer = ArrayType(len(to_bytes(value.value)), i8), Region()
        else:
            raise parser.error("type can only be omitted for string globals")
        return cls(name, type, value, regions=(initializer,), **given)

    def print(self, printer: Printer) -> str:
        value = "" if self.value is None else printer.attribute(self.value)
        text = self._keywords_text() + words("constant" * self.constant, symbol(self.sym_name))
        text += f"({value})" + (f" comdat({printer.attribute(self.comdat)})" if self.comdat else "")
        text += printer.attr_dict(self.attributes, _SHOWN)
        if isinstance(self.value, StringAttr):
            return text
        text += f" : {printer.type(self.global_type)}"
        return f"{text} {printer.region(self.initializer)}" if self.initializer.blocks else text

    def verify(self) -> None:
        type, value = self.global_type, self.value
        returned = self._verify_initializer(type)
        if returned not in (None, type):
            raise self.error(f"initializer type '{returned}' does not match global type '{type}'")
        if returned is not None and value is not None:
            raise self.error("cannot have both initializer value and region")
        if isinstance(value, StringAttr) and type is not ArrayType(len(to_bytes(value.value)), i8):
            raise self.error("requires an i8 array type of the length of the string")
        if self.linkage == "common" and value is not None and not _is_zero(value):
            raise self.error("expected zero value for 'common' linkage")
        if self.linkage == "appending" and not isinstance(type, ArrayType):
            raise self.error("expected array type for 'appending' linkage")
        if self.alignment is not None and self.alignment.bit_count() != 1:
            raise self.error("alignment attribute is not a power of 2")

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        verify_comdat(self, self.comdat, symbols)


class Alias(_Initialized, name="llvm.mlir.alias"):
    """Another name for the address that its region returns."""

    alias_type: Type = attr(TypeAttr)

    @property
    def addr_space(self) -> int:
        (type,) = self.initializer.entry.terminator.operand_types
        assert isinstance(type, PointerType)
        return type.address_space

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        given, name = cls._parse_keywords(parser), parser.symbol_name()
        attributes, type = parser.attr_dict(), parser.colon_type()
        return cls(name, type, attributes=attributes, regions=(parser.region(),), **given)

    def print(self, printer: Printer) -> str:
        return (
            f"{self._keywords_text()} {symbol(self.sym_name)}"
            f"{printer.attr_dict(self.attributes, _SHOWN)} : {printer.type(self.alias_type)} "
            f"{printer.region(self.initializer)}"
        )

    def verify(self) -> None:
        if not isinstance(self._verify_initializer(self.alias_type), PointerType):
            raise self.error("initializer region must always return a pointer")
        if self.linkage not in {*_DEFINING_LINKAGES, "available_externally"}:
            raise self.error(f"'{self.linkage}' linkage not supported in aliases")


LinkageKeyword = Directive(
    lambda parser: parse_keyword(parser, enums.Linkage, "external"), lambda printer, case: case
)


class IFunc(Linked, name="llvm.mlir.ifunc"):
    """A function whose address a resolver picks at load time."""

    traits = [IsolatedFromAbove, Symbol]
    format = """
        custom<LinkageKeyword>($linkage) ($visibility^)? ($unnamed_addr^)? $sym_name
        `:` $i_func_type `,` $resolver_type $resolver attr-dict
    """

    sym_name: str = attr(SymbolNameAttr)
    i_func_type: Type = attr(TypeAttr)
    resolver: str = attr(FlatSymbolRefAttr)
    resolver_type: Type = attr(TypeAttr)
    linkage: str = attr(enums.Linkage, default="external")
    addr_space: int = attr(_AddressSpace, default=0, name="address_space")
    unnamed_addr: str | None = attr(enums.UnnamedAddress, default="", kw_only=True)

    def verify_types(self) -> None:
        if self.linkage not in _DEFINING_LINKAGES:
            raise self.error(f"'{self.linkage}' linkage not supported in ifuncs")

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        resolver = symbols.lookup(self, self.resolver)
        if isinstance(resolver, Alias):
            return
        if not isinstance(resolver, Func) or resolver.is_external:
            raise self.error("must have a function definition as its resolver")
        if not isinstance(resolver.function_type.output, PointerType):
            raise self.error("resolver must return a pointer")


class _Address(OpValue):
    traits = [Pure, ConstantLike]

    res = result(Pointer)

    def _construct(self, args: tuple[Any, ...], given: dict[str, Any]) -> None:
        super()._construct(args, given if "result_types" in given else {"type": ptr, **given})

    def _lookup(self, name: str, symbols: Symbols) -> Operation | None:
        modules = (
            op for op in self.ancestors() if op.has(SymbolTable) and op.has(IsolatedFromAbove)
        )
        return symbols.lookup(next(modules, self), name)


class AddressOf(_Address, name="llvm.mlir.addressof"):
    """The address of a global or function. It is a `!llvm.ptr` unless `type` is given."""

    format = "$global_name attr-dict `:` type($res)"

    global_name: str = attr(FlatSymbolRefAttr)

    def constant_value(self) -> Attribute:
        return SymbolRefAttr(self.global_name)

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        target = self._lookup(self.global_name, symbols)
        if not isinstance(target, Global | Alias | Func | IFunc):
            raise self.error("must reference an LLVM global, alias, function or ifunc")
        if isinstance(target, Global | Alias) and self.type is not PointerType(target.addr_space):
            raise self.error("pointer address space must match that of the referenced global")


class LocalEquivalent(_Address, name="llvm.dso_local_equivalent"):
    """The address of a function that does the same as the named one, and is resolved locally."""

    format = "$function_name attr-dict `:` type($res)"

    function_name: str = attr(FlatSymbolRefAttr)

    def constant_value(self) -> Attribute | None:
        found: Attribute = LocalEquivalentAttr(SymbolRefAttr(self.function_name))
        return found

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        target = self._lookup(self.function_name, symbols)
        if not isinstance(target, Func | Alias):
            raise self.error("must reference a global defined by 'llvm.func' or 'llvm.mlir.alias'")
        if isinstance(target, Alias) and not isinstance(target.alias_type, FuncType | PointerType):
            raise self.error("must reference an alias to a function")
        if target.linkage == "extern_weak":
            raise self.error("target function with 'extern_weak' linkage not allowed")


class BlockTag(Op, name="llvm.blocktag"):
    """Names its block for `llvm.blockaddress`."""

    format = "$tag attr-dict"

    tag: Any = attr(BlockTagAttr)


class BlockAddress(_Address, name="llvm.blockaddress"):
    """The address of a tagged block."""

    format = "$block_addr attr-dict `:` type($res)"

    block_addr: Any = attr(BlockAddressAttr)

    def constant_value(self) -> Attribute:
        return self.attributes["block_addr"]

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        function = self._lookup(self.block_addr.function.root, symbols)
        if not isinstance(function, Func):
            raise self.error("must reference a function defined by 'llvm.func'")
        if all(each.tag is not self.block_addr.tag for each in function.walk(BlockTag)):
            raise self.error("expects an existing block label target in the referenced function")


class Structors(Op):
    """Functions to run, each with a priority and the global that it belongs to."""

    priorities: Sequence[int] = attr(I32ArrayAttr)
    data: Sequence[Attribute] = attr(array_of(AnyAttr))

    @property
    def functions(self) -> Sequence[str]:
        names: Sequence[str] = getattr(self, self.name[-5:])
        return names

    def verify_types(self) -> None:
        if not len(self.functions) == len(self.priorities) == len(self.data):
            raise self.error("functions, priorities, and data must have as many elements")
        if not all(isinstance(each, SymbolRefAttr | ZeroAttr) for each in self.data):
            raise self.error("data element must be symbol or #llvm.zero")

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        for name in self.functions:
            function = symbols.lookup(self, name)
            if not isinstance(function, Func) or function.is_external:
                raise self.error(f"'{name}' does not reference a defined LLVM function")


_STRUCTORS = "`,` `priorities` `=` $priorities `,` `data` `=` $data attr-dict"


class GlobalCtors(Structors, name="llvm.mlir.global_ctors"):
    """Functions that run when the module is loaded."""

    format = f"`ctors` `=` $ctors {_STRUCTORS}"

    ctors: Sequence[str] = attr(array_of(FlatSymbolRefAttr))


class GlobalDtors(Structors, name="llvm.mlir.global_dtors"):
    """Functions that run when the module is unloaded."""

    format = f"`dtors` `=` $dtors {_STRUCTORS}"

    dtors: Sequence[str] = attr(array_of(FlatSymbolRefAttr))


class ComdatSelector(Op, name="llvm.comdat_selector"):
    """A group of symbols that the linker keeps or drops together."""

    traits = [Symbol]
    format = "$sym_name $comdat attr-dict"

    sym_name: str = attr(SymbolNameAttr)
    comdat: str = attr(enums.Selection)


class Comdat(Op, name="llvm.comdat"):
    """Holds comdat selectors."""

    traits = [NoTerminator, NoRegionArguments, SingleBlock, SymbolTable, Symbol]
    format = "$sym_name $body attr-dict"

    sym_name: str = attr(SymbolNameAttr)
    body = region(blocks=1)

    def verify(self) -> None:
        for op in self.body.entry:
            if not isinstance(op, ComdatSelector):
                raise op.error("is not a comdat selector, so cannot appear in a comdat region")


class LinkerOptions(Op, name="llvm.linker_options"):
    """Options for the linker."""

    format = "$options attr-dict"

    options: Sequence[str] = attr(StrArrayAttr)

    verify = _verify_at_module_level


class ModuleFlags(Op, name="llvm.module_flags"):
    """The module's flags."""

    format = "$flags attr-dict"

    flags: Sequence[ModuleFlagAttr] = attr(array_of(ModuleFlagAttr))

    verify = _verify_at_module_level

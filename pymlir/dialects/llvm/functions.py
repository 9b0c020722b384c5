"""Functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from pymlir.dialects.llvm import enums
from pymlir.dialects.llvm.attributes import (
    ConstantRangeAttr,
    MemoryEffectsAttr,
    TargetFeaturesAttr,
    VecTypeHintAttr,
    VScaleRangeAttr,
)
from pymlir.dialects.llvm.base import Dictionaries
from pymlir.dialects.llvm.types import FuncType, PointerType, is_compatible, void
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    DictionaryAttr,
    IntegerAttr,
    IntegerType,
    Operation,
    Region,
    SymbolRefAttr,
    Symbols,
    Type,
    UnitAttr,
    i32,
)
from pymlir.ir.strings import symbol
from pymlir.ods import (
    AffineScope,
    AutomaticAllocationScope,
    BoolAttr,
    DenseI32ArrayAttr,
    FlatSymbolRefAttr,
    FunctionOp,
    I32Attr,
    I64Attr,
    Op,
    StrAttr,
    attr,
    flag,
    region,
    type_attr,
)
from pymlir.ods.attr_kinds import Kind
from pymlir.ods.functions import parse_signature, print_signature
from pymlir.ods.interfaces import InliningLimit
from pymlir.syntax import Parser, Printer

# For each attribute of an argument or result: its class, and that of the type that it suits.
_PARAMETER_ATTRIBUTES: dict[str, tuple[type, type]] = {
    f"llvm.{name}": kinds
    for names, kinds in {
        "noalias readonly readnone writeonly nest nocapture nofree nonnull": (
            UnitAttr,
            PointerType,
        ),
        "sret byval byref elementtype inalloca preallocated": (Type, PointerType),
        "signext zeroext": (UnitAttr, IntegerType),
        "align dereferenceable dereferenceable_or_null": (IntegerAttr, PointerType),
        "noundef inreg returned": (UnitAttr, Type),
        "alignstack": (IntegerAttr, Type),
        "range": (ConstantRangeAttr, Type),
    }.items()
    for name in names.split()
}
_NOT_ON_RESULTS = frozenset(
    f"llvm.{name}"
    for name in "allocalign allocptr byval byref inalloca nest nocapture nofree preallocated "
    "readnone readonly returned alignstack sret writeonly".split()
)

_BY_COPY = frozenset(("llvm.byval", "llvm.inalloca"))
_APART = {
    f'"{name}"' for name in "noduplicate noinline presplitcoroutine returns_twice strictfp".split()
}


class Linked(Op):
    """A symbol that the linker sees."""

    visibility: str = attr(enums.Visibility, default="", name="visibility_", kw_only=True)
    unnamed_addr: str | None = attr(enums.UnnamedAddress, default=None, kw_only=True)
    dso_local: bool = flag(default=False, kw_only=True)


def parse_keyword(parser: Parser, kind: Any, default: str = "") -> str:
    """A case of an enum attribute, or else `default`."""
    return parser.optional_keyword(kind.enum.cases) or default


def words(*parts: str | None) -> str:
    """The parts that are not empty, each after a space."""
    return "".join([f" {part}" for part in parts if part])


def parse_comdat(parser: Parser) -> SymbolRefAttr | None:
    if not parser.accept("comdat"):
        return None
    parser.expect("(")
    selector = parser.attribute_of(SymbolRefAttr)
    parser.expect(")")
    return selector


def verify_comdat(op: Op, selector: SymbolRefAttr | None, symbols: Symbols) -> None:
    if selector is not None:
        found = symbols.lookup(op, selector)
        if found is None or found.name != "llvm.comdat_selector":
            raise op.error("expected comdat symbol")


def _settings(kind: Kind | None, names: str) -> dict[str, Any]:
    """Optional attributes of a kind; with no kind, flags."""
    return {
        name: flag(default=False, kw_only=True)
        if kind is None
        else attr(kind, default=None, kw_only=True)
        for name in names.split()
    }


# Rarely built from Python, so they are a table and not annotated fields.
_metaclass: Any = type(Linked)
_Tuned: Any = _metaclass(
    "_Tuned",
    (Linked,),
    {
        **_settings(
            None,
            "arm_streaming arm_locally_streaming arm_streaming_compatible arm_new_za arm_in_za "
            "arm_out_za arm_inout_za arm_preserves_za inline_hint optimize_none",
        ),
        **_settings(
            StrAttr,
            "garbageCollector section target_cpu tune_cpu reciprocal_estimates "
            "prefer_vector_width denormal_fp_math denormal_fp_math_f32 fp_contract "
            "instrument_function_entry instrument_function_exit",
        ),
        **_settings(BoolAttr, "no_infs_fp_math no_nans_fp_math no_signed_zeros_fp_math"),
        **_settings(I64Attr, "function_entry_count alignment"),
        **_settings(DenseI32ArrayAttr, "work_group_size_hint reqd_work_group_size"),
        **_settings(I32Attr, "intel_reqd_sub_group_size"),
        **_settings(enums.FramePointer, "frame_pointer"),
        **_settings(enums.UnwindTable, "uwtable_kind"),
        **_settings(TargetFeaturesAttr, "target_features"),
        **_settings(VecTypeHintAttr, "vec_type_hint"),
    },
)
if TYPE_CHECKING:
    Tuned = Linked
else:
    Tuned = _Tuned

_SHOWN = (
    "sym_name function_type arg_attrs res_attrs linkage CConv visibility_ comdat unnamed_addr "
    "vscale_range"
).split()


class Func(Tuned, FunctionOp, InliningLimit, name="llvm.func"):
    """A function with at most one result. Without a body it is a declaration."""

    traits = [AffineScope, AutomaticAllocationScope]

    sym_name: str = attr(StrAttr)
    function_type: FuncType = attr(type_attr(FuncType))
    linkage: str = attr(enums.Linkage, default="external")
    cconv: str = attr(enums.CallingConvention, default="ccc", name="CConv")
    sym_visibility: str | None = attr(StrAttr, default=None)
    arg_attrs: Sequence[DictionaryAttr] | None = attr(Dictionaries, default=None)
    res_attrs: Sequence[DictionaryAttr] | None = attr(Dictionaries, default=None)
    comdat: SymbolRefAttr | None = attr(SymbolRefAttr, default=None)
    personality: str | None = attr(FlatSymbolRefAttr, default=None)
    passthrough: ArrayAttr | None = attr(ArrayAttr, default=None)
    memory_effects: Attribute | None = attr(MemoryEffectsAttr, default=None)
    vscale_range: Any = attr(VScaleRangeAttr, default=None)
    convergent: bool = flag(default=False)
    no_inline: bool = flag(default=False)
    always_inline: bool = flag(default=False)
    no_unwind: bool = flag(default=False)
    will_return: bool = flag(default=False)
    body = region()

    def set_signature(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> None:
        (output,) = outputs or [void]
        self.function_type = FuncType(output, inputs, self.function_type.is_variadic)

    def can_inline_at(self, call: Operation) -> bool:
        """Not where inlining would need copies, new alias scopes or a stack of its own."""
        passed = {str(each) for each in (self.passthrough or ArrayAttr(())).elements}
        copied = any(_BY_COPY & each.keys() for each in self.argument_attributes)
        is_special = copied or self.function_type.is_variadic or self.personality or passed & _APART
        if (
            is_special
            or call.name != "llvm.call"
            or "no_inline" in {*self.attributes, *call.attributes}
        ):
            return False
        is_once = (
            call.block is not None and call.block.is_entry and isinstance(call.parent_op, Func)
        )
        return not any(
            op.name == "llvm.blocktag"
            or (op.name == "llvm.alloca" and not is_once)
            or "alias_scopes" in op.attributes
            for op in self.body.walk()
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        linkage = parse_keyword(parser, enums.Linkage, "external")
        visibility = parse_keyword(parser, enums.Visibility)
        unnamed_addr = parse_keyword(parser, enums.UnnamedAddress)
        cconv = parse_keyword(parser, enums.CallingConvention, "ccc")
        name, start = parser.symbol_name(), parser.position
        signature = parse_signature(parser, allow_variadic=True)
        if len(signature.outputs) > 1:
            raise parser.error("expected zero or one function result", start)
        if not all(map(is_compatible, signature.inputs + signature.outputs)):
            raise parser.error("expected LLVM types for the function's arguments and result", start)
        vscale_range = None
        if parser.accept("vscale_range"):
            bounds = parser.delimited("(", lambda: IntegerAttr(parser.integer(), i32))
            if len(bounds) != 2:
                raise parser.error("expected two bounds for vscale_range")
            vscale_range = VScaleRangeAttr(*bounds)
        comdat, attributes = parse_comdat(parser), parser.attr_dict_with_keyword()
        type = FuncType([*signature.outputs, void][0], signature.inputs, signature.is_variadic)
        given = {"linkage": linkage, "cconv": cconv, "visibility": visibility}
        function = cls(
            name,
            type,
            comdat=comdat,
            vscale_range=vscale_range,
            unnamed_addr=unnamed_addr,
            attributes=attributes | signature.attributes,
            regions=(parser.optional_region(signature.arguments) or Region(),),
            **given,  # type: ignore[arg-type]
        )
        return function

    def print(self, printer: Printer) -> str:
        text = words(
            self.linkage if self.linkage != "external" else "",
            self.visibility,
            self.unnamed_addr,
            self.cconv if self.cconv != "ccc" else "",
            symbol(self.sym_name),
        )
        text += print_signature(printer, self, self.function_type.is_variadic)
        if bounds := self.vscale_range:
            text += f" vscale_range({bounds.minRange.value}, {bounds.maxRange.value})"
        if self.comdat:
            text += f" comdat({printer.attribute(self.comdat)})"
        text += printer.attr_dict_with_keyword(self.attributes, _SHOWN)
        return text if self.is_external else f"{text} {printer.region(self.body, arguments=False)}"

    def verify(self) -> None:
        if self.linkage == "common":
            raise self.error("functions cannot have 'common' linkage")
        if self.is_external and self.linkage not in ("external", "extern_weak"):
            raise self.error("external functions must have 'external' or 'extern_weak' linkage")
        if self.no_inline and self.always_inline:
            raise self.error("no_inline and always_inline attributes are incompatible")
        if "optimize_none" in self.attributes and not self.no_inline:
            raise self.error("with optimize_none must also be no_inline")
        for type, attributes in zip(self.input_types, self.argument_attributes, strict=True):
            self._verify_parameter(type, attributes)
        for type, attributes in zip(self.output_types, self.result_attributes, strict=True):
            if refused := _NOT_ON_RESULTS & attributes.keys():
                raise self.error(f"'{min(refused)}' is not a valid result attribute")
            self._verify_parameter(type, attributes)
        if self.personality is not None:
            self._verify_exceptions()

    def _verify_parameter(self, type: Type, attributes: Mapping[str, Attribute]) -> None:
        for name in attributes.keys() & _PARAMETER_ATTRIBUTES.keys():
            value, (kind, suits) = attributes[name], _PARAMETER_ATTRIBUTES[name]
            if not isinstance(value, kind):
                raise self.error(f"'{name}' should be a {kind.__name__}")
            if not isinstance(type, suits):
                raise self.error(f"'{name}' cannot be attached to '{type}'")

    def _verify_exceptions(self) -> None:
        types = {
            (op.result_types or op.operand_types)[0]
            for op in self.body.walk()
            if op.name in ("llvm.landingpad", "llvm.resume")
        }
        if len(types) > 1:
            raise self.error("'llvm.landingpad' and 'llvm.resume' should have one type throughout")

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        verify_comdat(self, self.comdat, symbols)

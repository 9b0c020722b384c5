"""The attributes of constants, functions and modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects.llvm.enums import numbered
from pymlir.dialects.llvm.records import record
from pymlir.ir import ArrayAttr, Attribute, IntegerAttr, IntegerType, MLIRError, StringAttr
from pymlir.ir.integers import signed
from pymlir.ir.strings import quote
from pymlir.ods import AttrDef, Enum, param
from pymlir.syntax import AttributeParser, AttributePrinter


class UndefAttr(AttrDef, name="llvm.undef"):
    """An arbitrary value."""


class PoisonAttr(AttrDef, name="llvm.poison"):
    """The poison value."""


class ZeroAttr(AttrDef, name="llvm.zero"):
    """A value with no bit set."""


class ConstantRangeAttr(AttrDef, name="llvm.constant_range"):
    """The integers of a width from `lower` up to, but without, `upper`. It may wrap around."""

    width: int
    lower: int
    upper: int

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        width, bounds = parser.type_of(IntegerType).width, []
        for _ in range(2):
            parser.expect(",")
            bounds.append(signed(parser.require(parser.optional_integer(), "an integer"), width))
        parser.expect(">")
        return cls(width, *bounds)

    def print(self, printer: AttributePrinter) -> str:
        return f"<i{self.width}, {self.lower}, {self.upper}>"


class TargetFeaturesAttr(AttrDef, name="llvm.target_features"):
    """Features to switch on (`+name`) or off (`-name`)."""

    features: Sequence[str] = ()

    def verify(self) -> None:
        for feature in self.features:
            if feature[:1] not in ("+", "-") or "," in feature:
                raise MLIRError("target features must start with '+' or '-', and hold no ','")

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        features = parser.delimited("[", parser.string)
        parser.expect(">")
        return cls(features)

    def print(self, printer: AttributePrinter) -> str:
        return f"<[{', '.join(map(quote, self.features))}]>"


_BEHAVIOR = Enum(numbered("error=1 warning require override append append_unique max min"))


class ModuleFlagAttr(
    AttrDef, name="llvm.mlir.module_flag", format="`<` $behavior `,` $key `,` $value `>`"
):
    """A module flag, and how linking merges two of the same key."""

    behavior: str = param(_BEHAVIOR)
    key: str = param()
    value: Attribute = param()

    def verify(self) -> None:
        value = self.value
        if self.key == "CG Profile":
            entries = value.elements if isinstance(value, ArrayAttr) else [None]
            fits = all(isinstance(each, _CallGraphEntry) for each in entries)
        elif self.key == "ProfileSummary":
            fits = isinstance(value, _ProfileSummary)
        else:
            fits = isinstance(value, IntegerAttr | StringAttr)
        if not fits:
            raise MLIRError(f"'{value}' is not a value for the module flag '{self.key}'")


MemoryEffectsAttr = record(
    "llvm.memory_effects",
    "How a function may touch each kind of memory.",
    "other:use argMem:use inaccessibleMem:use errnoMem:use targetMem0:use targetMem1:use",
    {"use": Enum("none read write readwrite")},
)
BlockTagAttr = record("llvm.blocktag", "Names a block within its function.", "id:int")
BlockAddressAttr = record("llvm.blockaddress", "A tagged block.", "function:symbol tag:blocktag")
DereferenceableAttr = record(
    "llvm.dereferenceable", "How much may be read through a pointer.", "bytes:int mayBeNull:bool="
)
VScaleRangeAttr = record(
    "llvm.vscale_range", "The bounds of vscale.", "minRange:integer maxRange:integer"
)
VecTypeHintAttr = record(
    "llvm.vec_type_hint", "OpenCL's vec_type_hint.", "hint:type is_signed:bool="
)
LocalEquivalentAttr = record(
    "llvm.dso_local_equivalent", "A function's local twin.", "sym:symbol", format="$sym"
)
_POSITIONAL = "`<` params `>`"
record("llvm.address_space", "An address space.", "addressSpace:int", format=_POSITIONAL)
record("llvm.dependent_libraries", "Libraries to link with.", "libs:str*", format=_POSITIONAL)
record(
    "llvm.mlir.workgroup_attribution",
    "The size of the work-group buffer behind a kernel's argument.",
    "num_elements:integer element_type:type",
    format=_POSITIONAL,
)
record("llvm.target", "What to compile for.", "triple:str chip:str features:target_features?")
_CallGraphEntry = record(
    "llvm.cgprofile_entry", "A profiled call edge.", "from:symbol? to:symbol? count:int"
)
record(
    "llvm.profile_summary_detailed",
    "One percentile of a profile.",
    "cut_off:int min_count:int num_counts:int",
)
_ProfileSummary = record(
    "llvm.profile_summary",
    "The totals of a profile.",
    "format:format total_count:int max_count:int max_internal_count:int max_function_count:int "
    "num_counts:int num_functions:int is_partial_profile:int? partial_profile_ratio:float? "
    "detailed_summary:profile_summary_detailed*",
    {"format": Enum("SampleProfile InstrProf CSInstrProf")},
)

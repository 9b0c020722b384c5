"""The gpu dialect's types and attributes, and what its memory spaces mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pymlir.ir import (
    AffineMap,
    ArrayAttr,
    Attribute,
    DictionaryAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    MLIRError,
    Source,
    StringAttr,
    Type,
    UnrankedMemRefType,
    f16,
    f32,
    f64,
)
from pymlir.ir.shaped import MemRefElement, shape_text
from pymlir.ir.strings import quote, to_bytes
from pymlir.ods import AttrDef, Dialect, Directive, Enum, EnumKind, ParameterSyntax, TypeDef, param
from pymlir.syntax import AttributeParser, AttributePrinter
from pymlir.syntax.cursor import token as token_pattern

_MAP = token_pattern(r"\([^()]*\)[^()>]*>\s*\([^=>]*\)")

dialect = Dialect(
    "gpu", "Kernels, their launches, and device memory, for any GPU.", is_lane_wise=True
)


class AsyncToken(TypeDef, name="gpu.async.token"):
    """Stands for the completion of an asynchronous op."""


class DenseTensorHandle(TypeDef, name="gpu.sparse.dntensor_handle"):
    """A dense tensor of the sparse library."""


class SparseMatrixHandle(TypeDef, name="gpu.sparse.spmat_handle"):
    """A sparse matrix of the sparse library."""


class SpGEMMHandle(TypeDef, name="gpu.sparse.spgemmop_handle"):
    """The state of a product of two sparse matrices."""


token = AsyncToken()
MMA_INPUTS = (IntegerType(8, "s"), IntegerType(8, "u"), f16, f32, f64)


class MMAMatrix(TypeDef, MemRefElement, name="gpu.mma_matrix"):
    """A matrix that the lanes of a subgroup hold between them, as operand AOp, BOp or COp."""

    shape: Sequence[int]
    element: Type
    operand: str

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        shape, element = tuple(parser.dimensions()), parser.type()
        parser.expect(",")
        operand = parser.string()
        parser.expect(">")
        if None in shape:
            raise parser.error("expected static shape")
        return cls(tuple([size or 0 for size in shape]), element, operand)

    def print(self, printer: AttributePrinter) -> str:
        return f"<{shape_text(self.shape)}{printer.type(self.element)}, {quote(self.operand)}>"

    def verify(self) -> None:
        if self.operand not in ("AOp", "BOp", "COp"):
            raise MLIRError("operand expected to be one of AOp, BOp or COp")
        if len(self.shape) != 2:
            raise MLIRError("MMAMatrixType must have exactly two dimensions")
        is_word = isinstance(self.element, IntegerType) and self.element.width == 32
        if self.element not in MMA_INPUTS and not is_word:
            raise MLIRError("MMAMatrixType elements must be SI8, UI8, I32, F16, F32, or F64")


def bare_enum(name: str, cases: str, summary: str) -> EnumKind:
    return EnumKind(f"gpu.{name}", Enum(cases), summary, format="$value")


_SPACES = Enum({"global": 1, "workgroup": 2, "private": 3})
AddressSpace = EnumKind("gpu.address_space", _SPACES, "Where a memref lives.")
Dimension = bare_enum("dim", "x y z", "An axis of the grid or of a work-group.")

_MAPPING_IDS = Enum("x y z " + " ".join([f"linear_dim_{number}" for number in range(10)]))
MAPPINGS = {
    level: EnumKind(f"gpu.{level}", _MAPPING_IDS, f"Maps a loop's dimension to {what}.")
    for level, what in {
        "block": "work-groups",
        "warpgroup": "groups of four subgroups",
        "warp": "subgroups",
        "thread": "work-items",
        "lane": "the lanes of a subgroup",
    }.items()
}
MemorySpaceMapping = EnumKind("gpu.memory_space", _SPACES, "Maps a buffer to a memory space.")


class MappingMask(AttrDef, name="gpu.mask", format="`<` $mask `>`"):
    """The processors that a mapping may use, one bit each."""

    mask: int


class _BareMap(ParameterSyntax):
    """An affine map without `affine_map<...>` around it."""

    def parse(self, parser: AttributeParser) -> AffineMap:
        start, text = parser.position, parser.require(parser.scan(_MAP), "an affine map")
        try:
            reader = AttributeParser(Source(f"affine_map<{text}>"), parser.context)
            return reader.attribute_of(AffineMap)
        except MLIRError as error:
            raise parser.error(error.diagnostic.message, start) from None

    def print(self, printer: AttributePrinter, value: AffineMap) -> str:
        return str(value).removeprefix("affine_map<").removesuffix(">")


class LoopDimMap(AttrDef, name="gpu.loop_dim_map", format="`<` struct(params) `>`"):
    """Maps a dimension of a parallel loop to a processor, with maps for its id and its bound."""

    processor: str = param(Enum("block_x block_y block_z thread_x thread_y thread_z sequential"))
    map: AffineMap = param(_BareMap())
    bound: AffineMap = param(_BareMap())


class KernelMetadata(
    AttrDef,
    name="gpu.kernel_metadata",
    format="`<` $name `,` $function_type (`,` struct($arg_attrs, $metadata)^)? `>`",
):
    """What is known of one kernel in a compiled object."""

    name: StringAttr
    function_type: Type
    arg_attrs: ArrayAttr | None = None
    metadata: DictionaryAttr | None = None

    def verify(self) -> None:
        if not self.name.value:
            raise MLIRError("the kernel name can't be empty")
        arguments = self.arg_attrs.elements if self.arg_attrs else ()
        if not all(isinstance(each, DictionaryAttr) for each in arguments):
            raise MLIRError("all attributes in the array must be a dictionary attribute")


class KernelTable(
    AttrDef, name="gpu.kernel_table", format="`<` (`[` qualified($kernels)^ `]`)? `>`"
):
    """The kernels of a compiled object, sorted by name."""

    kernels: tuple[KernelMetadata, ...] = ()

    @classmethod
    def normalize(cls, *arguments: Any) -> tuple[Any, ...]:
        return (tuple(sorted(arguments[0], key=lambda kernel: kernel.name.value)),)

    def verify(self) -> None:
        if len({kernel.name for kernel in self.kernels}) != len(self.kernels):
            raise MLIRError("expected all kernels to be uniquely named")


def _parse_payload(parser: AttributeParser) -> tuple[str, str]:
    kind = parser.optional_keyword(("offload", "assembly", "bin", "fatbin"))
    if kind is not None:
        parser.expect("=")
    return kind or "fatbin", parser.string()


Payload = Directive(
    _parse_payload, lambda _, kind, data: ("" if kind == "fatbin" else f"{kind} = ") + quote(data)
)


class Object(AttrDef, name="gpu.object"):
    """A module compiled for one target. Its `kind` is offload, assembly, bin or fatbin."""

    format = """
        `<` $target `,` (`properties` `=` $properties^ `,`)? (`kernels` `=` $kernels^ `,`)?
        custom<Payload>($kind, $content) `>`
    """

    target: Attribute
    kind: str
    content: str
    properties: DictionaryAttr | None = None
    kernels: KernelTable | None = None

    @property
    def data(self) -> bytes:
        return to_bytes(self.content)

    def verify(self) -> None:
        if not is_target(self.target):
            raise MLIRError(
                "the target attribute must implement or promise the GPU target interface"
            )


class SelectObject(AttrDef, name="gpu.select_object", format="(`<` $target^ `>`)?"):
    """Which object of a binary to load: by position or by target, and else the first."""

    target: Attribute | None = None

    def verify(self) -> None:
        if isinstance(self.target, IntegerAttr):
            if self.target.value < 0:
                raise MLIRError("the object index must be positive")
        elif self.target is not None and not is_target(self.target):
            raise MLIRError("the target attribute must be a GPU Target attribute")


def is_target(attribute: Attribute) -> bool:
    """Whether this is a dialect's `target` attribute, or that of a dialect that is not loaded."""
    if isinstance(attribute, AttrDef):
        return attribute.full_name.endswith((".target", ".target_env"))
    return hasattr(attribute, "dialect")


SPACE_NUMBERS = {"global": 1, "workgroup": 3, "private": 5}
"""The integer memory spaces of AMDGPU, which passes accept in place of the attribute."""
_SPACE_NAMES = {number: name for name, number in SPACE_NUMBERS.items()}


def space_of(type: Type) -> str:
    """`global`, `workgroup` or `private`, for a memref. One with no memory space is global."""
    assert isinstance(type, MemRefType | UnrankedMemRefType)
    space = type.memory_space
    if isinstance(space, IntegerAttr):
        return _SPACE_NAMES.get(space.value, "global")
    return str(AddressSpace.view(space)) if space and AddressSpace.accepts(space) else "global"


WAVE_SIZE = "gpu.wave_size"
"""The attribute of a launch or kernel that gives the program's subgroup size."""

"""The dialect object, its address spaces, and the constraints that its ops share."""

from __future__ import annotations

from collections.abc import Collection

from pymlir.dialects import gpu
from pymlir.ir import FloatType, IntegerAttr, MemRefType, Type, VectorType
from pymlir.ods import (
    AnyFloat,
    AnyInteger,
    AttrKind,
    Dialect,
    Enum,
    EnumKind,
    I32Attr,
    TypeConstraint,
    any_of,
    vector_of,
)

dialect = Dialect("amdgpu", "The instructions of AMD's GPUs, on memrefs and vectors.")

AddressSpace = EnumKind(
    "amdgpu.address_space",
    Enum({"fat_raw_buffer": 7, "buffer_rsrc": 8, "fat_structured_buffer": 9}),
    "Memory behind a buffer descriptor. The numbers are LLVM's.",
)
FAT_RAW_BUFFER = AddressSpace.attribute("fat_raw_buffer")

FP8 = FloatType("f8E4M3FN"), FloatType("f8E5M2")
FP8_FNUZ = FloatType("f8E4M3FNUZ"), FloatType("f8E5M2FNUZ")
FP6 = FloatType("f6E2M3FN"), FloatType("f6E3M2FN")
FP4, SCALE = FloatType("f4E2M1FN"), FloatType("f8E8M0FNU")


Numbers = any_of(AnyInteger, AnyFloat, vector_of(AnyInteger, AnyFloat, ranks=[1])).where(
    "of fixed length", lambda type: not getattr(type, "is_scalable", False)
)


def vectors(lengths: Collection[int], *elements: Type) -> TypeConstraint:
    """Vectors of one dimension."""
    return TypeConstraint(
        f"vector of {'/'.join(map(str, lengths))} {' or '.join(map(str, elements))}",
        lambda type: (
            isinstance(type, VectorType)
            and type.rank == 1
            and not type.is_scalable
            and type.shape[0] in lengths
            and type.element in elements
        ),
    )


def one_of(*choices: int) -> AttrKind:
    return I32Attr.where(f"that is one of {', '.join(map(str, choices))}", choices.__contains__)


def length(type: Type) -> int:
    """The elements of a vector; 1 for a scalar."""
    return type.num_elements if isinstance(type, VectorType) else 1


def is_global(type: Type) -> bool:
    assert isinstance(type, MemRefType)
    space = type.memory_space
    if isinstance(space, IntegerAttr):
        return space.value in (0, 1)
    return space in (None, gpu.AddressSpace.attribute("global"))


def is_lds(type: Type) -> bool:
    return gpu.space_of(type) == "workgroup"

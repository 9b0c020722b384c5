"""The dialect object, its target attribute, and the helper that declares its ops."""

from __future__ import annotations

from typing import Any

from pymlir.dialects import llvm
from pymlir.dialects.llvm.intrinsics import KINDS, family
from pymlir.dialects.llvm.types import scalar_or_vector
from pymlir.ir import (
    ArrayAttr,
    DictionaryAttr,
    IntegerType,
    MLIRError,
    StringAttr,
    VectorType,
    bf16,
    f16,
    f32,
    i16,
    i32,
)
from pymlir.ods import AttrDef, Dialect, as_kind

dialect = Dialect("rocdl", "LLVM's intrinsics for AMD GPUs.", allows_unknown_ops=True)


class TargetAttr(AttrDef, name="rocdl.target", format="(`<` struct(params)^ `>`)?"):
    """The chip and settings for which a `gpu.module` is compiled."""

    O: int = 2  # noqa: E741
    triple: str = "amdgcn-amd-amdhsa"
    chip: str = "gfx900"
    features: str = ""
    abi: str = "600"
    flags: DictionaryAttr | None = None
    link: ArrayAttr | None = None

    def verify(self) -> None:
        if not 0 <= self.O <= 3:
            raise MLIRError("the optimization level must be a number between 0 and 3")
        if not (self.triple and self.chip):
            raise MLIRError("the target triple and chip cannot be empty")
        if self.abi not in ("400", "500", "600"):
            raise MLIRError("invalid ABI version, it must be '400', '500' or '600'")
        if self.link and not all(isinstance(each, StringAttr) for each in self.link.elements):
            raise MLIRError("all the elements in the `link` array must be strings")


_ELEMENTS = i16, i32, bf16, f16, f32
_KINDS = {
    **KINDS,
    **{str(each): each for each in _ELEMENTS},
    **{f"{each}s": scalar_or_vector(each) for each in (bf16, f16, f32)},
    **{
        f"{n}x{each}": VectorType((n,), each) for n in (2, 3, 4, 6, 8, 16, 32) for each in _ELEMENTS
    },
    "integers": scalar_or_vector(IntegerType),
    "pointer": llvm.PointerType,
    "flat": llvm.ptr,
    "global": llvm.PointerType(1),
    "lds": llvm.PointerType(3),
    "buffer": llvm.PointerType(8),
    "pair": llvm.StructType((i32, i32)),
    "#range": as_kind(llvm.ConstantRangeAttr),
}


def row(names: str, signature: str, *rest: Any, **members: Any) -> None:
    """Declare a family of ops; see `pymlir.dialects.llvm.intrinsics.family`."""
    members["kinds"] = _KINDS
    family("rocdl.", names, "AMDGPU's `{}` intrinsic.", signature, *rest, **members)


def each_of(*choices: str) -> str:
    """Every name made of one word from each of `choices`, in order."""
    names = [""]
    for words in choices:
        names = [name + word for name in names for word in words.split()]
    return " ".join(names)

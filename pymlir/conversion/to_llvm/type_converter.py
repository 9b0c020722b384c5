"""Builtin types as LLVM's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy

from pymlir.dialects import llvm
from pymlir.dialects.llvm.types import is_float
from pymlir.ir import (
    Attribute,
    ComplexType,
    FloatType,
    FunctionType,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    MLIRError,
    Type,
    UnrankedMemRefType,
    Value,
    VectorType,
)
from pymlir.rewrite import Converted, TypeConverter

AddressSpaces = Mapping[Attribute, int] | Callable[[Attribute], int | None]


class LLVMTypeConverter(TypeConverter):
    """Upstream's mapping of types. A type that LLVM cannot hold, such as a tensor, stays.

    `address_spaces` numbers the memory spaces that are not integers, and may renumber those that
    are. With `bare_pointers`, a memref of static shape crosses a call as one pointer.
    """

    def __init__(
        self,
        index_width: int = 64,
        address_spaces: AddressSpaces | None = None,
        bare_pointers: bool = False,
    ) -> None:
        super().__init__()
        self.index_type = IntegerType(index_width)
        self.bare_pointers = bare_pointers
        self.default_space = 0
        self.forwards_fields = False
        """Whether to use what was put in a descriptor, where upstream extracts it again."""
        spaces = address_spaces or {}
        self._space_number = spaces.get if isinstance(spaces, Mapping) else spaces
        for rule in (self._scalar, self._vector, self._memref, self._unranked):
            self.rule(rule)

    def _scalar(
        self, type: IndexType | IntegerType | FloatType | ComplexType | FunctionType
    ) -> Type:
        if isinstance(type, ComplexType):
            return llvm.StructType([self(type.element)] * 2)
        if isinstance(type, FunctionType):
            return llvm.ptr
        if isinstance(type, IndexType):
            return self.index_type
        return type if is_float(type) or type is FloatType("tf32") else IntegerType(type.width)

    def _vector(self, type: VectorType) -> Type | None:
        if any(type.scalable[:-1]):
            return None
        new: Type = VectorType(type.shape[-1:] or (1,), self(type.element), type.scalable[-1:])
        for size in reversed(type.shape[:-1]):
            new = llvm.ArrayType(size, new)
        return new

    def _memref(self, type: MemRefType) -> Type | None:
        if type.strided is None or not llvm.is_compatible(self(type.element)):
            return None
        pointer, extents = self.pointer_to(type), llvm.ArrayType(type.rank, self.index_type)
        return llvm.StructType(
            [pointer, pointer, self.index_type] + [extents] * 2 * bool(type.rank)
        )

    def _unranked(self, type: UnrankedMemRefType) -> Type:
        return llvm.StructType((self.index_type, llvm.ptr))

    def address_space(self, type: MemRefType | UnrankedMemRefType) -> int:
        space = type.memory_space
        is_default = getattr(space, "is_global_memory", False)
        number = self.default_space if space is None or is_default else self._space_number(space)
        if number is not None:
            return number
        if not isinstance(space, IntegerAttr):
            raise MLIRError(f"the memory space {space} has no LLVM address space on this target")
        return space.value

    def pointer_to(self, type: MemRefType | UnrankedMemRefType) -> llvm.PointerType:
        """The type of a pointer to the memref's elements."""
        return llvm.PointerType(self.address_space(type))

    def index(self, value: int | Value) -> Value:
        """An integer as a constant of the index type. A value is given back."""
        if isinstance(value, Value):
            return value
        return llvm.Constant(IntegerAttr(value, IndexType()), self.index_type)

    def can_convert(self, *types: Type) -> bool:
        """Whether each of the types becomes one that LLVM has."""
        return all(llvm.is_compatible(self(type)) for type in types)

    def is_bare(self, type: Type) -> bool:
        """Whether a value of this type crosses a call as a bare pointer."""
        if not (self.bare_pointers and isinstance(type, MemRefType | UnrankedMemRefType)):
            return False
        layout = type.strided if isinstance(type, MemRefType) and type.is_static else None
        if layout is None or None in (layout.offset, *layout.strides):
            raise MLIRError(f"'{type}' needs a static shape and layout to be a bare pointer")
        return True

    def argument_types(self, type: Type) -> list[Type]:
        """The arguments that stand for one of this type: a memref's are its descriptor's fields."""
        new = self(type)
        if not (isinstance(type, MemRefType | UnrankedMemRefType) and new is not type):
            return [new]
        if self.is_bare(type):
            return [self.pointer_to(type)]
        assert isinstance(new, llvm.StructType)
        return [*new.body[:3], *[self.index_type] * 2 * getattr(type, "rank", 0)]

    def result_type(self, types: Sequence[Type]) -> Type:
        """The one result that stands for these: void, the type itself, or a struct of them."""
        new = [self.argument_types(each)[0] if self.is_bare(each) else self(each) for each in types]
        return llvm.StructType(new) if len(new) > 1 else new[0] if new else llvm.void

    def function_type(self, type: FunctionType, is_variadic: bool = False) -> llvm.FuncType:
        inputs = [new for each in type.inputs for new in self.argument_types(each)]
        return llvm.FuncType(self.result_type(type.results), inputs, is_variadic)

    def with_bare_pointers(self, bare_pointers: bool = True) -> LLVMTypeConverter:
        """The same mapping, with one calling convention or the other."""
        if bare_pointers == self.bare_pointers:
            return self
        twin = copy(self)
        twin.bare_pointers = bare_pointers
        return twin


def llvm_types(new: Converted) -> LLVMTypeConverter:
    """The type converter of a conversion to the llvm dialect."""
    if not isinstance(new.types, LLVMTypeConverter):
        raise TypeError("these patterns need `types=LLVMTypeConverter()`")
    return new.types

"""What the lowerings to the llvm dialect share: types, memref descriptors and small builders."""

from pymlir.conversion.to_llvm.descriptors import (
    MemRefDescriptor,
    UnrankedDescriptor,
    element_address,
    size_in_bytes,
)
from pymlir.conversion.to_llvm.elementwise import one_to_one, unrolled
from pymlir.conversion.to_llvm.functions import Declarations, lower_arguments, pass_arguments
from pymlir.conversion.to_llvm.type_converter import LLVMTypeConverter, llvm_types

__all__ = [
    "Declarations",
    "LLVMTypeConverter",
    "MemRefDescriptor",
    "UnrankedDescriptor",
    "element_address",
    "llvm_types",
    "lower_arguments",
    "one_to_one",
    "pass_arguments",
    "size_in_bytes",
    "unrolled",
]

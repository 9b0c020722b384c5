"""What the lowerings to the llvm dialect share: types, memref descriptors and small builders."""

from pymlir.conversion.llvm_common.descriptors import (
    MemRefDescriptor,
    UnrankedDescriptor,
    element_address,
    size_in_bytes,
)
from pymlir.conversion.llvm_common.elementwise import one_to_one, unrolled
from pymlir.conversion.llvm_common.functions import Declarations, lower_arguments, pass_arguments
from pymlir.conversion.llvm_common.type_converter import LLVMTypeConverter, llvm_types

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

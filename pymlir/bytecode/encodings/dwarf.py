"""DWARF's constants. Text has their names, and bytecode their numbers."""

from __future__ import annotations

from pymlir.bytecode.codecs import VARINT, Codec, NotEncodableError
from pymlir.ir import MLIRError


class Family:
    """Constants numbered in a row from 1. A number among the `words` starts a new row."""

    def __init__(self, prefix: str, words: str) -> None:
        self.prefix = f"DW_{prefix}_"
        self.numbers: dict[str, int] = {}
        number = 1
        for word in words.split():
            if word.startswith("0x"):
                number = int(word, 16)
            else:
                self.numbers[self.prefix + word], number = number, number + 1
        self._names = {number: name for name, number in self.numbers.items()}

    def name(self, number: int) -> str:
        if number not in self._names:
            raise MLIRError(f"the bytecode has an unknown {self.prefix} constant, {number:#x}")
        return self._names[number]

    def number(self, name: str) -> int:
        if name not in self.numbers:
            raise NotEncodableError
        return self.numbers[name]

    @property
    def codec(self) -> Codec:
        """Zero stands for none."""
        return VARINT.seen_as(
            lambda number: self.name(number) if number else None,
            lambda name: self.number(name) if name else 0,
        )


def _numbered(stem: str) -> str:
    return " ".join([f"{stem}{number}" for number in range(32)])


TAGS = Family(
    "TAG",
    """array_type class_type entry_point enumeration_type formal_parameter 0x8 imported_declaration
    0xa label lexical_block 0xd member 0xf pointer_type reference_type compile_unit string_type
    structure_type 0x15 subroutine_type typedef union_type unspecified_parameters variant
    common_block common_inclusion inheritance inlined_subroutine module ptr_to_member_type set_type
    subrange_type with_stmt access_declaration base_type catch_block const_type constant enumerator
    file_type friend namelist namelist_item packed_type subprogram template_type_parameter
    template_value_parameter thrown_type try_block variant_part variable volatile_type
    dwarf_procedure restrict_type interface_type namespace imported_module unspecified_type
    partial_unit imported_unit 0x3f condition shared_type type_unit rvalue_reference_type
    template_alias coarray_type generic_subrange dynamic_type atomic_type call_site
    call_site_parameter skeleton_unit immutable_type""",
)
ENCODINGS = Family(
    "ATE",
    """address boolean complex_float float signed signed_char unsigned unsigned_char
    imaginary_float packed_decimal numeric_string edited signed_fixed unsigned_fixed decimal_float
    UTF UCS ASCII""",
)
LANGUAGES = Family(
    "LANG",
    """C89 C Ada83 C_plus_plus Cobol74 Cobol85 Fortran77 Fortran90 Pascal83 Modula2 Java C99 Ada95
    Fortran95 PLI ObjC ObjC_plus_plus UPC D Python OpenCL Go Modula3 Haskell C_plus_plus_03
    C_plus_plus_11 OCaml Rust C11 Swift Julia Dylan C_plus_plus_14 Fortran03 Fortran08 RenderScript
    BLISS Kotlin Zig Crystal 0x2a C_plus_plus_17 C_plus_plus_20 C17 Fortran18 Ada2005 Ada2012 HIP
    Assembly C_sharp Mojo GLSL GLSL_ES HLSL OpenCL_CPP CPP_for_OpenCL SYCL 0x8001 Mips_Assembler""",
)
CONVENTIONS = Family(
    "CC",
    """normal program nocall pass_by_reference pass_by_value 0xc0 LLVM_vectorcall LLVM_Win64
    LLVM_X86_64SysV LLVM_AAPCS LLVM_AAPCS_VFP LLVM_IntelOclBicc LLVM_SpirFunction""",
)
OPERATIONS = Family(
    "OP",
    f"""0x3 addr 0x6 deref 0x8 const1u const1s const2u const2s const4u const4s const8u const8s
    constu consts dup drop over pick swap rot xderef abs and div minus mod mul neg not or plus
    plus_uconst shl shr shra xor bra eq ge gt le lt ne skip {_numbered("lit")} {_numbered("reg")}
    {_numbered("breg")} regx fbreg bregx piece deref_size xderef_size nop push_object_address call2
    call4 call_ref form_tls_address call_frame_cfa bit_piece implicit_value stack_value
    implicit_pointer addrx constx entry_value const_type regval_type deref_type xderef_type convert
    reinterpret 0x1000 LLVM_fragment LLVM_convert LLVM_tag_offset LLVM_entry_value
    LLVM_implicit_pointer LLVM_arg LLVM_extract_bits_sext LLVM_extract_bits_zext""",
)

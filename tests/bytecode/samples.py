"""Modules that between them use each encoding, and each part of the format."""

ATTRIBUTES = r"""
"t.scalars"() {
  a = [unit, true, -1 : i7, 200 : ui8, -300 : si16, -1 : index, 0x8000000000000000 : i64, 0 : i0],
  b = [-1 : i65, 1 : i200, -170141183460469231731687303715884105728 : i128],
  c = [-0.0 : f16, 0x7FC1 : bf16, 1.5 : f32, -2.5 : f64, 1.0 : f80, -1.0 : f128, 2.0 : f8E5M2,
       1.0 : tf32, 0.5 : f4E2M1FN],
  d = ["", "a\00b\FF", "typed" : i32, @a, @a::@b::@"c d", {}, {"k k" = [[]]}],
  e = [affine_map<(i)[n] -> (i + n)>, affine_set<(i) : (i >= 0)>, #t.opaque<"x">, !t.opaque<3>],
  f = [distinct[0]<>, distinct[1]<7>, distinct[0]<>]
} : () -> ()
"t.elements"() {
  a = [array<i1: true, false>, array<i8>, array<i16: -2>, array<i64: -1, 2>, array<f32: 1.5>],
  b = [dense<true> : tensor<20xi1>, dense<[true, false, true]> : vector<3xi1>,
       dense<true> : tensor<i1>, dense<> : tensor<0xi1>, dense<> : tensor<0x2xf32>,
       dense<[true, true, true, true, true, true, true, true, false]> : tensor<9xi1>],
  c = [dense<[-1, 2]> : tensor<2xi4>, dense<[1, -2]> : tensor<2xi33>, dense<3> : vector<2xindex>,
       dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>, dense<1.5> : vector<[4]xbf16>],
  d = [dense<["a", "b"]> : tensor<2x!t.s>, dense<"a"> : tensor<3x!t.s>,
       sparse<[[0, 1]], [2.0]> : tensor<2x2xf32>],
  e = [dense_resource<w> : tensor<2xi32>, dense_resource<absent> : tensor<1xi8>,
       dense_resource<v> : tensor<1xi8>]
} : () -> ()
"t.types"() {
  a = [none, index, si1, complex<f16>, tuple<>, tuple<i1, tuple<f32>>, (i1, i2) -> (), f8E4M3FN],
  b = [tensor<?x0x3xf32>, tensor<f32, "e">, tensor<*xi8>, vector<f32>, vector<2x[4]xi1>],
  c = [memref<f32>, memref<?x2xf32, 3>, memref<*xf32>, memref<*xf32, #gpu.address_space<global>>,
       memref<2xi8, strided<[?], offset: 1>, 1>, memref<2xi8, affine_map<(i) -> (2 * i)>>],
  d = !llvm.struct<"pair", (i32, ptr<1>, array<2 x f32>)>
} : () -> ()
"t.locations"() {
  a = [loc(unknown), loc("f":1:2), loc("f":1:2 to :9), loc("f":1:2 to 3:4), loc("n"),
       loc("n"("f":0:0)), loc(callsite("a" at "b")), loc(fused["a", "b"]), loc(fused<1>["a"])]
} : () -> ()
{-#
  dialect_resources: { builtin: { w: "0x100000000100000002000000", v: "0x0100000007" } },
  external_resources: { tool: { blob: "0x080000000102", on: true, text: "a b" } }
#-}
"""

OPS = """
memref.global "private" constant @g : memref<2xf32> = dense<[1.0, 2.0]> {alignment = 64}
func.func private @external(i32 {t.a}) -> (i32, f32) attributes {t.b = 1}
func.func @f(%x: i32 loc(unknown), %m: memref<?x8xf32>, %n: index) -> i32 {
  cf.br ^define
^use:
  %sum = arith.addi %pair#0, %x overflow<nsw> : i32
  %wide = llvm.add %sum, %x overflow<nuw> : i32
  cf.switch %wide : i32, [default: ^end(%x : i32), 1: ^end(%sum : i32), 2: ^use]
^define:
  %pair:2 = call @external(%x) : (i32) -> (i32, f32)
  %view = memref.subview %m[%n, 0] [1, 8] [1, 1]
    : memref<?x8xf32> to memref<8xf32, strided<[1], offset: ?>>
  %at = affine.linearize_index disjoint [%n, %n] by (4, 2) : index
  %total = scf.for %i = %n to %at step %n iter_args(%t = %pair#1) -> f32 {
    %e = memref.load %view[%i] : memref<8xf32, strided<[1], offset: ?>>
    %next = arith.addf %t, %e fastmath<fast> : f32
    scf.yield %next : f32
  }
  cf.br ^use
^end(%result: i32):
  return %result : i32
}
"t.graph"() ({
  %a = "t.first"(%b) : (i1) -> i1
  %b = "nodot"(%a) ({}, {^bb0:}) : (i1) -> i1
}) : () -> ()
"""

DEBUG_INFO = """
#file = #llvm.di_file<"a.c" in "/">
#unit = #llvm.di_compile_unit<id = distinct[0]<>, sourceLanguage = DW_LANG_C11, file = #file,
  producer = "cc", isOptimized = true, emissionKind = Full, nameTableKind = None>
#int = #llvm.di_basic_type<tag = DW_TAG_base_type, name = "int", sizeInBits = 32,
  encoding = DW_ATE_signed>
#pointer = #llvm.di_derived_type<tag = DW_TAG_pointer_type, baseType = #int, dwarfAddressSpace = 0>
#array = #llvm.di_composite_type<tag = DW_TAG_array_type, baseType = #int, flags = Vector,
  elements = #llvm.di_subrange<count = 4 : i64>>
#space = #llvm.di_namespace<name = "n", exportSymbols = false>
#function = #llvm.di_subprogram<id = distinct[1]<>, compileUnit = #unit, scope = #space,
  name = "f", file = #file, line = 3, subprogramFlags = "Definition|Optimized",
  type = #llvm.di_subroutine_type<callingConvention = DW_CC_normal, types = #pointer, #array>>
#block = #llvm.di_lexical_block<scope = #function, line = 4, column = 2>
#group = #llvm.access_group<id = distinct[2]<>>
"t.debug"() {
  a = #llvm.di_local_variable<scope = #block, name = "x", arg = 1, type = #int>,
  b = #llvm.di_label<scope = #llvm.di_lexical_block_file<scope = #block, discriminator = 1>>,
  c = #llvm.di_global_variable_expression<var = <file = #file, line = 1, type = #int>,
    expr = <[DW_OP_LLVM_fragment(0, 8), DW_OP_LLVM_convert(8, DW_ATE_signed), DW_OP_deref]>>,
  d = #llvm.di_imported_entity<tag = DW_TAG_imported_module, scope = #function, entity = #space>,
  e = #llvm.loop_annotation<mustProgress = false, unroll = <count = 2 : i32>,
    parallelAccesses = #group>,
  f = [#group]
} : () -> ()
"""

SAMPLES = {"attributes": ATTRIBUTES, "ops": OPS, "debug info": DEBUG_INFO}

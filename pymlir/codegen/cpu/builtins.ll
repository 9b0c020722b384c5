; Functions that lowered code calls, and that the C library lacks.

declare i32 @printf(ptr, ...)

@.signed = private constant [5 x i8] c"%lld\00"
@.unsigned = private constant [5 x i8] c"%llu\00"
@.float = private constant [3 x i8] c"%g\00"
@.string = private constant [3 x i8] c"%s\00"
@.open = private constant [3 x i8] c"( \00"
@.close = private constant [3 x i8] c" )\00"
@.comma = private constant [3 x i8] c", \00"
@.newline = private constant [2 x i8] c"\0A\00"

define void @printI64(i64 %value) {
  %count = call i32 (ptr, ...) @printf(ptr @.signed, i64 %value)
  ret void
}

define void @printU64(i64 %value) {
  %count = call i32 (ptr, ...) @printf(ptr @.unsigned, i64 %value)
  ret void
}

define void @printF64(double %value) {
  %count = call i32 (ptr, ...) @printf(ptr @.float, double %value)
  ret void
}

define void @printString(ptr %value) {
  %count = call i32 (ptr, ...) @printf(ptr @.string, ptr %value)
  ret void
}

define void @printF32(float %value) {
  %wide = fpext float %value to double
  call void @printF64(double %wide)
  ret void
}

define void @printF16(i16 %bits) {
  %value = bitcast i16 %bits to half
  %wide = fpext half %value to float
  call void @printF32(float %wide)
  ret void
}

define void @printBF16(i16 %bits) {
  %value = bitcast i16 %bits to bfloat
  %wide = fpext bfloat %value to float
  call void @printF32(float %wide)
  ret void
}

define void @printOpen() {
  call void @printString(ptr @.open)
  ret void
}

define void @printClose() {
  call void @printString(ptr @.close)
  ret void
}

define void @printComma() {
  call void @printString(ptr @.comma)
  ret void
}

define void @printNewline() {
  call void @printString(ptr @.newline)
  ret void
}

; LLVM calls these two to make a bf16, and libgcc has them only from version 13.
define bfloat @__truncsfbf2(float %value) noinline optnone {
  %bits = bitcast float %value to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %is.nan = fcmp uno float %value, 0.0
  %chosen = select i1 %is.nan, i32 %quiet, i32 %rounded
  %narrow = trunc i32 %chosen to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}

; Rounds to odd first, so that the second rounding is the only one that counts.
define bfloat @__truncdfbf2(double %value) {
  %near = fptrunc double %value to float
  %back = fpext float %near to double
  %size = call double @llvm.fabs.f64(double %value)
  %back.size = call double @llvm.fabs.f64(double %back)
  %above = fcmp ogt double %back.size, %size
  %inexact = fcmp one double %back, %value
  %bits = bitcast float %near to i32
  %down = zext i1 %above to i32
  %sticky = zext i1 %inexact to i32
  %towards.zero = sub i32 %bits, %down
  %odd = or i32 %towards.zero, %sticky
  %single = bitcast i32 %odd to float
  %result = call bfloat @__truncsfbf2(float %single)
  ret bfloat %result
}

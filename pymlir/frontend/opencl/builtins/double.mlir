// The functions that work in double, whose range and spare digits make them exact enough for
// floats and halves.

func.func @exp10.d(%x: f64) -> f64 {
  %ten = arith.constant 10.0 : f64
  %result = math.powf %ten, %x : f64
  return %result : f64
}

func.func @pown.d(%x: f64, %n: i32) -> f64 {
  %power = arith.sitofp %n : i32 to f64
  %result = math.powf %x, %power : f64
  return %result : f64
}

// x (1 - share), where a share that is no number changes nothing.
func.func @lessened(%x: f64, %share: f64) -> f64 {
  %minus = arith.negf %share : f64
  %corrected = math.fma %x, %minus, %x : f64
  %usable = math.isfinite %share : f64
  %result = arith.select %usable, %corrected, %x : f64
  return %result : f64
}

// The C library's is up to 4 ULP off, so Newton's method takes one more step.
func.func @cbrt.d(%x: f64) -> f64 {
  %three = arith.constant 3.0 : f64
  %rough = math.cbrt %x : f64
  %square = arith.mulf %rough, %rough : f64
  %quotient = arith.divf %x, %square : f64
  %excess = arith.subf %rough, %quotient : f64
  %triple = arith.mulf %rough, %three : f64
  %share = arith.divf %excess, %triple : f64
  %result = call @lessened(%rough, %share) : (f64, f64) -> f64
  return %result : f64
}

func.func @rootn.d(%x: f64, %n: i32) -> f64 {
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %nan = arith.constant 0x7FF8000000000000 : f64
  %degree = arith.sitofp %n : i32 to f64
  %power = arith.divf %one, %degree : f64
  %size = math.absf %x : f64
  %rough = math.powf %size, %power : f64
  // 1 / n was rounded, and the logarithm magnifies that error.
  %minus_one = arith.constant -1.0 : f64
  %excess = math.fma %power, %degree, %minus_one : f64
  %log = math.log %rough : f64
  %share = arith.mulf %excess, %log : f64
  %root = call @lessened(%rough, %share) : (f64, f64) -> f64
  %signed = math.copysign %root, %x : f64
  %negative = arith.cmpf olt, %x, %zero : f64
  %no_degree = arith.cmpf oeq, %degree, %zero : f64
  %undefined = arith.ori %negative, %no_degree : i1
  %of_even = arith.select %undefined, %nan, %root : f64
  %odd = arith.trunci %n : i32 to i1
  %result = arith.select %odd, %signed, %of_even : f64
  return %result : f64
}

func.func @hypot.d(%x: f64, %y: f64) -> f64 {
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %infinity = arith.constant 0x7FF0000000000000 : f64
  %a = math.absf %x : f64
  %b = math.absf %y : f64
  %long = arith.maximumf %a, %b : f64
  %short = arith.minimumf %a, %b : f64
  %ratio = arith.divf %short, %long : f64
  %square = math.fma %ratio, %ratio, %one : f64
  %factor = math.sqrt %square : f64
  %length = arith.mulf %long, %factor : f64
  %flat = arith.cmpf oeq, %short, %zero : f64
  %finite = arith.select %flat, %long, %length : f64
  %largest = arith.maxnumf %a, %b : f64
  %endless = arith.cmpf oeq, %largest, %infinity : f64
  %result = arith.select %endless, %infinity, %finite : f64
  return %result : f64
}

// Angles in half turns.

func.func @in_half_turns(%radians: f64) -> f64 {
  %pi = arith.constant 3.141592653589793 : f64
  %result = arith.divf %radians, %pi : f64
  return %result : f64
}

func.func @acospi.d(%x: f64) -> f64 {
  %angle = math.acos %x : f64
  %result = call @in_half_turns(%angle) : (f64) -> f64
  return %result : f64
}

func.func @asinpi.d(%x: f64) -> f64 {
  %angle = math.asin %x : f64
  %result = call @in_half_turns(%angle) : (f64) -> f64
  return %result : f64
}

func.func @atanpi.d(%x: f64) -> f64 {
  %angle = math.atan %x : f64
  %result = call @in_half_turns(%angle) : (f64) -> f64
  return %result : f64
}

func.func @atan2pi.d(%y: f64, %x: f64) -> f64 {
  %angle = math.atan2 %y, %x : f64
  %result = call @in_half_turns(%angle) : (f64) -> f64
  return %result : f64
}

// The distance from x to the nearest even number, from 0 to 1. It is exact.
func.func @from_even(%x: f64) -> f64 {
  %half = arith.constant 0.5 : f64
  %turns = arith.mulf %x, %half : f64
  %whole = math.roundeven %turns : f64
  %even = arith.addf %whole, %whole : f64
  %rest = arith.subf %x, %even : f64
  return %rest : f64
}

func.func @sinpi.d(%x: f64) -> f64 {
  %one = arith.constant 1.0 : f64
  %pi = arith.constant 3.141592653589793 : f64
  %rest = call @from_even(%x) : (f64) -> f64
  %size = math.absf %rest : f64
  %mirrored = arith.subf %one, %size : f64
  %near = arith.minimumf %size, %mirrored : f64
  %angle = arith.mulf %near, %pi : f64
  %sine = math.sin %angle : f64
  %zero = arith.constant 0.0 : f64
  %is_whole = arith.cmpf oeq, %near, %zero : f64
  %side = arith.select %is_whole, %x, %rest : f64
  %result = math.copysign %sine, %side : f64
  return %result : f64
}

func.func @cospi.d(%x: f64) -> f64 {
  %half = arith.constant 0.5 : f64
  %pi = arith.constant 3.141592653589793 : f64
  %rest = call @from_even(%x) : (f64) -> f64
  %size = math.absf %rest : f64
  %complement = arith.subf %half, %size : f64
  %angle = arith.mulf %complement, %pi : f64
  %result = math.sin %angle : f64
  return %result : f64
}

func.func @tanpi.d(%x: f64) -> f64 {
  %sine = call @sinpi.d(%x) : (f64) -> f64
  %cosine = call @cospi.d(%x) : (f64) -> f64
  %result = arith.divf %sine, %cosine : f64
  return %result : f64
}

func.func @sincos.d(%x: f64) -> (f64, f64) {
  %sine = math.sin %x : f64
  %cosine = math.cos %x : f64
  return %sine, %cosine : f64, f64
}

// Exponents.

func.func @frexp.d(%x: f64) -> (f64, i32) {
  %zero = arith.constant 0.0 : f64
  %none = arith.constant 0 : i32
  %least_normal = arith.constant 0x0010000000000000 : f64
  %infinity = arith.constant 0x7FF0000000000000 : f64
  %two_to_54 = arith.constant 0x4350000000000000 : f64
  %bias = arith.constant 1022 : i32
  %raised_bias = arith.constant 1076 : i32
  %fraction_bits = arith.constant 52 : i64
  %fraction_mask = arith.constant 0x000FFFFFFFFFFFFF : i64
  %bits_of_half = arith.constant 0x3FE0000000000000 : i64
  %size = math.absf %x : f64
  %subnormal = arith.cmpf olt, %size, %least_normal : f64
  %raised = arith.mulf %size, %two_to_54 : f64
  %normal = arith.select %subnormal, %raised, %size : f64
  %bits = arith.bitcast %normal : f64 to i64
  %field = arith.shrui %bits, %fraction_bits : i64
  %biased = arith.trunci %field : i64 to i32
  %excess = arith.select %subnormal, %raised_bias, %bias : i32
  %exponent = arith.subi %biased, %excess : i32
  %fraction = arith.andi %bits, %fraction_mask : i64
  %scaled_bits = arith.ori %fraction, %bits_of_half : i64
  %scaled = arith.bitcast %scaled_bits : i64 to f64
  %signed = math.copysign %scaled, %x : f64
  %nonzero = arith.cmpf ogt, %size, %zero : f64
  %finite = arith.cmpf olt, %size, %infinity : f64
  %ordinary = arith.andi %nonzero, %finite : i1
  %first = arith.select %ordinary, %signed, %x : f64
  %second = arith.select %ordinary, %exponent, %none : i32
  return %first, %second : f64, i32
}

func.func @power_of_two(%n: i32) -> f64 {
  %bias = arith.constant 1023 : i32
  %fraction_bits = arith.constant 52 : i64
  %biased = arith.addi %n, %bias : i32
  %field = arith.extui %biased : i32 to i64
  %bits = arith.shli %field, %fraction_bits : i64
  %result = arith.bitcast %bits : i64 to f64
  return %result : f64
}

// The fraction is scaled in two halves, of which only the second can round.
func.func @ldexp.d(%x: f64, %n: i32) -> f64 {
  %one = arith.constant 1 : i32
  %far_down = arith.constant -4000 : i32
  %far_up = arith.constant 4000 : i32
  %lowest = arith.constant -1100 : i32
  %highest = arith.constant 1100 : i32
  %fraction, %own = call @frexp.d(%x) : (f64) -> (f64, i32)
  %bounded = call @within(%n, %far_down, %far_up) : (i32, i32, i32) -> i32
  %sum = arith.addi %own, %bounded : i32
  %exponent = call @within(%sum, %lowest, %highest) : (i32, i32, i32) -> i32
  %half = arith.shrsi %exponent, %one : i32
  %rest = arith.subi %exponent, %half : i32
  %first = call @power_of_two(%half) : (i32) -> f64
  %second = call @power_of_two(%rest) : (i32) -> f64
  %partly = arith.mulf %fraction, %first : f64
  %result = arith.mulf %partly, %second : f64
  return %result : f64
}

func.func @within(%n: i32, %low: i32, %high: i32) -> i32 {
  %raised = arith.maxsi %n, %low : i32
  %result = arith.minsi %raised, %high : i32
  return %result : i32
}

func.func @ilogb.d(%x: f64) -> i32 {
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1 : i32
  %least = arith.constant -2147483648 : i32
  %greatest = arith.constant 2147483647 : i32
  %fraction, %above = call @frexp.d(%x) : (f64) -> (f64, i32)
  %exponent = arith.subi %above, %one : i32
  %is_zero = arith.cmpf oeq, %x, %zero : f64
  %of_finite = arith.select %is_zero, %least, %exponent : i32
  %finite = math.isfinite %x : f64
  %result = arith.select %finite, %of_finite, %greatest : i32
  return %result : i32
}

func.func @logb.d(%x: f64) -> f64 {
  %zero = arith.constant 0.0 : f64
  %minus_infinity = arith.constant 0xFFF0000000000000 : f64
  %whole = call @ilogb.d(%x) : (f64) -> i32
  %exponent = arith.sitofp %whole : i32 to f64
  %is_zero = arith.cmpf oeq, %x, %zero : f64
  %of_finite = arith.select %is_zero, %minus_infinity, %exponent : f64
  %size = math.absf %x : f64
  %finite = math.isfinite %x : f64
  %result = arith.select %finite, %of_finite, %size : f64
  return %result : f64
}

// Remainders. Taking multiples of 128 y away first leaves the quotient's last seven bits.

func.func @remquo.d(%x: f64, %y: f64) -> (f64, i32) {
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %period = arith.constant 128.0 : f64
  %a = math.absf %x : f64
  %b = math.absf %y : f64
  %span = arith.mulf %b, %period : f64
  %reduced = arith.remf %a, %span : f64
  %under = arith.remf %reduced, %b : f64
  %taken = arith.subf %reduced, %under : f64
  %times = arith.divf %taken, %b : f64
  %floor = math.roundeven %times : f64
  %short = arith.subf %b, %under : f64
  %nearer = arith.cmpf olt, %short, %under : f64
  %tie = arith.cmpf oeq, %short, %under : f64
  %parity = call @from_even(%floor) : (f64) -> f64
  %odd = arith.cmpf one, %parity, %zero : f64
  %to_even = arith.andi %tie, %odd : i1
  %up = arith.ori %nearer, %to_even : i1
  %over = arith.negf %short : f64
  %rest = arith.select %up, %over, %under : f64
  %x_sign = math.copysign %one, %x : f64
  %remainder = arith.mulf %rest, %x_sign : f64
  %step = arith.uitofp %up : i1 to f64
  %nearest = arith.addf %floor, %step : f64
  %wrapped = arith.remf %nearest, %period : f64
  %count = arith.maxnumf %wrapped, %zero : f64
  %sign = arith.mulf %x_sign, %y : f64
  %signed = math.copysign %count, %sign : f64
  %quotient = arith.fptosi %signed : f64 to i32
  return %remainder, %quotient : f64, i32
}

func.func @remainder.d(%x: f64, %y: f64) -> f64 {
  %remainder, %quotient = call @remquo.d(%x, %y) : (f64, f64) -> (f64, i32)
  return %remainder : f64
}

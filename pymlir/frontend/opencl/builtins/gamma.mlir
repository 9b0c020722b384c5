// The gamma function, by Stirling's series from 12 up, and the reflection formula
// Gamma(x) = pi / (sin(pi x) |x| Gamma(|x|)) below 0. All is in double.

// (x + i) (x + i + 1) (x + i + 2) (x + i + 3)
func.func @four_factors(%x: f64, %i: f64) -> f64 {
  %one = arith.constant 1.0 : f64
  %j = arith.addf %i, %one : f64
  %k = arith.addf %j, %one : f64
  %l = arith.addf %k, %one : f64
  %a = arith.addf %x, %i : f64
  %b = arith.addf %x, %j : f64
  %c = arith.addf %x, %k : f64
  %d = arith.addf %x, %l : f64
  %ab = arith.mulf %a, %b : f64
  %cd = arith.mulf %c, %d : f64
  %product = arith.mulf %ab, %cd : f64
  return %product : f64
}

// For x >= 0: z >= 12 and a divisor with Gamma(x) = Gamma(z) / divisor, and by how much z was
// rounded down.
func.func @shifted(%x: f64) -> (f64, f64, f64) {
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %four = arith.constant 4.0 : f64
  %eight = arith.constant 8.0 : f64
  %twelve = arith.constant 12.0 : f64
  %a = call @four_factors(%x, %zero) : (f64, f64) -> f64
  %b = call @four_factors(%x, %four) : (f64, f64) -> f64
  %c = call @four_factors(%x, %eight) : (f64, f64) -> f64
  %ab = arith.mulf %a, %b : f64
  %factors = arith.mulf %ab, %c : f64
  %small = arith.cmpf olt, %x, %twelve : f64
  %divisor = arith.select %small, %factors, %one : f64
  %shift = arith.select %small, %twelve, %zero : f64
  %z = arith.addf %x, %shift : f64
  %back = arith.subf %z, %shift : f64
  %lost = arith.subf %x, %back : f64
  return %z, %divisor, %lost : f64, f64, f64
}

// log Gamma(z) - (z - 1/2) log z + z - log(2 pi) / 2
func.func @stirling(%z: f64) -> f64 {
  %one = arith.constant 1.0 : f64
  %c1 = arith.constant 0.08333333333333333 : f64
  %c3 = arith.constant -0.002777777777777778 : f64
  %c5 = arith.constant 0.0007936507936507937 : f64
  %c7 = arith.constant -0.0005952380952380953 : f64
  %c9 = arith.constant 0.0008417508417508417 : f64
  %c11 = arith.constant -0.0019175269175269176 : f64
  %c13 = arith.constant 0.00641025641025641 : f64
  %r = arith.divf %one, %z : f64
  %r2 = arith.mulf %r, %r : f64
  %p11 = math.fma %c13, %r2, %c11 : f64
  %p9 = math.fma %p11, %r2, %c9 : f64
  %p7 = math.fma %p9, %r2, %c7 : f64
  %p5 = math.fma %p7, %r2, %c5 : f64
  %p3 = math.fma %p5, %r2, %c3 : f64
  %p1 = math.fma %p3, %r2, %c1 : f64
  %result = arith.mulf %p1, %r : f64
  return %result : f64
}

func.func @lgamma_of_positive(%x: f64) -> f64 {
  %zero = arith.constant 0.0 : f64
  %half = arith.constant 0.5 : f64
  %one = arith.constant 1.0 : f64
  %two = arith.constant 2.0 : f64
  %constant = arith.constant 0.4189385332046727 : f64  // log(2 pi) / 2 - 1 / 2
  %z, %divisor, %lost = call @shifted(%x) : (f64) -> (f64, f64, f64)
  %series = call @stirling(%z) : (f64) -> f64
  %tail = arith.addf %series, %constant : f64
  %log = math.log %z : f64
  %slope = arith.subf %log, %one : f64
  %reach = arith.subf %z, %half : f64
  %of_z = math.fma %reach, %slope, %tail : f64
  %of_divisor = math.log %divisor : f64
  %near = arith.subf %of_z, %of_divisor : f64
  %is_one = arith.cmpf oeq, %x, %one : f64
  %is_two = arith.cmpf oeq, %x, %two : f64
  %is_root = arith.ori %is_one, %is_two : i1
  %result = arith.select %is_root, %zero, %near : f64
  return %result : f64
}

// The sign is 0 at a pole.
func.func @lgamma_r.d(%x: f64) -> (f64, i32) {
  %zero = arith.constant 0.0 : f64
  %log_pi = arith.constant 1.1447298858494002 : f64
  %infinity = arith.constant 0x7FF0000000000000 : f64
  %plus = arith.constant 1 : i32
  %size = math.absf %x : f64
  %direct = call @lgamma_of_positive(%size) : (f64) -> f64
  %sine = call @sinpi.d(%x) : (f64) -> f64
  %height = math.absf %sine : f64
  %log_height = math.log %height : f64
  %log_size = math.log %size : f64
  %logs = arith.addf %log_height, %log_size : f64
  %below = arith.addf %logs, %direct : f64
  %reflected = arith.subf %log_pi, %below : f64
  %negative = arith.cmpf olt, %x, %zero : f64
  %of_finite = arith.select %negative, %reflected, %direct : f64
  %endless = arith.cmpf oeq, %size, %infinity : f64
  %result = arith.select %endless, %infinity, %of_finite : f64
  %side = call @sign.f(%sine) : (f64) -> f64
  %sign_of_sine = arith.fptosi %side : f64 to i32
  %positive = arith.cmpf ogt, %x, %zero : f64
  %sign = arith.select %positive, %plus, %sign_of_sine : i32
  return %result, %sign : f64, i32
}

func.func @lgamma.d(%x: f64) -> f64 {
  %result, %sign = call @lgamma_r.d(%x) : (f64) -> (f64, i32)
  return %result : f64
}

// Gamma(x) for x > 0 as two factors, neither of which overflows. The exponential of the
// logarithm would lose as many ULP as the logarithm is large.
func.func @gamma_factors(%x: f64) -> (f64, f64) {
  %half = arith.constant 0.5 : f64
  %root_two_pi = arith.constant 2.5066282746310007 : f64
  %beyond_range = arith.constant 200.0 : f64
  %bounded = arith.minimumf %x, %beyond_range : f64
  %z, %divisor, %lost = call @shifted(%bounded) : (f64) -> (f64, f64, f64)
  %reach = arith.subf %z, %half : f64
  %exponent = arith.mulf %reach, %half : f64
  %power = math.powf %z, %exponent : f64
  %minus_z = arith.negf %z : f64
  %decay = math.exp %minus_z : f64
  %series = call @stirling(%z) : (f64) -> f64
  %slope = math.log %reach : f64
  %correction = math.fma %lost, %slope, %series : f64
  %excess = math.expm1 %correction : f64
  %scale = math.fma %excess, %root_two_pi, %root_two_pi : f64
  %damped = arith.mulf %power, %decay : f64
  %scaled = arith.mulf %damped, %scale : f64
  %rest = arith.divf %scaled, %divisor : f64
  return %power, %rest : f64, f64
}

func.func @tgamma.d(%x: f64) -> f64 {
  %zero = arith.constant 0.0 : f64
  %pi = arith.constant 3.141592653589793 : f64
  %negligible = arith.constant 1.0e-18 : f64
  %nan = arith.constant 0x7FF8000000000000 : f64
  %size = math.absf %x : f64
  %power, %rest = call @gamma_factors(%size) : (f64) -> (f64, f64)
  %direct = arith.mulf %power, %rest : f64
  %sine = call @sinpi.d(%x) : (f64) -> f64
  %height = arith.divf %pi, %sine : f64
  %partly = arith.divf %height, %power : f64
  %divisor = arith.mulf %size, %rest : f64
  %reflected = arith.divf %partly, %divisor : f64
  %negative = arith.cmpf olt, %x, %zero : f64
  %between = arith.select %negative, %reflected, %direct : f64
  %factorial = math.roundeven %direct : f64
  %at_whole = arith.select %negative, %nan, %factorial : f64
  %whole = math.floor %x : f64
  %is_whole = arith.cmpf oeq, %x, %whole : f64
  %ordinary = arith.select %is_whole, %at_whole, %between : f64
  %inverse = call @recip.f(%x) : (f64) -> f64
  %tiny = arith.cmpf olt, %size, %negligible : f64
  %result = arith.select %tiny, %inverse, %ordinary : f64
  return %result : f64
}

// The functions that work in their arguments' own float type.

func.func @clamp.f(%x: !T, %low: !T, %high: !T) -> !T {
  %raised = arith.maxnumf %x, %low : !T
  %result = arith.minnumf %raised, %high : !T
  return %result : !T
}

func.func @degrees.f(%x: !T) -> !T {
  %per_radian = arith.constant 57.29577951308232 : !T
  %result = arith.mulf %x, %per_radian : !T
  return %result : !T
}

func.func @radians.f(%x: !T) -> !T {
  %per_degree = arith.constant 0.017453292519943295 : !T
  %result = arith.mulf %x, %per_degree : !T
  return %result : !T
}

func.func @mad.f(%x: !T, %y: !T, %z: !T) -> !T {
  %product = arith.mulf %x, %y fastmath<contract> : !T
  %sum = arith.addf %product, %z fastmath<contract> : !T
  return %sum : !T
}

func.func @mix.f(%x: !T, %y: !T, %share: !T) -> !T {
  %span = arith.subf %y, %x : !T
  %result = call @mad.f(%span, %share, %x) : (!T, !T, !T) -> !T
  return %result : !T
}

func.func @recip.f(%x: !T) -> !T {
  %one = arith.constant 1.0 : !T
  %result = arith.divf %one, %x : !T
  return %result : !T
}

// Unlike pow, it is exp(y log x) at the edges too, where that product may be 0 times infinity.
func.func @powr.f(%x: !T, %y: !T) -> !T {
  %zero = arith.constant 0.0 : !T
  %one = arith.constant 1.0 : !T
  %size = math.absf %x : !T
  %power = math.powf %size, %y : !T
  %is_zero = arith.cmpf oeq, %x, %zero : !T
  %infinity = call @recip.f(%zero) : (!T) -> !T
  %less = arith.subf %x, %one : !T
  %like_log = arith.select %is_zero, %infinity, %less : !T
  %product = arith.mulf %like_log, %y : !T
  %no_product = arith.cmpf uno, %product, %product : !T
  %negative = arith.cmpf olt, %x, %zero : !T
  %undefined = arith.ori %no_product, %negative : i1
  %nan = arith.subf %infinity, %infinity : !T
  %result = arith.select %undefined, %nan, %power : !T
  return %result : !T
}

func.func @step.f(%edge: !T, %x: !T) -> !T {
  %reached = arith.cmpf uge, %x, %edge : !T
  %result = arith.uitofp %reached : i1 to !T
  return %result : !T
}

func.func @smoothstep.f(%start: !T, %end: !T, %x: !T) -> !T {
  %zero = arith.constant 0.0 : !T
  %one = arith.constant 1.0 : !T
  %minus_two = arith.constant -2.0 : !T
  %three = arith.constant 3.0 : !T
  %gone = arith.subf %x, %start : !T
  %span = arith.subf %end, %start : !T
  %share = arith.divf %gone, %span : !T
  %t = call @clamp.f(%share, %zero, %one) : (!T, !T, !T) -> !T
  %square = arith.mulf %t, %t : !T
  %slope = call @mad.f(%minus_two, %t, %three) : (!T, !T, !T) -> !T
  %result = arith.mulf %square, %slope : !T
  return %result : !T
}

func.func @sign.f(%x: !T) -> !T {
  %zero = arith.constant 0.0 : !T
  %nonzero = arith.cmpf one, %x, %zero : !T
  %size = arith.uitofp %nonzero : i1 to !T
  %signed = math.copysign %size, %x : !T
  %nan = arith.cmpf uno, %x, %x : !T
  %result = arith.select %nan, %zero, %signed : !T
  return %result : !T
}

func.func @fdim.f(%x: !T, %y: !T) -> !T {
  %zero = arith.constant 0.0 : !T
  %gap = arith.subf %x, %y : !T
  %none = arith.cmpf ole, %x, %y : !T
  %result = arith.select %none, %zero, %gap : !T
  return %result : !T
}

// %larger if x is larger in size than y, %smaller if it is smaller, and else %tie.
func.func @by_size(%x: !T, %y: !T, %larger: !T, %smaller: !T, %tie: !T) -> !T {
  %a = math.absf %x : !T
  %b = math.absf %y : !T
  %is_larger = arith.cmpf ogt, %a, %b : !T
  %is_smaller = arith.cmpf olt, %a, %b : !T
  %other = arith.select %is_smaller, %smaller, %tie : !T
  %result = arith.select %is_larger, %larger, %other : !T
  return %result : !T
}

func.func @maxmag.f(%x: !T, %y: !T) -> !T {
  %tie = arith.maxnumf %x, %y : !T
  %result = call @by_size(%x, %y, %x, %y, %tie) : (!T, !T, !T, !T, !T) -> !T
  return %result : !T
}

func.func @minmag.f(%x: !T, %y: !T) -> !T {
  %tie = arith.minnumf %x, %y : !T
  %result = call @by_size(%x, %y, %y, %x, %tie) : (!T, !T, !T, !T, !T) -> !T
  return %result : !T
}

// x less a whole number near it, where an infinity leaves a zero.
func.func @remaining(%x: !T, %whole: !T) -> !T {
  %zero = arith.constant 0.0 : !T
  %rest = arith.subf %x, %whole : !T
  %exact = arith.cmpf oeq, %x, %whole : !T
  %result = arith.select %exact, %zero, %rest : !T
  return %result : !T
}

func.func @modf.f(%x: !T) -> (!T, !T) {
  %whole = math.trunc %x : !T
  %rest = call @remaining(%x, %whole) : (!T, !T) -> !T
  %signed = math.copysign %rest, %x : !T
  return %signed, %whole : !T, !T
}

func.func @fract.f(%x: !T) -> (!T, !T) {
  %zero = arith.constant 0.0 : !T
  %one = arith.constant 1.0 : !T
  %whole = math.floor %x : !T
  %rest = call @remaining(%x, %whole) : (!T, !T) -> !T
  %under_one = call @nextafter.f(%one, %zero) : (!T, !T) -> !T
  %rounded_up = arith.cmpf oeq, %rest, %one : !T
  %fraction = arith.select %rounded_up, %under_one, %rest : !T
  %doubled = arith.addf %x, %x : !T
  %keeps_sign = arith.cmpf oeq, %x, %doubled : !T  // A zero or an infinity.
  %signed = math.copysign %fraction, %x : !T
  %result = arith.select %keeps_sign, %signed, %fraction : !T
  return %result, %whole : !T, !T
}

func.func @nextafter.f(%x: !T, %toward: !T) -> !T {
  %zero = arith.constant 0.0 : !T
  %outward = arith.constant 1 : !I
  %inward = arith.constant -1 : !I
  %rises = arith.cmpf olt, %x, %toward : !T
  %negative = arith.cmpf olt, %x, %zero : !T
  %grows = arith.xori %rises, %negative : i1
  %step = arith.select %grows, %outward, %inward : !I
  %bits = arith.bitcast %x : !T to !I
  %next_bits = arith.addi %bits, %step : !I
  %next = arith.bitcast %next_bits : !I to !T
  %tiny = arith.bitcast %outward : !I to !T
  %first = math.copysign %tiny, %toward : !T
  %at_zero = arith.cmpf oeq, %x, %zero : !T
  %moved = arith.select %at_zero, %first, %next : !T
  %stays = arith.cmpf ueq, %x, %toward : !T
  %nan = arith.cmpf uno, %x, %x : !T
  %still = arith.select %nan, %x, %toward : !T
  %result = arith.select %stays, %still, %moved : !T
  return %result : !T
}

func.func @signbit.f(%x: !T) -> i1 {
  %zero = arith.constant 0 : !I
  %bits = arith.bitcast %x : !T to !I
  %negative = arith.cmpi slt, %bits, %zero : !I
  return %negative : i1
}

// The exponent's bits, which are those of an infinity, are neither all clear nor all set.
func.func @isnormal.f(%x: !T) -> i1 {
  %zero = arith.constant 0.0 : !T
  %none = arith.constant 0 : !I
  %infinity = call @recip.f(%zero) : (!T) -> !T
  %mask = arith.bitcast %infinity : !T to !I
  %bits = arith.bitcast %x : !T to !I
  %exponent = arith.andi %bits, %mask : !I
  %some = arith.cmpi ne, %exponent, %none : !I
  %not_all = arith.cmpi ne, %exponent, %mask : !I
  %normal = arith.andi %some, %not_all : i1
  return %normal : i1
}

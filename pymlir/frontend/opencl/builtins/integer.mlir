// The integer functions. Each holds for any width, so none names one.

func.func @width() -> !T {
  %zero = arith.constant 0 : !T
  %width = math.ctlz %zero : !T
  return %width : !T
}

// The greatest signed value if %x is not negative, and else the least.
func.func @limit_toward(%x: !T) -> !T {
  %ones = arith.constant -1 : !T
  %zero = arith.constant 0 : !T
  %one = arith.constant 1 : !T
  %greatest = arith.shrui %ones, %one : !T
  %least = arith.xori %greatest, %ones : !T
  %negative = arith.cmpi slt, %x, %zero : !T
  %limit = arith.select %negative, %least, %greatest : !T
  return %limit : !T
}

func.func @abs.s(%x: !T) -> !T {
  %zero = arith.constant 0 : !T
  %negated = arith.subi %zero, %x : !T
  %size = arith.maxsi %x, %negated : !T
  return %size : !T
}

func.func @abs.u(%x: !T) -> !T {
  return %x : !T
}

func.func @abs_diff.s(%x: !T, %y: !T) -> !T {
  %high = arith.maxsi %x, %y : !T
  %low = arith.minsi %x, %y : !T
  %gap = arith.subi %high, %low : !T
  return %gap : !T
}

func.func @abs_diff.u(%x: !T, %y: !T) -> !T {
  %high = arith.maxui %x, %y : !T
  %low = arith.minui %x, %y : !T
  %gap = arith.subi %high, %low : !T
  return %gap : !T
}

func.func @add_sat.s(%x: !T, %y: !T) -> !T {
  %zero = arith.constant 0 : !T
  %sum = arith.addi %x, %y : !T
  %fell = arith.cmpi slt, %sum, %x : !T
  %should_fall = arith.cmpi slt, %y, %zero : !T
  %wrapped = arith.xori %fell, %should_fall : i1
  %limit = call @limit_toward(%x) : (!T) -> !T
  %result = arith.select %wrapped, %limit, %sum : !T
  return %result : !T
}

func.func @add_sat.u(%x: !T, %y: !T) -> !T {
  %ones = arith.constant -1 : !T
  %room = arith.xori %x, %ones : !T
  %added = arith.minui %y, %room : !T
  %sum = arith.addi %x, %added : !T
  return %sum : !T
}

func.func @sub_sat.s(%x: !T, %y: !T) -> !T {
  %zero = arith.constant 0 : !T
  %difference = arith.subi %x, %y : !T
  %fell = arith.cmpi slt, %difference, %x : !T
  %should_fall = arith.cmpi sgt, %y, %zero : !T
  %wrapped = arith.xori %fell, %should_fall : i1
  %limit = call @limit_toward(%x) : (!T) -> !T
  %result = arith.select %wrapped, %limit, %difference : !T
  return %result : !T
}

func.func @sub_sat.u(%x: !T, %y: !T) -> !T {
  %taken = arith.minui %x, %y : !T
  %difference = arith.subi %x, %taken : !T
  return %difference : !T
}

// x + y is 2 (x & y) + (x ^ y), and also 2 (x | y) - (x ^ y).
func.func @hadd.s(%x: !T, %y: !T) -> !T {
  %one = arith.constant 1 : !T
  %shared = arith.andi %x, %y : !T
  %differing = arith.xori %x, %y : !T
  %half = arith.shrsi %differing, %one : !T
  %mean = arith.addi %shared, %half : !T
  return %mean : !T
}

func.func @hadd.u(%x: !T, %y: !T) -> !T {
  %one = arith.constant 1 : !T
  %shared = arith.andi %x, %y : !T
  %differing = arith.xori %x, %y : !T
  %half = arith.shrui %differing, %one : !T
  %mean = arith.addi %shared, %half : !T
  return %mean : !T
}

func.func @rhadd.s(%x: !T, %y: !T) -> !T {
  %one = arith.constant 1 : !T
  %any = arith.ori %x, %y : !T
  %differing = arith.xori %x, %y : !T
  %half = arith.shrsi %differing, %one : !T
  %mean = arith.subi %any, %half : !T
  return %mean : !T
}

func.func @rhadd.u(%x: !T, %y: !T) -> !T {
  %one = arith.constant 1 : !T
  %any = arith.ori %x, %y : !T
  %differing = arith.xori %x, %y : !T
  %half = arith.shrui %differing, %one : !T
  %mean = arith.subi %any, %half : !T
  return %mean : !T
}

func.func @clamp.s(%x: !T, %low: !T, %high: !T) -> !T {
  %raised = arith.maxsi %x, %low : !T
  %result = arith.minsi %raised, %high : !T
  return %result : !T
}

func.func @clamp.u(%x: !T, %low: !T, %high: !T) -> !T {
  %raised = arith.maxui %x, %low : !T
  %result = arith.minui %raised, %high : !T
  return %result : !T
}

func.func @mul_hi.s(%x: !T, %y: !T) -> !T {
  %low, %high = arith.mulsi_extended %x, %y : !T
  return %high : !T
}

func.func @mul_hi.u(%x: !T, %y: !T) -> !T {
  %low, %high = arith.mului_extended %x, %y : !T
  return %high : !T
}

func.func @mad_hi.s(%x: !T, %y: !T, %z: !T) -> !T {
  %high = call @mul_hi.s(%x, %y) : (!T, !T) -> !T
  %sum = arith.addi %high, %z : !T
  return %sum : !T
}

func.func @mad_hi.u(%x: !T, %y: !T, %z: !T) -> !T {
  %high = call @mul_hi.u(%x, %y) : (!T, !T) -> !T
  %sum = arith.addi %high, %z : !T
  return %sum : !T
}

func.func @mad24.i(%x: !T, %y: !T, %z: !T) -> !T {
  %product = arith.muli %x, %y : !T
  %sum = arith.addi %product, %z : !T
  return %sum : !T
}

// The sum is taken in two words. It fits in one if the high word only repeats the low one's sign.
func.func @mad_sat.s(%x: !T, %y: !T, %z: !T) -> !T {
  %zero = arith.constant 0 : !T
  %low, %high = arith.mulsi_extended %x, %y : !T
  %sum = arith.addi %low, %z : !T
  %carries = arith.cmpi ult, %sum, %low : !T
  %carry = arith.extui %carries : i1 to !T
  %z_negative = arith.cmpi slt, %z, %zero : !T
  %z_high = arith.extsi %z_negative : i1 to !T
  %highs = arith.addi %high, %z_high : !T
  %top = arith.addi %highs, %carry : !T
  %negative = arith.cmpi slt, %sum, %zero : !T
  %sign = arith.extsi %negative : i1 to !T
  %fits = arith.cmpi eq, %top, %sign : !T
  %limit = call @limit_toward(%top) : (!T) -> !T
  %result = arith.select %fits, %sum, %limit : !T
  return %result : !T
}

func.func @mad_sat.u(%x: !T, %y: !T, %z: !T) -> !T {
  %zero = arith.constant 0 : !T
  %ones = arith.constant -1 : !T
  %low, %high = arith.mului_extended %x, %y : !T
  %sum = call @add_sat.u(%low, %z) : (!T, !T) -> !T
  %fits = arith.cmpi eq, %high, %zero : !T
  %result = arith.select %fits, %sum, %ones : !T
  return %result : !T
}

func.func @rotate.i(%x: !T, %count: !T) -> !T {
  %one = arith.constant 1 : !T
  %width = call @width() : () -> !T
  %mask = arith.subi %width, %one : !T
  %rest = arith.subi %width, %count : !T
  %left = arith.andi %count, %mask : !T
  %right = arith.andi %rest, %mask : !T
  %high = arith.shli %x, %left : !T
  %low = arith.shrui %x, %right : !T
  %result = arith.ori %high, %low : !T
  return %result : !T
}

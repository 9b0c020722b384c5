"""An access outside its array raises, at its line, and an access inside never does."""

import random

import numpy as np
import pytest

import pymlir
from pymlir.opencl import Program

ROW, MATRIX = "memref<?xi32>", "memref<?x?xi32>"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(9))


def random_nest(rng, in_kernel):
    """MLIR and Python for loops and conditions around accesses of `a`, with `p`, `q` and `r`."""
    names, mlir, python, depth = ["p", "q", "r"], [], [], 0
    if in_kernel:
        mlir.append(
            "gpu.launch blocks(%b, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1) "
            "threads(%t, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) {"
        )
        python.append("for b, t in [(b, t) for b in range(2) for t in range(4)]:")
        names, depth = [*names, "b", "t"], 1
    closers = ["gpu.terminator }"] * in_kernel

    def pick():
        return rng.choice([*names, *names[-2:], f"c{rng.randrange(4)}"])

    def compute():
        name, a, b = f"v{len(mlir)}", names[-1], pick()
        op, formula = rng.choice(
            [("addi", "{} + {}")] * 3
            + [("subi", "{} - {}"), ("muli", "{} * {}"), ("minsi", "min({}, {})")]
            + [("divui", "{} % 2**64 // {}"), ("remui", "{} % 2**64 % {}")]
        )
        b = f"c{rng.randrange(2, 5)}" if op.endswith("ui") else b
        mlir.append(f"%{name} = arith.{op} %{a}, %{b} : index")
        python.append(" " * depth + f"{name} = signed({formula.format(a, b)})")
        names.append(name)
        return name

    for _ in range(rng.randrange(1, 4)):
        if rng.random() < 0.7:
            name, lower, upper = f"i{len(mlir)}", rng.choice(["c0", "c1", "q"]), pick()
            upper = upper if upper[0] != "v" else "p"
            step = rng.choice(["c1", "c1", "c3", "s"])
            mlir.append(f"scf.for %{name} = %{lower} to %{upper} step %{step} {{")
            python.append(" " * depth + f"for {name} in range({lower}, {upper}, {step}):")
            names.append(name)
        else:
            a, b, (word, sign) = names[-1], pick(), rng.choice([("slt", "<"), ("sge", ">=")])
            mlir.append(f"%if{len(mlir)} = arith.cmpi {word}, %{a}, %{b} : index")
            mlir.append(f"scf.if %if{len(mlir) - 1} {{")
            python.append(" " * depth + f"if {a} {sign} {b}:")
        depth += 1
        closers.append("}")
        for _ in range(rng.randrange(1, 3)):
            at = compute() if rng.random() < 0.8 else names[-1]
            mlir.append(f"memref.store %one, %a[%{at}] : {ROW}")
            python.append(" " * depth + f"touched.add({at})")
    return "\n".join(mlir + closers[::-1]), "\n".join(python)


@pytest.mark.parametrize("in_kernel", [False, True])
def test_random_nests_raise_just_when_python_would(in_kernel):
    rng = random.Random(in_kernel)
    nests = [random_nest(rng, in_kernel) for _ in range(12 if in_kernel else 40)]
    program = pymlir.compile(
        "\n".join(
            f"func.func @f{n}(%a: {ROW}, %p: index, %q: index, %r: index, %s: index) {{\n"
            f"{CONSTANTS}%one = arith.constant 1 : i32\n{body}\nreturn }}"
            for n, (body, _) in enumerate(nests)
        )
    )
    for number, (body, python) in enumerate(nests):
        for _ in range(12):
            given = [
                rng.randrange(-1, 7),
                rng.randrange(-1, 4),
                rng.randrange(4),
                rng.randrange(1, 4),
            ]
            scope = {f"c{n}": n for n in range(9)} | dict(zip("pqrs", given, strict=True))
            scope |= {"touched": set(), "signed": lambda n: (n + 2**63) % 2**64 - 2**63}
            exec(python, scope)
            touched = scope["touched"]
            needed = min(max(touched, default=-1) + 1, 400)
            for size in {max(needed, 0), max(needed - 1, 0)}:
                room = np.zeros(size + 800, np.int32)
                if all(0 <= each < size for each in touched):
                    program[f"f{number}"](room[400:-400], *given)
                    assert set(np.flatnonzero(room) - 400) == touched, (body, given)
                else:
                    with pytest.raises(pymlir.MLIRError, match="out of bounds(.|\n)*memref.store"):
                        program[f"f{number}"](room[400:-400], *given)
                    assert not room[:400].any() and not room[-400:].any(), (body, given)


ACCESSES = {
    "memref.store %x, %m[%c0, %i] : {M}": 4,
    "%r = memref.atomic_rmw addi %x, %m[%i, %c0] : (i32, {M}) -> i32": 3,
    "%s = memref.subview %m[%i, 0] [1, 2] [1, 1] : {M} to {S}\nmemref.store %x, %s[%c1] : {S}": 3,
    "%s = memref.subview %m[%i, 0] [1, 2] [1, 1] : {M} to {S}\n"
    "linalg.fill ins(%x : i32) outs(%s : {S})": 3,
    "%s = memref.reinterpret_cast %m to offset: [%i], sizes: [2], strides: [1] : {M} to {S}\n"
    "memref.store %x, %s[%c1] : {S}": 11,
    "vector.store %v, %m[%c1, %i] : {M}, {V}": 4,
    "vector.store %v, %m[%c2, %i] : {M}, {V}": 1,
    "vector.transfer_write %v, %m[%c0, %i] {{in_bounds = [true]}} : {V}, {M}": 1,
    "vector.transfer_write %v, %m[%i, %c2] : {V}, {M}": 3,
    "vector.transfer_write %v, %m[%c2, %i], %two {{in_bounds = [true]}} : {V}, {M}": 3,
    "vector.mask %two {{ vector.transfer_write %v, %m[%i, %c0] {{in_bounds = [true], "
    "permutation_map = affine_map<(a, b) -> (a)>}} : {V}, {M} }} : vector<4xi1>": 2,
    "vector.maskedstore %m[%c2, %i], %two, %v : {M}, vector<4xi1>, {V}": 3,
    "vector.compressstore %m[%c2, %i], %two, %v : {M}, vector<4xi1>, {V}": 3,
    "vector.scatter %m[%c2, %i][%v], %two, %v : {M}, {V}, vector<4xi1>, {V}": 3,
}


def test_each_kind_of_access_stops_at_the_edge():
    """With the first `%i` that is too large for a 3 x 4 array."""
    types = {"M": MATRIX, "S": "memref<2xi32, strided<[1], offset: ?>>", "V": "vector<4xi32>"}
    program = pymlir.compile(
        "".join(
            f"""func.func @f{n}(%m: {MATRIX}, %i: index) {{ {CONSTANTS}
              %x = arith.constant 1 : i32
              %v = arith.constant dense<1> : vector<4xi32>
              %two = vector.constant_mask [2] : vector<4xi1>
              {access.format(**types)}
              return
            }}"""
            for n, access in enumerate(ACCESSES)
        )
    )
    for number, (access, limit) in enumerate(ACCESSES.items()):
        room = np.zeros((5, 4), np.int32)
        program[f"f{number}"](room[:3], limit - 1)
        with pytest.raises(pymlir.MLIRError, match="out of bounds") as raised:
            program[f"f{number}"](room[:3], limit)
        assert access.format(**types).splitlines()[-1] in str(raised.value)
        assert room[:3].any() and not room[3:].any(), access


def test_check_false_drops_the_tests():
    text = f"func.func @f(%m: {ROW}, %i: index) -> i32 {{ %x = memref.load %m[%i] : {ROW} return %x : i32 }}"
    room = np.arange(8, dtype=np.int32)
    assert pymlir.compile(text, check=False).f(room[:4], 5) == 5
    with pytest.raises(pymlir.MLIRError, match="index 0 is 5, and the size is 4"):
        pymlir.compile(text).f(room[:4], 5)


def test_what_a_loop_prints_comes_before_its_failure(capfd):
    program = pymlir.compile(f"""func.func @f(%m: {ROW}) {{
      affine.for %i = 0 to 99 {{
        %x = affine.load %m[%i] : {ROW}
        vector.print %x : i32
      }}
      return
    }}""")
    with pytest.raises(pymlir.MLIRError, match="index 0 is 2"):
        program.f(np.array([7, 8], np.int32))
    assert capfd.readouterr().out == "7\n8\n"


@pytest.mark.parametrize("type", ["int", "uint", "uchar"])
def test_subscripts_that_may_wrap_around(type):
    kernel = (
        Program(f"""kernel void k(global int *x, {type} start, int n) {{
        int sum = 0;
        for (int i = 0; i < n; i++) sum += x[({type}) (start + i + get_global_id(0))];
        x[get_global_id(0)] = sum;
    }}""")
        .build()
        .k
    )
    x = np.ones(256, np.int32)
    kernel(16, 16, x, 200, 41)
    if type == "uchar":
        kernel(16, 16, x, 200, 500)
    with pytest.raises(pymlir.MLIRError, match="out of bounds"):
        kernel(16, 16, x[:255], 200, 41)


def test_shapes_that_disagree_raise_before_anything_is_written():
    program = pymlir.compile(f"""
    func.func @matmul(%a: {MATRIX}, %b: {MATRIX}, %c: {MATRIX}) {{
      linalg.matmul ins(%a, %b : {MATRIX}, {MATRIX}) outs(%c : {MATRIX})
      return
    }}
    func.func @convolve(%a: {MATRIX}, %b: {MATRIX}, %c: {MATRIX}) {{
      linalg.conv_2d ins(%a, %b : {MATRIX}, {MATRIX}) outs(%c : {MATRIX})
      return
    }}
    func.func @copy(%a: {MATRIX}, %b: {MATRIX}, %c: {MATRIX}) {{
      memref.copy %a, %c : {MATRIX} to {MATRIX}
      return
    }}
    func.func @cast(%a: {MATRIX}, %b: {MATRIX}, %c: {MATRIX}) {{
      %d = memref.cast %c : {MATRIX} to memref<9x4xi32>
      %x = arith.constant 1 : i32
      linalg.fill ins(%x : i32) outs(%d : memref<9x4xi32>)
      return
    }}""")
    c = np.zeros((4, 4), np.int32)
    for name, a, b, cause in [
        ("matmul", (4, 3), (5, 4), "dimension 0 of operand 1 .* they are 5 and 3"),
        ("matmul", (3, 4), (4, 4), "dimension 0 of operand 2 .* they are 4 and 3"),
        ("convolve", (6, 5), (3, 3), "index 1 of operand 0 is 5, and the size is 5"),
        ("copy", (4, 5), (1, 1), "they are 5 and 4"),
        ("cast", (1, 1), (1, 1), "they are 4 and 9"),
    ]:
        with pytest.raises(pymlir.MLIRError, match=cause):
            program[name](np.ones(a, np.int32), np.ones(b, np.int32), c)
    program.convolve(np.ones((1, 1), np.int32), np.ones((0, 3), np.int32), c)
    assert not c.any()
    program.convolve(np.ones((6, 6), np.int32), np.ones((3, 3), np.int32), c)
    assert (c == 9).all()


def test_a_result_on_the_stack_is_refused():
    with pytest.raises(pymlir.MLIRError, match=r"4:7: error: .* stack(.|\n)*2:12: note"):
        pymlir.compile(f"""func.func @f() -> {ROW} {{
      %m = memref.alloca() : memref<4xi32>
      %r = memref.cast %m : memref<4xi32> to {ROW}
      return %r : {ROW}
    }}""")


@pytest.mark.parametrize("stored", ["%t", "%half"])
def test_lanes_that_store_different_values_in_one_element_are_refused(stored):
    text = """func.func @f(%O: memref<4xindex>) {
      %c4 = arith.constant 4 : index
      air.herd tile (%pe) in (%n = %c4) args(%o = %O) : memref<4xindex> {
        %t = gpu.thread_id x
        %c2 = arith.constant 2 : index
        %half = arith.divui %t, %c2 : index
        memref.store STORED, %o[%pe] : memref<4xindex>
      }
      return
    }""".replace("STORED", stored)
    with pytest.raises(pymlir.MLIRError, match=r"7:9: error: .*--wave-size 1"):
        pymlir.compile(text)
    pymlir.compile(text, wave_size=1).f(out := np.zeros(4, np.int64))
    assert out.tolist() == ([0, 1, 2, 3] if stored == "%t" else [0, 0, 1, 1])


@pytest.mark.parametrize(
    "access",
    [
        "%at = arith.addi %lane, %past : vector<1xindex>\n"
        "xegpu.store %v, %m[%at], %on : vector<1xf32>, memref<?xf32>, vector<1xindex>, vector<1xi1>",
        "%d = xegpu.create_nd_tdesc %m, shape: [32], strides: [1] : memref<?xf32> -> !xegpu.tensor_desc<16xf32>\n"
        "xegpu.store_nd %v, %d[16] : vector<1xf32>, !xegpu.tensor_desc<16xf32>",
    ],
)
def test_xegpu_accesses_that_no_surface_bounds(access):
    program = pymlir.compile(f"""func.func @f(%m: memref<?xf32>) {{
      %c1 = arith.constant 1 : index
      %c16 = arith.constant 16 : index
      gpu.launch blocks(%b, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%t, %ty, %tz) in (%sx = %c16, %sy = %c1, %sz = %c1) {{
        %lane = vector.broadcast %t : index to vector<1xindex>
        %past = arith.constant dense<16> : vector<1xindex>
        %on = arith.constant dense<true> : vector<1xi1>
        %v = arith.constant dense<1.0> : vector<1xf32>
        {access}
        gpu.terminator
      }}
      return
    }}""")
    room = np.zeros(32, np.float32)
    with pytest.raises(pymlir.MLIRError, match="out of bounds"):
        program.f(room[:31])
    assert not room[31]
    program.f(room)
    assert room.tolist() == [0] * 16 + [1] * 16

import numpy as np
import pytest

import pymlir
from tests.support import refused, same_as_upstream

UNARY = {
    "abs": np.abs, "angle": np.angle, "conj": np.conj, "cos": np.cos, "exp": np.exp,
    "expm1": lambda z: 2 * np.sinh(z / 2) * np.exp(z / 2), "im": np.imag, "log": np.log,
    "log1p": lambda z: 2 * np.arctanh(z / (2 + z)), "neg": np.negative, "re": np.real,
    "rsqrt": lambda z: 1 / np.sqrt(z), "sign": lambda z: z / abs(z), "sin": np.sin,
    "sqrt": np.sqrt, "tan": np.tan, "tanh": np.tanh,
}  # fmt: skip
BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power,
    "atan2": lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)),
    "eq": np.equal, "neq": np.not_equal,
}  # fmt: skip
RESULTS = dict.fromkeys(["abs", "angle", "im", "re"], "f32") | dict.fromkeys(["eq", "neq"], "i1")


def function(name):
    result, whole = RESULTS.get(name, "complex<f32>"), "tensor<?xcomplex<f32>>"
    return f"""
    func.func @{name}(%a: {whole}, %b: {whole}) -> tensor<?x{result}> {{
      %zero = arith.constant 0 : index
      %size = tensor.dim %a, %zero : {whole}
      %r = tensor.generate %size {{ ^bb0(%i: index):
        %x = tensor.extract %a[%i] : {whole}
        %y = tensor.extract %b[%i] : {whole}
        %z = complex.{name} %x{", %y" * (name in BINARY)} : complex<f32>
        tensor.yield %z : {result}
      }} : tensor<?x{result}>
      return %r : tensor<?x{result}>
    }}"""


TEXT = "".join(map(function, UNARY | BINARY))


@pytest.fixture(scope="module")
def program():
    return pymlir.compile(pymlir.parse(TEXT))


@pytest.mark.parametrize("name", UNARY | BINARY)
def test_functions_match_numpy(program, name):
    random = np.random.default_rng(0)
    parts = random.normal(size=(2, 200, 2)) * 10 ** random.uniform(-6, 0.5, (2, 200, 1))
    a, b = parts.astype(np.float32).view(np.complex64)[..., 0]
    b[:5] = a[:5]
    wide = a.astype(complex), b.astype(complex)
    wanted = UNARY[name](wide[0]) if name in UNARY else BINARY[name](*wide)
    tolerance = {"rtol": 2e-5, "atol": 1e-6} if name in ("pow", "atan2") else {"rtol": 1e-6}
    np.testing.assert_allclose(getattr(program, name)(a, b), wanted, **tolerance)


@pytest.mark.parametrize(
    ("name", "a", "b", "wanted"),
    [
        ("abs", 3e30 + 4e30j, 0, 5e30),
        ("abs", complex(np.inf, np.nan), 0, np.inf),
        ("div", 1e30 + 1e30j, 1e30 + 1e30j, 1),
        ("div", 1 + 1j, 0, complex(np.inf, np.inf)),
        ("div", 1 + 1j, complex(np.inf, np.inf), 0),
        ("sqrt", -4, 0, 2j),
        ("sqrt", complex(-4, -0.0), 0, -2j),
        ("sqrt", 0, 0, 0),
        ("sqrt", -np.inf, 0, complex(0, np.inf)),
        ("exp", np.inf, 0, np.inf),
        ("tanh", 100 + 1j, 0, 1),
        ("log", 0, 0, -np.inf),
        ("pow", 0, 0, 1),
        ("pow", 0, 2, 0),
    ],
)
def test_edges(program, name, a, b, wanted):
    found = getattr(program, name)(np.complex64([a]), np.complex64([b]))
    np.testing.assert_allclose(found, [wanted], rtol=1e-6)


def test_constants_and_bitcasts_run():
    program = pymlir.compile(
        pymlir.parse("""
        func.func @f(%bits: i64) -> (i64, tensor<2xcomplex<f32>>) {
          %z = complex.bitcast %bits : i64 to complex<f32>
          %i = complex.constant [0.0 : f32, 1.0 : f32] : complex<f32>
          %turned = complex.mul %z, %i : complex<f32>
          %back = complex.bitcast %turned : complex<f32> to i64
          %pair = arith.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>
          return %back, %pair : i64, tensor<2xcomplex<f32>>
        }""")
    )
    bits, pair = program.f(int(np.complex64(1 + 2j).view(np.int64)))
    assert np.int64(bits).view(np.complex64) == -2 + 1j
    assert list(pair) == [1 + 2j, 3 + 4j]


def test_syntax_is_upstreams():
    same_as_upstream(TEXT)
    same_as_upstream("""
    func.func @f(%n: i32, %x: f32) attributes {a.b = #complex.number<:f32 1.0, -2.5>} {
      %c = complex.constant [1.0 : f32, 2.0 : f32] : complex<f32>
      %z = complex.create %x, %x : complex<f32>
      %p = complex.powi %z, %n fastmath<fast> : complex<f32>, i32
      %q = complex.mul %p, %c fastmath<contract> : complex<f32>
      %b = complex.bitcast %q : complex<f32> to f64
      return
    }""")


def test_parts_must_have_the_element_type():
    refused("%c = complex.constant [1.0, 2.0] : complex<f32>", "two numbers of type 'f32'")

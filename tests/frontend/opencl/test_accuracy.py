"""The math functions against the specification's ULP limits and its edge cases."""

from math import inf, nan

import numpy as np
import pytest

from tests.frontend.opencl.test_builtins import DTYPES, apply

mp = pytest.importorskip("mpmath").mp
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# By call: the limit in ULP, and the exact function.
LIMITS = {
    **{f"{name}(x)": (limit, getattr(mp, name)) for limit, names in {
        3: "exp expm1 log log10 sqrt", 2: "log1p", 5: "atan atanh tan tanh", 16: "erf",
        4: "acos acosh asin asinh cos cosh cospi sin sinh sinpi",
    }.items() for name in names.split()},
    "erfc(x)": (16, lambda x: mp.erfc(min(x, 50))), "tgamma(x)": (16, mp.gamma),
    "cbrt(x)": (2, lambda x: mp.sign(x) * mp.cbrt(abs(x))), "rsqrt(x)": (2, lambda x: x**-0.5),
    "exp2(x)": (3, lambda x: 2**x), "exp10(x)": (3, lambda x: 10**x),
    "log2(x)": (3, lambda x: mp.log(x, 2)), "tanpi(x)": (6, lambda x: mp.sinpi(x) / mp.cospi(x)),
    "acospi(x)": (5, lambda x: mp.acos(x) / mp.pi), "asinpi(x)": (5, lambda x: mp.asin(x) / mp.pi),
    "atanpi(x)": (5, lambda x: mp.atan(x) / mp.pi), "pown(x, -7)": (16, lambda x: x**-7),
    "rootn(x, 3)": (16, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "rootn(x, -6)": (16, lambda x: 1 / mp.root(x, 6)), "hypot(x, y)": (4, mp.hypot),
    "atan2(x, y)": (6, mp.atan2), "atan2pi(x, y)": (6, lambda x, y: mp.atan2(x, y) / mp.pi),
    "pow(fabs(x), y)": (16, lambda x, y: abs(x) ** y), "powr(fabs(x), y)": (16, lambda x, y: abs(x) ** y),
    "degrees(x)": (2, mp.degrees), "radians(x)": (2, mp.radians),
}  # fmt: skip
BOUNDED = ("exp", "cosh", "sinh", "tgamma")


def worst_errors(type, count, local):
    """In ULP, over arguments of all sizes."""
    info, random = np.finfo(DTYPES[type]), np.random.default_rng(0)
    spans = [
        random.uniform(-reach, reach, count) for reach in (1, 14, 180 if info.bits > 32 else 40)
    ]
    far = 2 ** random.uniform(info.minexp - info.nmant, info.maxexp, count)
    x = np.concatenate([*spans, far * random.choice([-1, 1], count)]).astype(info.dtype)
    y = random.uniform(-20, 20, x.size).astype(info.dtype)
    errors = {}
    for text, found in apply(list(LIMITS), type, [x, y], local=local).items():
        worst = 0
        for value, *given in zip(found.tolist(), x.tolist(), y.tolist(), strict=True):
            if text.startswith(BOUNDED) and abs(given[0]) > 2000:
                continue
            try:
                with mp.workprec(100):
                    exact = LIMITS[text][1](*map(mp.mpf, given[: 1 + text.endswith("y)")]))
            except (ValueError, ZeroDivisionError):  # A pole.
                continue
            if isinstance(exact, mp.mpc):
                assert np.isnan(value), (text, given)
            elif value != (rounded := info.dtype.type(float(exact))):
                error = float(abs(value - exact) / float(np.spacing(abs(rounded))))
                worst = max(worst, inf if np.isnan(error) else error)
        errors[text] = worst
    return errors


@pytest.mark.parametrize(("type", "local"), [("float", 16), ("double", 1)])
def test_within_the_limits(type, local):
    errors = worst_errors(type, 32, local)
    assert {text: error for text, error in errors.items() if error > LIMITS[text][0]} == {}


# By call: its arguments, then its result.
EDGES = {
    "powr(x, y)": [
        (-2, 2, nan), (0, 0, nan), (inf, 0, nan), (1, inf, nan), (1, nan, nan), (nan, 0, nan),
        (-0.0, -3, inf), (-0.0, 3, 0.0), (1, 5, 1), (3, 0, 1), (0, -inf, inf), (0.5, inf, 0.0),
    ],
    "pow(x, y)": [(-0.0, -inf, inf), (nan, 0, 1), (1, nan, 1), (-2, 3, -8), (-0.0, 3, -0.0)],
    "pown(x, (int)y)": [(nan, 0, 1), (-0.0, -3, -inf), (-0.0, -2, inf), (-0.0, 3, -0.0)],
    "rootn(x, (int)y)": [
        (-0.0, -3, -inf), (-0.0, -2, inf), (-0.0, 2, 0.0), (-0.0, 3, -0.0), (-4, 2, nan),
        (2, 0, nan), (inf, 3, inf), (-inf, -3, -0.0),
    ],
    "cbrt(x)": [(-0.0, -0.0), (-inf, -inf), (27, 3)],
    "sinpi(x)": [(-0.0, -0.0), (3, 0.0), (-3, -0.0), (2, 0.0), (-2, -0.0), (inf, nan)],
    "cospi(x)": [(0, 1), (1.5, 0.0), (-0.5, 0.0), (inf, nan)],
    "tanpi(x)": [(2, 0.0), (-2, -0.0), (3, -0.0), (-3, 0.0), (0.5, inf), (1.5, -inf), (-0.5, -inf)],
    "atan2pi(x, y)": [(-0.0, -0.0, -1), (-0.0, 0, -0.0), (inf, -inf, 0.75), (-1, 0, -0.5)],
    "atanpi(x)": [(-inf, -0.5), (-0.0, -0.0)], "acospi(x)": [(1, 0.0), (2, nan)],
    "fract(x, &t)": [(-0.0, -0.0), (-inf, -0.0), (inf, 0.0), (-3, 0.0), (nan, nan)],
    "tgamma(x)": [(-0.0, -inf), (-2, nan), (-inf, nan), (inf, inf), (6, 120), (500, inf), (-500.5, -0.0)],
    "lgamma(x)": [(1, 0.0), (2, 0.0), (-3, inf), (0, inf), (-inf, inf)],
    "(lgamma_r(x, &e), e)": [(0, 0), (-3, 0), (-0.5, -1), (-1.5, 1), (2, 1)],
    "exp10(x)": [(-0.0, 1), (-inf, 0.0), (inf, inf)], "ceil(x)": [(-0.5, -0.0)],
    "exp(x)": [(-inf, 0.0), (inf, inf), (nan, nan), (1000, inf), (-1000, 0.0), (0, 1)],
    "log(x)": [(-0.0, -inf), (-1, nan), (inf, inf), (nan, nan), (1, 0.0)],
    "sin(x)": [(-0.0, -0.0), (inf, nan)], "cos(x)": [(0, 1), (nan, nan)],
    "round(x)": [(-0.25, -0.0)], "fdim(x, y)": [(1, nan, nan)], "fmod(x, y)": [(0, nan, nan)],
    "remainder(x, y)": [(inf, 1, nan), (1, 0, nan), (-4, 2, -0.0), (3, inf, 3)],
    "expm1(x)": [(-0.0, -0.0), (-inf, -1)], "log1p(x)": [(-0.0, -0.0), (-1, -inf)],
}  # fmt: skip


@pytest.mark.parametrize("type", ["float", "double"])
def test_edge_cases(type):
    rows = [(text, row) for text, cases in EDGES.items() for row in cases]
    rows += rows[: -len(rows) % 16]
    inputs = [[row[0] for _, row in rows], [row[-2] for _, row in rows]]
    found = apply(list(EDGES), type, inputs, local=16 if type == "float" else 1)
    outcomes = [(text, row, found[text][at].item()) for at, (text, row) in enumerate(rows)]
    assert [each for each in outcomes if repr(float(each[1][-1])) != repr(each[2])] == []

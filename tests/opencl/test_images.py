"""Images and samplers, beside the specification's formulas in NumPy."""

from itertools import product

import numpy as np
import pytest

from pymlir import MLIRError
from pymlir.opencl import Image, Program, Sampler
from tests.opencl.programs import built

TARGETS = ["cpu", "cuda"]
RANDOM = np.random.default_rng(0)


def sampled(texels, point, sampler):
    """Texels have their channels last, and the point has x first."""
    axes = []
    for s, size in zip(point, texels.shape[-2::-1], strict=True):
        s = {"REPEAT": s % 1, "MIRRORED_REPEAT": abs(s - 2 * round(s / 2))}.get(
            sampler.addressing, s
        )
        u = s * size if sampler.normalized_coords else s
        low, share = divmod(u - 0.5, 1) if sampler.filter == "LINEAR" else (u // 1, 0)
        taps = np.array([low, low + 1], int)
        if sampler.addressing != "CLAMP":
            taps = taps % size if sampler.addressing == "REPEAT" else taps.clip(0, size - 1)
        axes.append(
            [(at, w * (0 <= at < size)) for at, w in zip(taps, (1 - share, share), strict=True)]
        )
    total = np.zeros(4)
    for corner in product(*axes):
        position, weights = zip(*corner, strict=True)
        if weight := np.prod(weights):
            total += weight * texels[position[::-1]]
    return total


@pytest.mark.parametrize("where", TARGETS)
@pytest.mark.parametrize(
    ("kind", "shape", "swizzle", "sampler"),
    [
        ("1d", (5,), "x", Sampler(True, "MIRRORED_REPEAT", "LINEAR")),
        ("1d", (5,), "x", Sampler(True, "REPEAT")),
        ("2d", (3, 5), "xy", Sampler(True, "REPEAT", "LINEAR")),
        ("2d", (3, 5), "xy", Sampler(True, "MIRRORED_REPEAT")),
        ("2d", (3, 5), "xy", Sampler(False, "CLAMP", "LINEAR")),
        ("3d", (2, 3, 5), "xyzw", Sampler(True, "CLAMP_TO_EDGE", "LINEAR")),
        ("3d", (2, 3, 5), "xyzw", Sampler(False, "CLAMP")),
        ("2d_array", (2, 3, 5), "xyzw", Sampler(False, "CLAMP_TO_EDGE", "LINEAR")),
        ("1d_array", (3, 5), "xy", Sampler()),
    ],
)
def test_sampling(kind, shape, swizzle, sampler, where):
    source = f"""kernel void k(image{kind}_t image, sampler_t sampler, global float4 *points) {{
        int i = get_global_id(0); points[i] = read_imagef(image, sampler, points[i].{swizzle}); }}"""
    texels = RANDOM.random((*shape, 4), np.float32)
    points = RANDOM.uniform(-1.5, 3.5, (64, 4)).astype(np.float32)
    if "array" in kind:
        layers = np.rint(points[:, len(shape) - 1]).clip(0, shape[0] - 1).astype(int)
        expected = [
            sampled(texels[n], p[: len(shape) - 1], sampler)
            for n, p in zip(layers, points, strict=True)
        ]
    else:
        expected = [sampled(texels, each[: len(shape)], sampler) for each in points]
    built(source, where).k(64, None, Image(texels), sampler, points)
    np.testing.assert_allclose(points, expected, atol=1e-5)


COPIES = "".join(
    f"""kernel void {type}s(image1d_buffer_t from, write_only image1d_t to, global {type}4 *seen) {{
        int i = get_global_id(0);
        write_image{suffix}(to, i, seen[i]); seen[i] = read_image{suffix}(from, i); }}"""
    for type, suffix in (("float", "f"), ("int", "i"), ("uint", "ui"))
)


@pytest.mark.parametrize("where", TARGETS)
def test_formats(where):
    program = built(COPIES, where)
    for dtype, order, type in [
        ("u1", "BGRA", "f4"), ("i1", "RG", "f4"), ("u2", "A", "f4"), ("f2", "LUMINANCE", "f4"),
        ("u1", "sRGBA", "f4"), ("i2", "R", "i4"), ("u1", "ARGB", "u4"),
    ]:  # fmt: skip
        letters = {"LUMINANCE": "R", "sRGBA": "RGBA"}.get(order, order)
        places = ["RGBA".index(each) for each in letters]
        limits = np.finfo(dtype) if dtype == "f2" else np.iinfo(dtype)
        scale = limits.max if type == "f4" and dtype != "f2" else 1
        texels = RANDOM.uniform(int(limits.min), int(limits.max), (15, len(places))).astype(dtype)
        colours = (
            RANDOM.uniform(-1.2 * (type != "u4"), 1.2, (16, 4)) * min(limits.max, 5e4) / scale
        ).astype(type)
        read, stored = np.tile([0.0, 0, 0, 1], (16, 1)), colours.astype(float)
        read[:15, places], read[15, places] = (
            np.maximum(texels / scale, -1 if scale > 1 else -np.inf),
            0,
        )
        if order == "LUMINANCE":
            read[:, 1:3] = read[:, :1]
        if order == "sRGBA":
            c, d = read[:, :3], stored[:, :3].clip(0, 1)
            read[:, :3] = np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4)
            stored[:, :3] = np.where(d < 0.0031308, 12.92 * d, 1.055 * d ** (1 / 2.4) - 0.055)
        stored = stored[:15, places] * scale
        stored = stored if dtype == "f2" else np.rint(stored).clip(limits.min, limits.max)
        written = np.zeros_like(texels)
        kernel = {"f4": program.floats, "i4": program.ints, "u4": program.uints}[type]
        kernel(16, None, Image(texels, order), Image(written, order), colours)
        np.testing.assert_allclose(colours, read, 1e-5, err_msg=order)
        np.testing.assert_array_equal(written, stored.astype(dtype), order)


def test_queries_helpers_and_read_write():
    source = """const sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
    float at(image2d_depth_t image, sampler_t s, int x) { return read_imagef(image, s, (int2)(x, 1)); }
    kernel void k(image2d_depth_t depth, read_write image2d_array_t sums, global int *facts) {
        int4 place = (int4)(get_global_id(0), 0, 1, 0);
        write_imagef(sums, place, read_imagef(sums, place) + at(depth, edge, place.x));
        vstore2(get_image_dim(depth), 0, facts);
        facts[2] = get_image_array_size(sums);
        facts[3] = get_image_channel_order(sums) == CLK_R;
        facts[4] = get_image_channel_data_type(depth) == CLK_FLOAT;
    }"""
    depth, sums = np.arange(6, dtype=np.float32).reshape(2, 3), np.ones((2, 1, 5), np.float32)
    kernel, facts = Program(source).build("-cl-std=CL2.0").k, np.zeros(5, np.int32)
    kernel(5, None, Image(depth), Image(sums), facts)
    assert (sums.ravel().tolist(), facts.tolist()) == ([1] * 5 + [4, 5, 6, 6, 6], [3, 2, 2, 1, 1])


def test_a_wrong_image_raises_before_the_launch():
    kernel, seen = Program(COPIES).build().floats, np.zeros((4, 4), np.float32)
    for image, cause in {
        Image(np.zeros(4, np.int32)): "is SIGNED_INT32, but the kernel accesses it with ._imagef",
        Image(np.zeros(4, np.uint8), "R", "UNSIGNED_INT8"): "is UNSIGNED_INT8, but",
        Image(np.zeros(4, np.float32), "R", "HALF_FLOAT"): "holds float32, which is not HALF_FLOAT",
        Image(np.zeros(4)): "holds float64",
        Image(np.zeros((4, 3), np.float32)): "has 3 channels",
        Image(np.zeros((4, 2), np.float32), "RGBA"): "do not suit RGBA",
        Image(np.zeros((4, 4, 4), np.float32)): "not the shape",
        Image(np.zeros(0, np.float32)): "not the shape",
        None: "needs an Image",
    }.items():
        with pytest.raises(MLIRError, match=f"argument 1 .*{cause}"):
            kernel(4, None, image, Image(np.zeros(4, np.float32)), seen)
    with pytest.raises(MLIRError, match="no channel order 'RGB'"):
        Image(seen, "RGB")
    with pytest.raises(MLIRError, match="needs normalized"):
        Sampler(False, "REPEAT")


def test_a_code_object_takes_formats_at_run_time():
    source = """kernel void k(image1d_t image, sampler_t sampler, global float *out) {
        int i = get_global_id(0); out[i] = read_imagef(image, sampler, i * 0.5f).z; }"""
    texels, out = RANDOM.integers(0, 256, (9, 4), np.uint8), np.zeros(16, np.float32)
    sampler = Sampler(False, "CLAMP", "LINEAR")
    described = 9, 1, 1, 0x10B6, 0x10D2  # BGRA and UNORM_INT8.
    built(source, "gfx942").k((16,), (16,), texels, int(sampler), out, images=described)
    np.testing.assert_allclose(
        out, [sampled(texels / 255, [i / 2], sampler)[0] for i in range(16)], 1e-5
    )

"""Kernels of real applications, unedited, on pymlir and on PoCL.

    python benchmarks/opencl_applications.py FOLDER --peer-python PYTHON
    python benchmarks/opencl_applications.py FOLDER --target cuda --peer cpu

FOLDER has checkouts of yuhc/gpu-rodinia, vetter/shoc, abduld/Parboil, opencv/opencv_contrib,
ggml-org/ggml and CNugteren/CLBlast, and what record_pyopencl.py leaves. The data is random.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from opencl_peers import compare
from opencl_workloads import Launch, Local, Texture, Workload

RODINIA, SHOC, PARBOIL = "gpu-rodinia/opencl", "shoc/src/opencl/level1", "Parboil/benchmarks"
GGML = "ggml/src/ggml-opencl/kernels"
RANDOM = np.random.default_rng(0)
WORKLOADS: dict[str, Callable[[Path], Workload]] = {}
Host = Callable[[], tuple[dict[str, Any], list[Launch]]]


def floats(*shape: int) -> Any:
    return RANDOM.random(shape, np.float32)


def ints(end: int, *shape: int) -> Any:
    return RANDOM.integers(0, end, shape, np.int32)


def launch(kernel: str, whole: Any, local: Any, *arguments: Any) -> Launch:
    """Python's numbers are passed as `int` and `float`."""
    typed = [{int: np.int32, float: np.float32}.get(type(a), lambda a: a)(a) for a in arguments]
    return Launch(kernel, *[tuple(np.atleast_1d(each).tolist()) for each in (whole, local)], typed)


def longs(*numbers: int) -> list[Any]:
    return list(map(np.uint64, numbers))


def application(*files: str, options: str = "", **rest: Any) -> Callable[[Host], None]:
    def workload(host: Host, folder: Path) -> Workload:
        # CLBlast keeps its kernels in C++'s raw strings.
        texts = [
            (folder / file).read_text().replace('\nR"(', "").replace('\n)"', "") for file in files
        ]
        words = [*options.split(), f"-I{(folder / files[0]).resolve().parent}"]
        return Workload([("".join(texts), words)], *host(), **rest)

    return lambda host: WORKLOADS.update({host.__name__.replace("_", "-"): partial(workload, host)})


@application(f"{RODINIA}/kmeans/kmeans.cl")
def kmeans() -> Any:
    points, clusters, features = 1 << 17, 5, 34
    arrays = {"rows": floats(points, features), "columns": floats(features, points)}
    arrays |= {"centres": floats(clusters, features), "owners": ints(1, points)}
    sizes = points, clusters, features, 0, 0
    assign = launch("kmeans_kernel_c", points, 256, "columns", "centres", "owners", *sizes)
    swap = launch("kmeans_swap", points, 256, "rows", "columns", points, features)
    return arrays, [swap, *[assign] * 4]


@application(f"{RODINIA}/hotspot/hotspot_kernel.cl", options="-DBLOCK_SIZE=16", pocl_method="cbs")
def hotspot() -> Any:
    n, steps = 1024, 2
    items, constants = [16 * -(-n // (16 - 2 * steps))] * 2, (0.5, 10.0, 10.0, 80.0, 0.01)
    return {name: floats(n, n) for name in ("power", "a", "b")}, [
        launch("hotspot", items, (16, 16), steps, "power", *pair, n, n, steps, steps, *constants)
        for pair in ("ab", "ba")
    ]


@application(f"{RODINIA}/pathfinder/kernels.cl", pocl_method="cbs")
def pathfinder() -> Any:
    rows, columns, steps, width = 100, 100_000, 20, 256
    arrays = {"wall": ints(10, rows, columns), "a": ints(10, columns), "b": ints(1, columns)}
    items, rest = width * -(-columns // (width - 2 * steps)), (1, *[Local(4 * width)] * 2, "seen")
    return arrays | {"seen": ints(1, 16384)}, [
        launch(
            "dynproc_kernel", items, width, steps, "wall", *pair, columns, rows, row, steps, *rest
        )
        for row, pair in zip(range(0, rows, steps), ["ab", "ba"] * rows, strict=False)
    ]


@application(f"{RODINIA}/lud/lud_kernel.cl", options="-DBLOCK_SIZE=16")
def lud() -> Any:
    n, tile, launches = 768, Local(4 * 16 * 16), []
    for at in range(0, n, 16):
        launches.append(launch("lud_diagonal", 16, 16, "m", tile, n, at))
        if rest := n - at - 16:
            launches.append(launch("lud_perimeter", 2 * rest, 32, "m", tile, tile, tile, n, at))
            launches.append(launch("lud_internal", (rest, rest), (16, 16), "m", tile, tile, n, at))
    return {"m": floats(n, n) + n * np.eye(n, dtype=np.float32)}, launches


@application(f"{RODINIA}/nw/nw.cl", options="-DBLOCK_SIZE=16")
def needleman_wunsch() -> Any:
    n, blocks = 2048, 128
    given = "scores", "table", "table", Local(4 * 17 * 17), Local(4 * 16 * 16), n + 1, 10
    diagonals = [(1, at + 1) for at in range(blocks)] + [(2, at) for at in range(blocks - 1, 0, -1)]
    return {"scores": ints(20, n + 1, n + 1) - 8, "table": -ints(50, n + 1, n + 1)}, [
        launch(f"nw_kernel{half}", (16 * count, 1), (16, 1), *given, count, blocks, n, 0, 0)
        for half, count in diagonals
    ]


@application(
    f"{RODINIA}/leukocyte/OpenCL/find_ellipse_kernel.cl", options="-DUSE_IMAGE -Dwidth=1 -Dheight=1"
)
def leukocyte() -> Any:
    """With an image. The file's other kernel then lacks two parameters, hence the macros."""
    n = 256
    arrays = {"picture": floats(n, n), "disc": floats(25, 25).round(), "dilated": floats(n, n)}
    given = n, n, 25, 25, "disc", Texture("picture"), "dilated"
    return arrays, [launch("dilate_kernel", n * n, 256, *given)]


@application(f"{RODINIA}/bfs/Kernels.cl")
def bfs() -> Any:
    n = 1 << 18
    degrees, flags = 1 + ints(10, n), np.zeros((4, n), np.int8)
    flags[:2, 0] = 1
    arrays = dict(zip(("front", "seen", "next", "goes_on"), flags, strict=True))
    arrays["nodes"] = np.stack([degrees.cumsum(dtype=np.int32) - degrees, degrees], axis=1)
    arrays |= {"edges": ints(n, degrees.sum()), "depth": ints(1, n)}
    sets = "front", "next", "seen"
    visit = launch("BFS_1", n, 256, "nodes", "edges", *sets, "depth", n)
    return arrays, [visit, launch("BFS_2", n, 256, *sets, "goes_on", n)] * 12


@application(f"{SHOC}/md/md.cl", options="-DSINGLE_PRECISION")
def molecular_dynamics() -> Any:
    atoms, count = 24576, 128
    neighbours = (np.arange(atoms, dtype=np.int32) + 1 + ints(400, count, atoms)) % atoms
    arrays = {"force": floats(atoms, 4), "position": 20 * floats(atoms, 4), "near": neighbours}
    given = "force", "position", count, "near", 160.0, 1.5, 2.0, atoms
    return arrays, [launch("compute_lj_force", atoms, 128, *given)]


@application(f"{SHOC}/reduction/reduction.cl", options="-DSINGLE_PRECISION")
def reduction() -> Any:
    n = 1 << 22
    given = "numbers", "sums", Local(4 * 256), np.uint32(n)
    return {"numbers": floats(n), "sums": floats(64)}, [launch("reduce", 64 * 256, 256, *given)]


@application(f"{SHOC}/spmv/spmv.cl", options="-DSINGLE_PRECISION -DUSE_TEXTURE -DMAX_IMG_WIDTH=256")
def spmv() -> Any:
    """With an image."""
    n, most = 1 << 14, 64
    arrays = {"values": floats(most, n), "columns": ints(n, most, n), "x": floats(n // 256, 256)}
    arrays |= {"lengths": most - ints(most // 2, n), "y": floats(n)}
    given = "values", Texture("x"), "columns", "lengths", n, "y"
    return arrays, [launch("spmv_ellpackr_kernel", n, 128, *given)]


@application(f"{SHOC}/spmv/spmv.cl", options="-DSINGLE_PRECISION")
def spmv_csr() -> Any:
    n = 1 << 16
    starts = (40 + ints(60, n + 1)).cumsum(dtype=np.int32)
    arrays = {"values": floats(starts[-1]), "x": floats(n), "columns": ints(n, starts[-1])}
    given = *arrays, "starts", n, "y"
    arrays |= {"starts": starts, "y": floats(n)}
    return arrays, [launch("spmv_csr_scalar_kernel", n, 128, *given)]


@application(f"{SHOC}/fft/fft.cl", options="-DSINGLE_PRECISION")
def fft() -> Any:
    count = 2048
    return {"signals": floats(count, 512, 2)}, [launch("fft1D_512", 64 * count, 64, "signals")]


@application(f"{PARBOIL}/stencil/src/opencl_base/kernel.cl")
def stencil() -> Any:
    x, y, z = 512, 128, 64
    return {name: floats(z, y, x) for name in "ab"}, [
        launch("naive_kernel", (x, y - 2, z - 2), (256, 1, 1), 1 / 6, 1 / 36, *pair, x, y, z)
        for pair in ("ab", "ba")
    ]


@application(f"{PARBOIL}/mri-q/src/opencl_base/kernels.cl")
def mri_q() -> Any:
    n, samples = 4096, floats(1024, 4).view(np.uint8)
    arrays = {name: floats(n) for name in ("x", "y", "z", "real", "imaginary")}
    return arrays | {"k": samples}, [launch("ComputeQ_GPU", n, 256, 1024, 0, *arrays, "k")]


@application("opencv_contrib/modules/optflow/src/opencl/optical_flow_tvl1.cl")
def optical_flow() -> Any:
    """With images."""
    w, h, outputs = 320, 240, ("warped", "wx", "wy", "gradient", "rho")
    arrays = {name: floats(h, w) for name in ("first", "second", "dx", "dy", "u", "v", *outputs)}
    given = "first", w, w, h, *map(Texture, ("second", "dx", "dy")), "u", w, "v", *outputs
    return arrays, [launch("warpBackwardKernel", (w, h), (32, 8), *given, w, w, 0, 0, 0, 0)]


@application(f"{GGML}/softmax_f32.cl", options="-cl-std=CL3.0")
def softmax() -> Any:
    """With sub-groups."""
    rows, n = 512, 2048
    arrays = {name: floats(rows, n) for name in ("x", "mask", "y")}
    zero, strides = np.uint64(0), longs(4 * n, 4 * n * rows, 4 * n * rows)
    buffers = "x", zero, "mask", zero, "x", zero, "y", zero
    given = *buffers, n, *strides, 1, 1, *strides, *strides, 0.5, 0.0, 1.0, 1.0, 1
    return arrays, [launch("kernel_soft_max", (32 * rows, 1, 1), (32, 1, 1), *given)]


@application(f"{GGML}/mul_mv_f32_f32.cl", options="-cl-std=CL3.0")
def matrix_vector() -> Any:
    """With sub-groups."""
    m, k, n, zero = 1024, 2048, 4, np.uint64(0)
    first, second = (longs(4, 4 * k, 4 * k * rows, 4 * k * rows) for rows in (m, n))
    given = "a", zero, "b", zero, "c", zero, k, m, 1, *first, k, n, 1, *second, m, n, 1, 1
    arrays = {"a": floats(m, k), "b": floats(n, k), "c": floats(n, m)}
    return arrays, [launch("kernel_mul_mat_f32_f32", (32 * m, 1, 1), (32, 1, 1), *given)]


# CLBlast's parameters for a device that it has not been tuned for.
_UNTUNED = "KWG=32 KWI=2 MDIMA=8 MDIMC=8 MWG=32 NDIMB=8 NDIMC=8 NWG=32 SA=1 SB=1 VWM=4 VWN=4"


@application(
    "CLBlast/src/kernels/common.opencl",
    *[f"CLBlast/src/kernels/level3/xgemm_part{part}.opencl" for part in (1, 2, 3, 4)],
    options=" ".join(f"-D{each}" for each in ("PRECISION=32", *_UNTUNED.split())),
)
def clblast_gemm() -> Any:
    n = 512
    given = n, n, n, 1.5, 0.75, *"abc", 0, 0
    return {name: floats(n, n) for name in "abc"}, [
        launch("Xgemm", (n // 4, n // 4), (8, 8), *given)
    ]


def recorded(name: str, folder: Path) -> Any:
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


WORKLOADS |= {name: partial(recorded, name) for name in ("pyopencl-scan", "pyopencl-sort")}

if __name__ == "__main__":
    sys.exit(compare(__doc__, WORKLOADS))

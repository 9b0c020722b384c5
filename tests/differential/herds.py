"""Random herds with what NumPy makes of them: aliased arguments, lane ids and dynamic DMAs."""

import random

import numpy as np

WAVE = 16
LINE, GRID = "memref<?xi32>", "memref<8x8xi32>"
LANE_IDS = [
    "%lane = gpu.lane_id",
    "%id = xevm.lane_id : i32\n%lane = arith.index_cast %id : i32 to index",
]


def _store_by_lane(pick, n):
    name, start = pick("ab"), pick([0, 16, 40])
    text = f"""%at{n} = affine.apply affine_map<(l) -> (l + {start})>(%lane)
      %v{n} = arith.index_cast %at{n} : index to i32
      %w{n} = arith.muli %v{n}, %v{n} : i32
      memref.store %w{n}, %{name}[%at{n}] : {LINE}"""

    def model(arrays, count):
        arrays[name][start : start + WAVE] = np.arange(start, start + WAVE) ** 2

    return text, model


def _spread_one_element(pick, n):
    name, at = pick("ab"), pick([15, 31, 55, 3])
    text = f"""%c{n} = arith.constant {at} : index
      %x{n} = memref.load %{name}[%c{n}] : {LINE}
      %at{n} = affine.apply affine_map<(l) -> (l + {WAVE * n})>(%lane)
      memref.store %x{n}, %out[%at{n}] : {LINE}"""

    def model(arrays, count):
        arrays["out"][WAVE * n : WAVE * (n + 1)] = arrays[name][at]

    return text, model


def _dynamic_dma(pick, n):
    """One side's count is only known at run time. The shorter side decides."""
    name, start, rows, columns = pick("ab"), pick([0, 5, 32]), pick([2, 4]), pick([3, 4])
    line, grid = f"%{name}[{start}] [%count] [1]", f"%grid[0, 0] [{rows}, {columns}] [8, 1]"
    to_line = pick([True, True, False])
    sides = (
        f"({line}, {grid}) : ({LINE}, {GRID})"
        if to_line
        else f"({grid}, {line}) : ({GRID}, {LINE})"
    )

    def model(arrays, count):
        moved = np.arange(min(count, rows * columns))
        places = moved // columns, moved % columns
        if to_line:
            arrays[name][start + moved] = arrays["grid"][places]
        else:
            arrays["grid"][places] = arrays[name][start + moved]

    return f"air.dma_memcpy_nd {sides}", model


def random_herd(seed):
    """The text of @f, a function that gives its arguments, and one that does its work on them."""
    pick = random.Random(seed).choice
    kinds = [_store_by_lane, _spread_one_element, _dynamic_dma]
    steps = [pick(kinds)(pick, n) for n in range(pick([2, 3, 4]))]
    lane, is_aliased, count = pick(LANE_IDS), pick([True, True, False]), pick([0, 6, 12, 16, 20])
    body = "\n      ".join([lane, *[text for text, _ in steps]])
    text = f"""func.func @f(%A: {LINE}, %B: {LINE}, %G: {GRID}, %O: {LINE}, %N: index) {{
    %one = arith.constant 1 : index
    air.herd tile (%i) in (%s=%one) args(%a=%A, %b=%B, %grid=%G, %out=%O, %count=%N) : {LINE}, {LINE}, {GRID}, {LINE}, index {{
      {body}
    }}
    return
}}"""

    def arguments():
        a, b, grid, out = np.random.default_rng(seed).integers(-999, 0, (4, 64), np.int32)
        return [a, a if is_aliased else b, grid.reshape(8, 8), out, count]

    def model(*given):
        for _, step in steps:
            step(dict(zip(["a", "b", "grid", "out"], given, strict=False)), given[-1])

    return text, arguments, model

"""Runs AMDGPU code objects in an emulator, in a process of its own: a bad address kills that."""

import ctypes
import inspect
import mmap
import pickle
import re
import subprocess
import sys
from functools import cache

import numpy as np

_GUARD, _PATTERN = 256, 0xA5
_MAP_NORESERVE = 0x4000


def run(tools, binary, kernel, grid, block, arguments, dynamic_bytes=0):
    """As `run` of the folder's emulate_amdgpu.py. Arrays keep their alignment and overlaps."""
    owners, passed = {}, []
    for each in arguments:
        if isinstance(each, np.ndarray):
            owner = each
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            owners[owner.ctypes.data] = ctypes.string_at(owner.ctypes.data, owner.nbytes)
            each = (owner.ctypes.data, each.ctypes.data - owner.ctypes.data)
        passed.append(each)
    worker = _worker(str(tools))
    try:
        pickle.dump((owners, binary, kernel, grid, block, passed, dynamic_bytes), worker.stdin)
        worker.stdin.flush()
        written = pickle.load(worker.stdout)
    except BaseException as error:
        _worker.cache_clear()
        if isinstance(error, EOFError):
            raise AssertionError(f"the emulator ended with status {worker.wait()}") from None
        worker.kill()
        raise
    for address, content in written.items():
        if content != owners[address]:
            ctypes.memmove(address, content, len(content))


@cache
def _worker(tools):
    """One for all runs, since the emulator compiles each instruction on first use."""
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, __file__, tools], stdin=pipe, stdout=pipe)


def _emulate(emulate, owners, binary, kernel, grid, block, arguments, dynamic_bytes):
    copies, rooms = {}, {}
    for address, content in owners.items():
        room = rooms[address] = np.full(len(content) + 3 * _GUARD, _PATTERN, np.uint8)
        copies[address] = room[_GUARD + (address - room.ctypes.data) % _GUARD :][: len(content)]
        copies[address][:] = np.frombuffer(content, np.uint8)
    given = [copies[a[0]].ctypes.data + a[1] if isinstance(a, tuple) else a for a in arguments]
    emulate(binary, kernel, grid, block, given, dynamic_bytes)
    written = {address: copy.tobytes() for address, copy in copies.items()}
    for address, room in rooms.items():
        copies[address][:] = _PATTERN
        assert (room == _PATTERN).all(), "the kernel wrote outside an array"
    return written


def _map_every_local_address(emu):
    """The emulator reads work-group memory for inactive lanes too, whose addresses are junk."""
    memory = mmap.mmap(-1, 2**32 + 2**17, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    room, make_buffer = np.frombuffer(memory, np.uint8), emu.Buffer

    def buffer(device, size, dtype, **settings):
        if sys._getframe(1).f_code.co_name == "run_asm" and dtype.itemsize == 4:
            settings.setdefault("options", emu.BufferSpec(external_ptr=room.ctypes.data))
        return make_buffer(device, size, dtype, **settings)

    emu.Buffer = buffer


def _wrap_lane_numbers(emu):
    """It takes the lane that `ds_bpermute` reads as signed, and so reads outside its registers."""
    get_pcode, address = emu.get_pcode, r"\(VGPR\[i\]\[ADDR\](\.u32)? \+ OFFSET\.[bu]32\)"
    emu.get_pcode = lambda op: re.sub(address, r"(\g<0> & 255)", get_pcode(op))


def _extend_signs_of_24_bits(emu):
    """It reads the operands of `v_mul_i32_i24` and its kin as unsigned."""
    get_pcode = emu.get_pcode
    emu.get_pcode = lambda op: re.sub(r"(S\d)\.i24", r"((\1.i32 << 8) >> 8)", get_pcode(op))


def _give_cdna_whole_registers(emu):
    """It takes v128 and up, in a 16-bit instruction, for high halves, as only RDNA has them."""
    constant, users = emu._c, ("_compile_vop12", "_compile_vopc", "_load_vsrc0")

    def bound(value, *dtype):
        caller = sys._getframe(1)
        if caller.f_code.co_name in users and value in (128, 384):
            value += 128 * (".cdna." in type(caller.f_locals["inst"]).__module__)
        return constant(value, *dtype)

    emu._c = bound


_edited = {}


def _edit(function, old, new):
    source, names = _edited.get(function) or inspect.getsource(function), {}
    assert source.count(old) == 1, "this version of the emulator is not known"
    _edited[function] = source.replace(old, new)
    exec(_edited[function], function.__globals__, names)
    function.__code__ = names[function.__name__].__code__


def _give_mfma_its_rows(emu):
    """It gives a lane 16 adjacent rows of a 32x32 result, where AMD's manual has 4 runs of 4."""
    rows = "c_grp * UOp.const({}, dtypes.int) + UOp.const((out_reg // 4) * {} +".format
    _edit(emu._compile_mfma, rows(16, 4), rows(4, 8))


def _give_mfma_its_bytes(emu):
    """It stores their signed values in an unsigned array, which does not compile."""
    element = "cvt_elem(raw, sub_idx, fmt)"
    _edit(emu._compile_mfma, element, f"{element}.bitcast(dtypes.uint32)")


def _keep_other_halves(emu):
    """Its 16-bit loads of LDS write a whole register."""
    write = "return _write_val(bit_width, val,"
    merge = """if bit_width == 16:
          kept = ctx.rvgpr_dyn(vdst_reg, lane) & _c(0xFFFF0000 >> int(m.group(2)))
          val = kept | (_to_u32(val) & _c(0xFFFF)) << _c(int(m.group(2)))
        """
    _edit(emu._compile_mem_op, write, merge + write)


def _give_wmma_constant_sums(emu):
    """It takes a constant 0 for the register v128."""
    read = "ctx.rvgpr_dyn(src2_r + _c(vgpr), UOp.const(lane, dtypes.int))"
    chosen = f"(ctx.inst_field(type(inst).src2) >= 256).where({read}, _c(0))"
    _edit(emu._compile_wmma, read, chosen)


if __name__ == "__main__":
    sys.path[0] = sys.argv[1]
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    import emulate_amdgpu

    for correct in (
        _map_every_local_address,
        _wrap_lane_numbers,
        _extend_signs_of_24_bits,
        _give_cdna_whole_registers,
        _give_mfma_its_rows,
        _keep_other_halves,
        _give_wmma_constant_sums,
        _give_mfma_its_bytes,
    ):
        correct(emulate_amdgpu.emu)
    while sys.stdin.buffer.peek(1):
        pickle.dump(_emulate(emulate_amdgpu.run, *pickle.load(sys.stdin.buffer)), replies)
        replies.flush()

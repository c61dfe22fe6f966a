"""The kernels read whole registers and tiles. At any size, and on any processor, that must not show."""

import ctypes
import itertools
import mmap
import os

import numpy as np
import pytest

import gradparity as gp
from tests.support.installed import require
from tests.support.processes import python
from tests.support.tree import ROOT

ROWS, FEATURES, OUTPUTS = (1, 3, 33, 97, 321), (1, 3, 7, 17, 30, 47, 65, 531), (1, 2, 3, 4, 5, 7, 21)
SMALLEST_REGISTERS = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}  # which any processor can run


@pytest.fixture(autouse=True)
def _installed():
    require("numba")


def fenced(array):
    """A copy that ends where memory does, so that a read or a write past it ends the process."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    copy.flags.writeable = array.flags.writeable
    return copy


def check_ragged_sizes(dtype):
    """For a process of its own."""
    from gradparity.backends.numba import blocks, numba_trainer

    table, zeros = blocks.table, numba_trainer.KernelLoop._zeros

    def fenced_table(data, tall):
        data, padded, start = table(data, tall)
        return fenced(data), fenced(padded), start

    blocks.table, numba_trainer.GAP = fenced_table, 0
    numba_trainer.KernelLoop._zeros = lambda *args: fenced(zeros(*args))
    rng = np.random.default_rng(0)
    for n, d, k in itertools.product(ROWS, FEATURES, OUTPUTS):
        # Small whole numbers keep every sum exact, in whatever order it is taken.
        problem = gp.Problem("linear", rng.integers(-2, 3, (n, d)), rng.integers(-2, 3, (n, k)), reduction="sum")
        start = {name: rng.integers(-1, 2, shape) for name, shape in problem.shapes.items()}
        ours, reference = (gp.get_trainer(name, problem, dtype) for name in ("numba", "numpy"))
        np.testing.assert_equal(ours.loss_and_grad(start)[1], reference.loss_and_grad(start)[1])
        runs = [each.fit(gp.SGD(2**-20), 1, start, batch_size=n - 1 or 1) for each in (ours, reference)]
        np.testing.assert_equal(dict(runs[0].params), dict(runs[1].params))


@pytest.mark.skipif(os.name != "posix", reason="this system has no mprotect")
@pytest.mark.parametrize(("dtype", "processor"), [("float64", {}), ("float32", {}), ("float64", SMALLEST_REGISTERS)])
def test_ragged_sizes_are_exact_and_stay_in_bounds(dtype, processor):
    code = f"import runpy; runpy.run_path({__file__!r})['check_ragged_sizes']({dtype!r})"
    done = python("-X", "faulthandler", "-c", code, cwd=ROOT, env={**os.environ, **processor})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("triple", "features", "expected"),
    [
        ("x86_64-unknown-linux-gnu", "+avx,+avx2,+avx512f", (32, 64)),
        ("x86_64-pc-windows-msvc", "+avx,+avx2,-avx512f,+avxvnni", (16, 32)),
        ("x86_64-unknown-linux-gnu", "-avx,+sse2", (16, 16)),
        ("arm64-apple-darwin", "", (32, 16)),
    ],
)
def test_the_registers_follow_the_processor(triple, features, expected):
    from gradparity.backends.numba import simd

    assert simd.registers(triple, features) == expected


def test_the_padding_stays_zero_when_eps_rounds_to_zero():
    data = gp.synthetic("linear", 40, 35)
    problem = gp.Problem("linear", data.X, data.y, intercept=False)
    assert gp.compare(problem, gp.Adam(0.01, eps=1e-60), 3, ["numba"], dtype="float32").verdict == "agree"

"""Convolution and correlation: pad the signal, cut it into windows, and multiply each window by the kernel.

Every mode keeps a part of the full result. The libraries differ in which part "same" is, when a length is even.
"""

from collections.abc import Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradparity.shared.tracing import facts
from gradparity.shared.tracing.functions import arrays, refuse_options
from gradparity.shared.types import Function, Tensor

Padding: TypeAlias = Literal["constant", "wrap", "symmetric"]

PAD_MODES: dict[str, Padding] = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _operands(x: Tensor, y: Tensor) -> list[Tensor]:
    """The padding, and which of the two slides, depend on the shapes."""
    pair = arrays(*(np.atleast_1d(part) for part in arrays(x, y)))
    for part in pair:
        part.tape.assume(facts.SHAPE, part.node)
    return pair


def _size(x: Tensor) -> int:
    return int(x.node.value.size)


def _slide(x: Tensor, kernel: Tensor, widths: Sequence[tuple[int, int]], padding: Padding) -> Tensor:
    if np.any(widths):
        x = np.pad(x, widths, padding)
    return np.tensordot(sliding_window_view(x, kernel.node.value.shape), kernel, kernel.ndim)


def _convolve(x: Tensor, y: Tensor, mode: str, late: bool = False, padding: Padding = "constant") -> Tensor:
    """As SciPy's. Where "same" cannot be centred, it starts half a step early, or with `late` half a step late."""
    if mode not in ("full", "same", "valid"):
        x.tape.refuse(f"the tracer has no rule for a convolution with mode={mode!r}")
    commutes = mode == "valid" or (mode == "full" and padding == "constant")
    if commutes and _size(y) > _size(x):
        x, y = y, x
    widths = []
    for length in y.node.value.shape:
        overhang = length - 1
        after = (overhang + late) // 2
        widths.append({"full": (overhang, overhang), "same": (overhang - after, after), "valid": (0, 0)}[mode])
    return _slide(x, _reversed(y), widths, padding)


def _reversed(x: Tensor) -> Tensor:
    return x[(slice(None, None, -1),) * x.ndim]


def _numpy_convolve(a: Tensor, v: Tensor, mode: str = "full") -> Tensor:
    a, v = _operands(a, v)
    return _convolve(a, v, mode) if _size(a) >= _size(v) else _convolve(v, a, mode)


def _numpy_correlate(a: Tensor, v: Tensor, mode: str = "valid") -> Tensor:
    a, v = _operands(a, v)
    if _size(a) >= _size(v):
        return _convolve(a, _reversed(v), mode)
    return _convolve(_reversed(v), a, mode, late=True)


def _scipy_convolve(in1: Tensor, in2: Tensor, mode: str = "full", method: str = "auto") -> Tensor:
    """Every `method` computes the same sums."""
    x, y = _operands(in1, in2)
    return _convolve(x, y, mode)


def _scipy_correlate(in1: Tensor, in2: Tensor, mode: str = "full", method: str = "auto") -> Tensor:
    x, y = _operands(in1, in2)
    return _convolve(x, _reversed(y), mode)


def _fftconvolve(in1: Tensor, in2: Tensor, mode: str = "full", axes: object = None) -> Tensor:
    x, y = _operands(in1, in2)
    refuse_options(x, "scipy.signal.fftconvolve", axes=axes is not None)
    return _convolve(x, y, mode)


def _planar(
    correlates: bool, in1: Tensor, in2: Tensor, mode: str = "full", boundary: str = "fill", fillvalue: Tensor = 0
) -> Tensor:
    x, y = _operands(in1, in2)
    name = "scipy.signal.correlate2d" if correlates else "scipy.signal.convolve2d"
    refuse_options(x, name, fillvalue=type(fillvalue) not in (int, float) or fillvalue != 0)
    refuse_options(x, name, boundary=boundary not in PAD_MODES)
    return _convolve(x, _reversed(y) if correlates else y, mode, late=correlates, padding=PAD_MODES[boundary])


NUMPY: dict[str, Function] = {"convolve": _numpy_convolve, "correlate": _numpy_correlate}
SIGNAL: dict[str, Function] = {
    "convolve": _scipy_convolve,
    "correlate": _scipy_correlate,
    "fftconvolve": _fftconvolve,
    "convolve2d": partial(_planar, False),
    "correlate2d": partial(_planar, True),
}

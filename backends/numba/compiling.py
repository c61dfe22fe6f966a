"""How the kernels are compiled."""

import hashlib
from pathlib import Path
from typing import Any

from numba import njit

from gradparity.shared.training import updates
from gradparity.shared.types import Function

SOURCES = (*sorted(Path(__file__).parent.glob("*.py")), Path(updates.__file__))
# No kernel allocates, so Numba's runtime is left out, and with it the reference counts that threads would fight over.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def cached(function: Function) -> Any:
    """For the kernel that Python calls, whose machine code is kept on disk.

    Numba watches only that kernel's own file, but files the code under its name. So the name holds a hash of them all.
    """
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()
    function.__qualname__ += f"_{digest[:16]}"
    return njit(function, cache=True, nogil=True, **OPTIONS)


def inner(function: Function, forceinline: bool = True) -> Any:
    """For a function that only other kernels call. It needs no Python wrapper, which halves its compile time."""
    return njit(function, no_cpython_wrapper=True, forceinline=forceinline, **OPTIONS)

"""How the leading thread hands a part of each step to its helpers, without leaving compiled code.

The board has a row for each part. Its state goes from IDLE to OFFERED, to TAKEN by whoever comes first, and back.
A step can last microseconds, so a waiting thread spins and does not sleep.
"""

import sys
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gradparity.backends.numba.compiling import inner
from gradparity.backends.numba.simd import pointer
from gradparity.shared.types import Array

STATE, STEP = 0, 1  # the board's columns
IDLE, OFFERED, TAKEN, CLOSED = range(4)
ROW = 16  # numbers, so that no two parts share a cache line
SPINS = 1000  # between two offers of the core to other threads

_give_way = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


def new_board(parts: int) -> Array:
    return np.full((parts, ROW), IDLE, np.int64)


def close(board: Array) -> None:
    """Let the helpers go."""
    board[:, STATE] = CLOSED


@intrinsic  # type: ignore[untyped-decorator]
def _read(context: Any, state: Any) -> Any:
    """The state, and with it all that its writer had written before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", 8, typ=context.get_value_type(types.int64))

    return types.int64(state), emit


@intrinsic  # type: ignore[untyped-decorator]
def _change(context: Any, state: Any, old: Any, new: Any) -> Any:
    """Set the state to `new` if it is `old`, in one indivisible step, and say whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*args, "seq_cst"), 1)

    return types.boolean(state, types.int64, types.int64), emit


@inner
def _wait_while(board: Any, part: int, current: int) -> None:
    state = pointer(board, part)
    spins = 0
    while _read(state) == current:
        spins += 1
        if spins % SPINS == 0:
            _give_way()  # the thread that is waited for may need this core


@inner
def offer(board: Any, part: int, step: int) -> None:
    board[part, STEP] = step
    _change(pointer(board, part), IDLE, OFFERED)


@inner
def take(board: Any, part: int) -> Any:
    """Whether the part was still on offer. If so, it is now the caller's."""
    return _change(pointer(board, part), OFFERED, TAKEN)


@inner
def take_next(board: Any, part: int) -> bool:
    """Wait for the next offer and take it. False once the board is closed."""
    while not take(board, part):
        if _read(pointer(board, part)) == CLOSED:
            return False
        _wait_while(board, part, TAKEN)  # by the leader
        _wait_while(board, part, IDLE)
    return True


@inner
def finish(board: Any, part: int) -> None:
    _change(pointer(board, part), TAKEN, IDLE)


@inner
def wait(board: Any, part: int) -> None:
    """Until whoever took the part has finished it."""
    _wait_while(board, part, TAKEN)

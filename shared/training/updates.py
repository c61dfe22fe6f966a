"""The update formulas: (weights, gradient, memory, coefficients) -> (weights, memory).

They use nothing but arithmetic operators, so each one runs unchanged on any framework's arrays.
The coefficients arrive as data, not as constants, so a new rate never needs a new compilation.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from gradparity.shared.types import Tensor, Tensors

Memory: TypeAlias = tuple[Tensor, ...]
State: TypeAlias = tuple[Tensors, dict[str, Memory]]  # the parameters, and the optimiser's memory of each
Update: TypeAlias = Callable[[Tensor, Tensor, Memory, Sequence[Tensor]], tuple[Tensor, Memory]]


def descent(w: Tensor, g: Tensor, memory: Memory, c: Sequence[Tensor]) -> tuple[Tensor, Memory]:
    (lr,) = c
    return w - lr * g, memory


def momentum(w: Tensor, g: Tensor, memory: Memory, c: Sequence[Tensor]) -> tuple[Tensor, Memory]:
    lr, mu = c
    velocity = mu * memory[0] + g
    return w - lr * velocity, (velocity,)


def nesterov(w: Tensor, g: Tensor, memory: Memory, c: Sequence[Tensor]) -> tuple[Tensor, Memory]:
    lr, mu = c
    velocity = mu * memory[0] + g
    return w - lr * (g + mu * velocity), (velocity,)


def adam(w: Tensor, g: Tensor, memory: Memory, c: Sequence[Tensor]) -> tuple[Tensor, Memory]:
    """Adam, and with `shrink` below 1, AdamW. `lr` and `unbias` undo the averages' start at zero."""
    lr, shrink, beta1, rest1, beta2, rest2, unbias, eps = c
    m = beta1 * memory[0] + rest1 * g
    v = beta2 * memory[1] + rest2 * g * g
    return shrink * w - lr * m / (unbias * v**0.5 + eps), (m, v)


def scaled_by_squares(w: Tensor, g: Tensor, memory: Memory, c: Sequence[Tensor]) -> tuple[Tensor, Memory]:
    """RMSprop averages the squared gradients; Adagrad (`keep` = `add` = 1) sums them."""
    lr, keep, add, eps = c
    squares = keep * memory[0] + add * g * g
    return w - lr * g / (squares**0.5 + eps), (squares,)

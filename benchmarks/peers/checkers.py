"""Other gradient checkers. Each takes a loss and a gradient of one flat float64 vector, and says yes or no.

The frameworks' checkers see the NumPy functions as a custom operation, at their default tolerances.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Loss = Callable[[np.ndarray], float]
Gradient = Callable[[np.ndarray], np.ndarray]
RELATIVE = 1e-4  # for the tools that return an error and leave the verdict to the user


def scipy_check_grad(loss: Loss, grad: Gradient, x: np.ndarray, direction: str = "all") -> bool:
    """One bound serves both directions: the slope along a standard normal one is about the gradient's norm."""
    from scipy.optimize import check_grad

    return bool(check_grad(loss, grad, x, direction=direction, rng=0) <= RELATIVE * np.linalg.norm(grad(x)))


def torch_gradcheck(loss: Loss, grad: Gradient, x: np.ndarray, fast_mode: bool = False) -> bool:
    import torch

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, w: torch.Tensor) -> torch.Tensor:
            ctx.w = w.numpy(force=True).copy()
            return torch.tensor(loss(ctx.w), dtype=torch.float64)

        @staticmethod
        def backward(ctx: Any, *upstream: torch.Tensor) -> torch.Tensor:
            return upstream[0] * torch.tensor(grad(ctx.w))

    start = torch.tensor(x, requires_grad=True)
    return torch.autograd.gradcheck(Custom.apply, start, raise_exception=False, fast_mode=fast_mode)


def jax_check_grads(loss: Loss, grad: Gradient, x: np.ndarray) -> bool:
    import jax
    from jax.test_util import check_grads

    custom = jax.custom_vjp(lambda w: np.float64(loss(np.array(w))))
    custom.defvjp(lambda w: (np.float64(loss(np.array(w))), w), lambda w, upstream: (upstream * grad(np.array(w)),))
    with jax.enable_x64(True):
        try:
            check_grads(custom, (x,), order=1, modes=["rev"])  # type: ignore[no-untyped-call]
        except AssertionError:
            return False
    return True


def tensorflow_compute_gradient(loss: Loss, grad: Gradient, x: np.ndarray) -> bool:
    import tensorflow as tf

    def custom(w: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return tf.constant(loss(w.numpy()), tf.float64), lambda upstream: upstream * grad(w.numpy())

    (given,), (numerical,) = tf.test.compute_gradient(tf.custom_gradient(custom), [tf.constant(x)])
    return bool(np.linalg.norm(given - numerical) <= RELATIVE * np.linalg.norm(given))


def numdifftools_gradient(loss: Loss, grad: Gradient, x: np.ndarray) -> bool:
    import numdifftools

    return bool(np.linalg.norm(numdifftools.Gradient(loss)(x) - grad(x)) <= RELATIVE * np.linalg.norm(grad(x)))


Peer = Callable[[Loss, Gradient, np.ndarray], bool]
EVERY_ENTRY: dict[str, Peer] = {"scipy check_grad": scipy_check_grad, "torch gradcheck": torch_gradcheck}
ONE_DIRECTION: dict[str, Peer] = {
    "scipy check_grad, random": partial(scipy_check_grad, direction="random"),
    "torch gradcheck, fast_mode": partial(torch_gradcheck, fast_mode=True),
}
PEERS: dict[str, Peer] = {
    **EVERY_ENTRY,
    **ONE_DIRECTION,
    "JAX check_grads": jax_check_grads,
    "TensorFlow compute_gradient": tensorflow_compute_gradient,
    "numdifftools": numdifftools_gradient,
}

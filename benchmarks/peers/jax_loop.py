"""Gradient descent written for speed in JAX: value_and_grad, then jit, then lax.scan."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy import ndarray

Params = list[Array]  # each layer's W and b
Fit = Callable[..., tuple[list[ndarray], ndarray]]
LOSSES: dict[str, Callable[..., Array]] = {
    "linear": lambda z, y: jnp.sum((z - y) ** 2) / len(y),
    "logistic": lambda z, y: jnp.mean(jax.nn.softplus(z) - y * z),
    "softmax": lambda z, y: -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1).mean(),
}


def build(head: str, features: ndarray, targets: ndarray, start: list[ndarray], mode: str, device: str) -> Fit:
    # A script owns its process.
    jax.config.update("jax_enable_x64", features.dtype == np.float64)  # type: ignore[no-untyped-call]
    jax.config.update("jax_default_matmul_precision", "highest")  # type: ignore[no-untyped-call]
    jax.config.update("jax_default_device", jax.devices(device)[0])  # type: ignore[no-untyped-call]
    X, y = jnp.asarray(features), jnp.asarray(targets)

    def objective(params: Params, X: Array, y: Array) -> Array:
        for i in range(0, len(params) - 2, 2):
            X = jnp.tanh(X @ params[i] + params[i + 1])
        return LOSSES[head](X @ params[-2] + params[-1], y)

    def step(lr: Array, X: Array, y: Array, params: Params, rows: Array | None) -> tuple[Params, Array]:
        batch = (X, y) if rows is None else (X[rows], y[rows])
        loss, grads = jax.value_and_grad(objective)(params, *batch)
        return [w - lr * g for w, g in zip(params, grads, strict=True)], loss

    @partial(jax.jit, static_argnames="steps")
    def scan(lr: Array, X: Array, y: Array, params: Params, batches: Array, steps: int) -> tuple[Params, Array]:
        return jax.lax.scan(partial(step, lr, X, y), params, batches, length=steps)

    one: Callable[..., tuple[Params, Array]] = step if mode == "eager" else jax.jit(step)
    final = objective if mode == "eager" else jax.jit(objective)

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[list[ndarray], ndarray]:
        params, rate, losses = [jnp.asarray(w) for w in start], jnp.asarray(lr, X.dtype), []
        if mode == "fused":
            params, losses = scan(rate, X, y, params, batches, steps)
        else:
            for rows in [None] * steps if batches is None else batches:
                params, loss = one(rate, X, y, params, rows)
                losses.append(loss)
        return [np.asarray(w) for w in params], np.append(np.array(losses), final(params, X, y))

    return fit

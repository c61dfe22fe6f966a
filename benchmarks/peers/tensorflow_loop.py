"""Gradient descent written for speed in TensorFlow: a tape, then tf.function, then one XLA loop."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from numpy import ndarray
from tensorflow import Tensor

Params = list[Tensor]  # each layer's W and b
Fit = Callable[..., tuple[list[ndarray], ndarray]]
LOSSES: dict[str, Callable[..., Tensor]] = {
    "linear": lambda z, y: tf.reduce_sum(tf.square(z - y)) / y.shape[0],
    "logistic": lambda z, y: tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(y, z)),
    "softmax": lambda z, y: tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)),
}


def build(head: str, X: ndarray, y: ndarray, start: list[ndarray], mode: str, device: str) -> Fit:
    tf.config.experimental.enable_tensor_float_32_execution(False)
    place = "/GPU:0" if device == "cuda" else "/CPU:0"
    with tf.device(place):
        X, y = tf.constant(X), tf.constant(y)

    def objective(params: Params, X: Tensor, y: Tensor) -> Tensor:
        *hidden, W, b = params
        for i in range(0, len(hidden), 2):
            X = tf.tanh(tf.matmul(X, hidden[i]) + hidden[i + 1])
        z = (tf.matmul(X, W) if W.shape.rank == 2 else tf.linalg.matvec(X, W)) + b
        return LOSSES[head](z, y)

    def step(params: Params, lr: Tensor, X: Tensor, y: Tensor, rows: Tensor | None) -> tuple[Params, Tensor]:
        batch = (X, y) if rows is None else (tf.gather(X, rows), tf.gather(y, rows))
        with tf.GradientTape() as tape:
            tape.watch(params)
            loss = objective(params, *batch)
        grads = tape.gradient(loss, params)
        return [w - lr * g for w, g in zip(params, grads, strict=True)], loss

    def loop(params: Params, lr: Tensor, X: Tensor, y: Tensor, batches: Tensor, steps: int) -> tuple[Params, Tensor]:
        losses = tf.TensorArray(X.dtype, size=steps, element_shape=())
        for t in tf.range(steps):
            params, loss = step(params, lr, X, y, None if batches is None else batches[t])
            losses = losses.write(t, loss)
        return params, losses.stack()

    one = step if mode == "eager" else tf.function(step)
    fused = tf.function(loop, jit_compile=True)

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[list[ndarray], ndarray]:
        with tf.device(place):
            params, rate, losses = [tf.constant(w) for w in start], tf.constant(lr, X.dtype), []
            if mode == "fused":
                params, losses = fused(params, rate, X, y, batches, steps)
            else:
                for rows in [None] * steps if batches is None else batches:
                    params, loss = one(params, rate, X, y, None if rows is None else tf.constant(rows))
                    losses.append(loss.numpy())
            return [w.numpy() for w in params], np.append(losses, objective(params, X, y))

    return fit

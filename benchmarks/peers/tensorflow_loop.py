"""Gradient descent written for speed in TensorFlow: a tape, then tf.function, then one XLA loop."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from numpy import ndarray
from tensorflow import Tensor

Fit = Callable[..., tuple[ndarray, ...]]
LOSSES: dict[str, Callable[..., Tensor]] = {
    "linear": lambda z, y: tf.reduce_sum(tf.square(z - y)) / y.shape[0],
    "logistic": lambda z, y: tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(y, z)),
    "softmax": lambda z, y: tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)),
}


def build(model: str, X: ndarray, y: ndarray, outputs: tuple[int, ...], mode: str, device: str) -> Fit:
    tf.config.experimental.enable_tensor_float_32_execution(False)
    place = "/GPU:0" if device == "cuda" else "/CPU:0"
    with tf.device(place):
        X, y = tf.constant(X), tf.constant(y)

    def objective(W: Tensor, b: Tensor, X: Tensor, y: Tensor) -> Tensor:
        z = (tf.matmul(X, W) if outputs else tf.linalg.matvec(X, W)) + b
        return LOSSES[model](z, y)

    def step(W: Tensor, b: Tensor, lr: Tensor, X: Tensor, y: Tensor, rows: Tensor | None) -> tuple[Tensor, ...]:
        batch = (X, y) if rows is None else (tf.gather(X, rows), tf.gather(y, rows))
        with tf.GradientTape() as tape:
            tape.watch((W, b))
            loss = objective(W, b, *batch)
        dW, db = tape.gradient(loss, (W, b))
        return W - lr * dW, b - lr * db, loss

    def loop(W: Tensor, b: Tensor, lr: Tensor, X: Tensor, y: Tensor, batches: Tensor, steps: int) -> tuple[Tensor, ...]:
        losses = tf.TensorArray(X.dtype, size=steps, element_shape=())
        for t in tf.range(steps):
            W, b, loss = step(W, b, lr, X, y, None if batches is None else batches[t])
            losses = losses.write(t, loss)
        return W, b, losses.stack()

    one = step if mode == "eager" else tf.function(step)
    fused = tf.function(loop, jit_compile=True)

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[ndarray, ...]:
        with tf.device(place):
            W, b, rate = tf.zeros((X.shape[1], *outputs), X.dtype), tf.zeros(outputs, X.dtype), tf.constant(lr, X.dtype)
            losses = []
            if mode == "fused":
                W, b, losses = fused(W, b, rate, X, y, batches, steps)
            else:
                for rows in [None] * steps if batches is None else batches:
                    W, b, loss = one(W, b, rate, X, y, None if rows is None else tf.constant(rows))
                    losses.append(loss.numpy())
            return W.numpy(), b.numpy(), np.append(losses, objective(W, b, X, y))

    return fit

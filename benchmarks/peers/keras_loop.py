"""Gradient descent through Keras's `fit`, on TensorFlow."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from numpy import ndarray

Fit = Callable[..., tuple[list[ndarray], ndarray]]
LOSSES: dict[str, Callable[..., tf.Tensor]] = {
    "linear": lambda y, z: keras.ops.sum(keras.ops.square(z - y), axis=1),
    "logistic": lambda y, z: tf.nn.sigmoid_cross_entropy_with_logits(y, z),
    "softmax": lambda y, z: tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(y, tf.int32), z),
}


def build(head: str, X: ndarray, y: ndarray, start: list[ndarray], mode: str, device: str) -> Fit:
    tf.config.experimental.enable_tensor_float_32_execution(False)
    keras.config.set_floatx(X.dtype.name)
    place, k = "/GPU:0" if device == "cuda" else "/CPU:0", start[-1].size
    with tf.device(place):
        hidden = [keras.layers.Dense(b.size, "tanh", dtype=X.dtype.name) for b in start[1:-2:2]]
        last = keras.layers.Dense(k, dtype=X.dtype.name)
        network = keras.Sequential([keras.Input(X.shape[1:], dtype=X.dtype.name), *hidden, last])
        network.compile(keras.optimizers.SGD(), LOSSES[head], steps_per_execution=32, jit_compile=False)
        X, y = tf.constant(X), tf.constant(y if y.dtype.kind == "i" else y.reshape(len(y), k))

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[list[ndarray], ndarray]:
        with tf.device(place):
            network.set_weights([w.reshape(held.shape) for w, held in zip(start, network.weights, strict=True)])
            network.optimizer.learning_rate = lr
            if batches is None:
                data = tf.data.Dataset.from_tensors((X, y)).repeat(steps)
            else:
                data = tf.data.Dataset.from_tensor_slices(batches).map(lambda i: (tf.gather(X, i), tf.gather(y, i)))
            history = network.fit(data, shuffle=False, verbose=0).history
        final = [held.reshape(w.shape) for w, held in zip(start, network.get_weights(), strict=True)]
        return final, np.array(history["loss"])

    return fit

"""Gradient descent through Keras's `fit`, on TensorFlow."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from numpy import ndarray

Fit = Callable[..., tuple[ndarray, ...]]
LOSSES: dict[str, Callable[..., tf.Tensor]] = {
    "linear": lambda y, z: keras.ops.sum(keras.ops.square(z - y), axis=1),
    "logistic": lambda y, z: tf.nn.sigmoid_cross_entropy_with_logits(y, z),
    "softmax": lambda y, z: tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(y, tf.int32), z),
}


def build(model: str, X: ndarray, y: ndarray, outputs: tuple[int, ...], mode: str, device: str) -> Fit:
    tf.config.experimental.enable_tensor_float_32_execution(False)
    keras.config.set_floatx(X.dtype.name)
    place, k = "/GPU:0" if device == "cuda" else "/CPU:0", outputs[0] if outputs else 1
    with tf.device(place):
        layer = keras.layers.Dense(k, kernel_initializer="zeros", dtype=X.dtype.name)
        network = keras.Sequential([keras.Input(X.shape[1:], dtype=X.dtype.name), layer])
        network.compile(keras.optimizers.SGD(), LOSSES[model], steps_per_execution=32, jit_compile=False)
        X, y = tf.constant(X), tf.constant(y if y.dtype.kind == "i" else y.reshape(len(y), k))

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[ndarray, ...]:
        with tf.device(place):
            layer.set_weights([np.zeros(w.shape) for w in layer.weights])
            network.optimizer.learning_rate = lr
            if batches is None:
                data = tf.data.Dataset.from_tensors((X, y)).repeat(steps)
            else:
                data = tf.data.Dataset.from_tensor_slices(batches).map(lambda i: (tf.gather(X, i), tf.gather(y, i)))
            history = network.fit(data, shuffle=False, verbose=0).history
        W, b = layer.get_weights()
        return W.reshape(len(W), *outputs), b.reshape(outputs), np.array(history["loss"])

    return fit

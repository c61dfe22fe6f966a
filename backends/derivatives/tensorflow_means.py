"""TensorFlow has a tape for reverse mode and an accumulator for forward mode, and they nest."""

import tensorflow as tf

from gradparity.backends.derivatives import GRADIENT, HVP, JVP, PER_EXAMPLE, Means
from gradparity.shared.types import Function

Tensors = list[tf.Tensor]
ZERO = tf.UnconnectedGradients.ZERO


def _dense(grads: Tensors) -> Tensors:
    """A gather's gradient comes sparse."""
    return [tf.convert_to_tensor(g) for g in grads]


def gradient(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    with tf.GradientTape() as tape:
        tape.watch(params)
        value = loss(params, data)
    return _dense(tape.gradient(value, params, unconnected_gradients=ZERO))


def jvp(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    with tf.autodiff.ForwardAccumulator(params, v) as accumulator:
        value = loss(params, data)
    return [accumulator.jvp(value, ZERO)]


def forward_over_reverse(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    with tf.autodiff.ForwardAccumulator(params, v) as accumulator:
        grads = gradient(loss, params, v, data)
    return _dense(accumulator.jvp(grads, ZERO))


def reverse_over_reverse(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    with tf.GradientTape() as tape:
        tape.watch(params)
        grads = gradient(loss, params, v, data)
    return _dense(tape.gradient(grads, params, v, ZERO))


def per_example(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    return list(tf.vectorized_map(lambda row: gradient(loss, params, v, row), data, warn=False))


MEANS = [
    Means(GRADIENT, "GradientTape", gradient),
    Means(JVP, "ForwardAccumulator", jvp),
    Means(HVP, "tape over tape", reverse_over_reverse),
    Means(HVP, "accumulator over tape", forward_over_reverse),
    Means(PER_EXAMPLE, "vectorized_map of tape", per_example),
]

"""A traced program in TensorFlow."""

from collections.abc import Sequence
from typing import ClassVar

import tensorflow as tf

from gradparity.backends.frameworks.tensorflow_adapter import TensorFlowAdapter, graph_of
from gradparity.backends.replay.base_replay import Replay
from gradparity.shared.autodiff.program import Values
from gradparity.shared.types import Tensor


def _logaddexp(x: Tensor, y: Tensor) -> Tensor:
    shape = tf.broadcast_static_shape(x.shape, y.shape)
    return tf.reduce_logsumexp(tf.stack([tf.broadcast_to(x, shape), tf.broadcast_to(y, shape)]), 0)


def _einsum(spec: str, x: Tensor, y: Tensor) -> Tensor:
    """NumPy broadcasts a named axis of length 1, and tf.einsum does not."""
    left, right = spec.partition("->")[0].split(",")
    lengths = dict(zip(left, x.shape, strict=True))
    for label, length in zip(right, y.shape, strict=True):
        if lengths.get(label, 1) == 1:
            lengths[label] = length
    return tf.einsum(spec, _stretched(x, left, lengths), _stretched(y, right, lengths))


def _stretched(x: Tensor, labels: str, lengths: dict[str, int]) -> Tensor:
    shape = [lengths[label] for label in labels]
    return x if list(x.shape) == shape else tf.broadcast_to(x, shape)


def _mirror(x: Tensor) -> Tensor:
    is_lower = tf.linalg.band_part(tf.ones_like(x), -1, 0) > 0
    return tf.where(is_lower, x, tf.linalg.matrix_transpose(x))


def _nan_to_num(x: Tensor, nan: float, posinf: float | None, neginf: float | None) -> Tensor:
    highest = tf.constant(x.dtype.max if posinf is None else posinf, x.dtype)
    lowest = tf.constant(x.dtype.min if neginf is None else neginf, x.dtype)
    filling = tf.where(tf.math.is_nan(x), tf.constant(nan, x.dtype), tf.where(x > 0, highest, lowest))
    return tf.where(tf.math.is_finite(x), x, filling)


class TensorFlowReplay(Replay):
    name = "tensorflow"
    adapter_type = TensorFlowAdapter
    modules: ClassVar = {
        "tf": tf,
        "np": tf.math,
        "nn": tf.nn,
        "special": tf.math,
        "total": tf.reduce_sum,
        "where": tf.where,
        "logaddexp": _logaddexp,
        "einsum": _einsum,
        "mirror": _mirror,
        "expm": tf.linalg.expm,
        "nan_to_num": _nan_to_num,
    }

    def real(self, tensor: Tensor) -> Tensor:
        return tf.stop_gradient(tf.cast(tensor, self.adapter.dtype))

    def gather(self, tensor: Tensor, positions: Tensor) -> Tensor:
        return tf.gather(tf.reshape(tensor, [-1]), positions)

    def adjoints(self, params: Sequence[Tensor]) -> tuple[Values, Values]:
        with tf.GradientTape() as tape:
            tape.watch(params)
            values = self.forward(params, lambda node, value: tf.identity(value))
        grads = tape.gradient(values[id(self.program.output)], values)
        dense = {key: tf.convert_to_tensor(g) for key, g in grads.items() if g is not None}
        return self.by_node(values), self.by_node(dense)

    def recording(self, params: Sequence[Tensor]) -> tuple[list[str], list[str]]:
        graph = graph_of(self.value_and_grad, [params], xla=False).graph
        forward: list[str] = []
        backward: list[str] = []
        behind: set[str] = set()
        for op in graph.get_operations():
            # Sums of shares are made outside the gradient_tape/ scope, but they are fed from inside it.
            if op.name.startswith("gradient_tape/") or op.name == "ones" or any(t.op.name in behind for t in op.inputs):
                behind.add(op.name)
            if op.type not in ("Const", "Placeholder", "Identity"):
                line = f"{op.name} = {op.type}({', '.join(t.op.name for t in op.inputs)})"
                (backward if op.name in behind else forward).append(line)
        return forward, backward

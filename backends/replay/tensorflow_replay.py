"""A traced program in TensorFlow."""

import itertools
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from gradparity.backends.frameworks.tensorflow_adapter import TensorFlowAdapter, graph_of
from gradparity.backends.replay.base_replay import Recorded, Replay
from gradparity.shared.autodiff.program import Node, Values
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

    def recording(self, params: Sequence[Tensor], label: Callable[[Node], str]) -> list[Recorded]:
        names: dict[str, str] = {}  # by each tensor's name in the graph
        forward: set[str] = set()

        def gradient(w: list[Tensor]) -> list[Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(w)
                values = self.scoped(w, tf.name_scope)
            forward.update(op.name for op in w[0].graph.get_operations())
            grads = tape.gradient(values[id(self.program.output)], w, unconnected_gradients="zero")
            grads = [tf.convert_to_tensor(g) for g in grads]
            names.update({g.name: f"d{label(node)}" for node, g in zip(self.program.params, grads, strict=True)})
            for node in reversed(self.program.nodes):
                if id(node) in values:
                    names[values[id(node)].name] = label(node)
            return grads

        graph = graph_of(gradient, [params], xla=False).graph
        data = {id(tensor): label(node) for node, tensor in self.constants().items()}
        names |= {inside.name: data.get(id(outside), "constant") for outside, inside in graph.captures}
        temporaries = itertools.count(1)

        def name(tensor: Tensor) -> str:
            if tensor.name not in names:
                value = tf.get_static_value(tensor) if tensor.op.type == "Const" else None
                is_small = value is not None and np.size(value) <= 4
                names[tensor.name] = str(np.asarray(value).tolist()) if is_small else f"t{next(temporaries)}"
            return names[tensor.name]

        lines = []
        for op in graph.get_operations():
            if op.type not in ("Const", "Placeholder", "Identity"):
                inputs = ", ".join(map(name, op.inputs))
                text = f"{', '.join(map(name, op.outputs))} = {op.type}({inputs})"
                lines.append(Recorded(self.step_in(op.name), op.name not in forward, text))
        return lines

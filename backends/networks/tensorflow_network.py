"""TensorFlow: only the forward pass grows. The tape records every layer, and plays them back as before."""

import tensorflow as tf

from gradparity.backends.tensorflow_backend import TensorFlowLesson


class TensorFlowNetwork(TensorFlowLesson):
    def logits(self, params: dict[str, tf.Tensor], X: tf.Tensor) -> tf.Tensor:
        *hidden, last = self.problem.layers(params)
        activation = getattr(tf.nn, self.problem.activation)
        H = X
        for layer in hidden:
            H = activation(super().logits(layer, H))
        return super().logits(last, H)

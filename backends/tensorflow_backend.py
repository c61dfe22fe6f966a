"""TensorFlow: a tape records the forward pass, and plays it backwards on request.

Each model gives a loss for every row, or for every output of every row.
"""

import tensorflow as tf

from gradparity.shared.models.problem import Problem


class TensorFlowLesson:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.loss = getattr(self, problem.output)  # the method below that has this name

    def logits(self, params: dict[str, tf.Tensor], X: tf.Tensor) -> tf.Tensor:
        W = params["W"]
        z = tf.linalg.matvec(X, W) if W.shape.rank == 1 else tf.matmul(X, W)  # matmul takes no vector
        return z + params["b"] if "b" in params else z

    def linear(self, z: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return tf.square(z - y)

    def logistic(self, z: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=z)

    def softmax(self, z: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=z)

    def objective(self, params: dict[str, tf.Tensor], X: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        losses = self.loss(self.logits(params, X), y)
        if self.problem.reduction == "sum":
            loss = tf.reduce_sum(losses)
        elif losses.shape.rank == 1:
            loss = tf.reduce_mean(losses)
        else:  # the mean is over the rows, not over the outputs
            loss = tf.reduce_sum(losses) / X.shape[0]
        if self.problem.l2:
            for name in self.problem.weights:
                loss = loss + self.problem.l2 * tf.nn.l2_loss(params[name])  # l2_loss is half the sum of squares
        return loss

    def gradient(
        self, params: dict[str, tf.Tensor], X: tf.Tensor, y: tf.Tensor
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """The objective and its gradient. A tape watches variables by itself, and plain tensors only when told to."""
        with tf.GradientTape() as tape:
            tape.watch(params)
            loss = self.objective(params, X, y)
        return loss, tape.gradient(loss, params)

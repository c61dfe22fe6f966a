"""NumPy: backpropagation by hand, line for line with docs/derivations.md.

A layer takes H to Z = H @ W + b. G is the slope of the summed loss with respect to a layer's Z.
"""

import numpy as np

from gradparity.backends.numpy_backend import NumpyLesson
from gradparity.shared.types import Array, Function, Params

ACTIVATIONS: dict[str, Function] = {"tanh": np.tanh, "relu": lambda Z: np.maximum(Z, 0)}
SLOPES = {"tanh": lambda H: 1 - H**2, "relu": lambda H: H > 0}  # each from the activation's own result


class NumpyNetwork(NumpyLesson):
    def forward(self, params: Params, X: Array) -> tuple[list[Array], Array]:
        """Each layer's input, which the way back needs, and the last layer's Z."""
        *hidden, last = self.problem.layers(params)
        inputs = [X]
        for layer in hidden:
            Z = super().logits(layer, inputs[-1])
            inputs.append(ACTIVATIONS[self.problem.activation](Z))
        return inputs, super().logits(last, inputs[-1])

    def logits(self, params: Params, X: Array) -> Array:
        _, Z = self.forward(params, X)
        return Z

    def penalty(self, params: Params) -> float:
        return self.problem.l2 / 2 * sum(float(np.vdot(params[W], params[W])) for W in self.problem.weights)

    def objective(self, params: Params, X: Array, y: Array) -> float:
        total, _ = self.loss(self.logits(params, X), y)
        return float(self.problem.row_weight(len(X)) * total + self.penalty(params))

    def gradient(self, params: Params, X: Array, y: Array) -> tuple[float, Params]:
        c = self.problem.row_weight(len(X))
        inputs, Z = self.forward(params, X)
        total, G = self.loss(Z, y)
        grads = {}
        for number in range(len(inputs), 0, -1):
            H, W = inputs[number - 1], params[f"W{number}"]
            grads[f"W{number}"] = c * (H.T @ G) + self.problem.l2 * W
            grads[f"b{number}"] = c * G.sum(axis=0)
            if number > 1:  # back through W, and then through the activation that made H
                dH = G @ W.T if W.ndim == 2 else np.outer(G, W)
                G = dH * SLOPES[self.problem.activation](H)
        return c * total + self.penalty(params), {name: grads[name] for name in params}

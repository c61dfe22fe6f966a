"""JAX: only the forward pass grows. It is still a pure function, so `value_and_grad` takes it as before."""

import jax
from jax import Array

from gradparity.backends.jax_backend import JaxLesson


class JaxNetwork(JaxLesson):
    def logits(self, params: dict[str, Array], X: Array) -> Array:
        *hidden, last = self.problem.layers(params)
        activation = getattr(jax.nn, self.problem.activation)  # at 0, relu has the slope 0, where maximum has 1/2
        H = X
        for layer in hidden:
            H = activation(super().logits(layer, H))
        return super().logits(last, H)

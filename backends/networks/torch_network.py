"""PyTorch: only the forward pass grows. The graph that it records is longer, and autograd walks it as before."""

import torch
from torch import Tensor

from gradparity.backends.torch_backend import TorchLesson

ACTIVATIONS = {"tanh": torch.tanh, "relu": torch.relu}


class TorchNetwork(TorchLesson):
    def logits(self, params: dict[str, Tensor], X: Tensor) -> Tensor:
        *hidden, last = self.problem.layers(params)
        activation = ACTIVATIONS[self.problem.activation]
        H = X
        for layer in hidden:
            H = activation(super().logits(layer, H))
        return super().logits(last, H)

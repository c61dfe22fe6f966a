"""The PyTorch lesson, tuned for speed and for the compiler. The tests hold it to the lesson."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gradparity.backends.frameworks.torch_adapter import TorchAdapter
from gradparity.backends.networks.torch_network import TorchNetwork
from gradparity.backends.torch_backend import TorchLesson
from gradparity.backends.trainers.base_trainer import BaseTrainer


class TunedTorch(TorchLesson):
    def logits(self, params: dict[str, Tensor], X: Tensor) -> Tensor:
        W, b = params["W"], params.get("b")
        if W.ndim == 2 and len(X) > 1000:  # in nn.Linear's layout, the backward product is up to twice as quick
            return F.linear(X, W.T.contiguous(), b)
        if b is None:
            return X @ W
        return torch.addmm(b, X, W) if W.ndim == 2 else torch.addmv(b, X, W)  # one operation to record, not two

    def gradient(self, params: dict[str, Tensor], X: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        if not torch.compiler.is_compiling():
            return super().gradient(params, X, y)
        grads, loss = torch.func.grad_and_value(self.objective)(params, X, y)  # the form that the compiler can follow
        return loss, grads


class TunedTorchNetwork(TorchNetwork, TunedTorch):
    """The network's own forward pass, on the tuned layer and gradient."""


class TorchTrainer(BaseTrainer):
    name = "torch"
    lesson_type = TunedTorch
    network_type = TunedTorchNetwork
    adapter_type = TorchAdapter
    modes = TorchAdapter.modes

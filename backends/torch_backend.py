"""PyTorch: the forward pass records a graph as it runs, and autograd walks it backwards.

Each model gives its loss, already averaged or summed over the rows.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from gradparity.shared.models.problem import Problem


class TorchLesson:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.loss = getattr(self, problem.output)  # the method below that has this name

    def logits(self, params: dict[str, Tensor], X: Tensor) -> Tensor:
        z = X @ params["W"]
        return z + params["b"] if "b" in params else z

    def linear(self, z: Tensor, y: Tensor) -> Tensor:
        loss = F.mse_loss(z, y, reduction=self.problem.reduction)
        if self.problem.reduction == "mean" and self.problem.n_outputs > 1:
            loss = loss * self.problem.n_outputs  # torch's mean is over the outputs too
        return loss

    def logistic(self, z: Tensor, y: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(z, y, reduction=self.problem.reduction)

    def softmax(self, z: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(z, y, reduction=self.problem.reduction)

    def objective(self, params: dict[str, Tensor], X: Tensor, y: Tensor) -> Tensor:
        loss: Tensor = self.loss(self.logits(params, X), y)
        if self.problem.l2:
            for name in self.problem.weights:
                loss = loss + self.problem.l2 / 2 * params[name].square().sum()
        return loss

    def gradient(self, params: dict[str, Tensor], X: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The objective and its gradient. Only what comes from a tensor that requires a gradient is recorded."""
        leaves = {name: w.detach().requires_grad_() for name, w in params.items()}
        loss = self.objective(leaves, X, y)
        grads = torch.autograd.grad(loss, list(leaves.values()))
        return loss.detach(), dict(zip(leaves, grads, strict=True))

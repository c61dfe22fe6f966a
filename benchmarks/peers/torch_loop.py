"""Gradient descent written for speed in PyTorch: no Module, no optimiser object, updates in place."""

from collections.abc import Callable

import torch
from numpy import ndarray
from torch import Tensor
from torch.nn import functional as F

Params = list[Tensor]  # each layer's W and b
Fit = Callable[..., tuple[list[ndarray], ndarray]]
LOSSES: dict[str, Callable[..., Tensor]] = {
    "linear": lambda z, y: F.mse_loss(z, y, reduction="sum") / len(y),
    "logistic": F.binary_cross_entropy_with_logits,
    "softmax": F.cross_entropy,
}


def build(head: str, features: ndarray, targets: ndarray, start: list[ndarray], mode: str, device: str) -> Fit:
    torch.compiler.reset()  # the next workload must not count against this code's eight compilations
    X, y = torch.tensor(features, device=device), torch.tensor(targets, device=device)

    def objective(params: Params, X: Tensor, y: Tensor) -> Tensor:
        *hidden, W, b = params
        for i in range(0, len(hidden), 2):
            X = torch.tanh(torch.addmm(hidden[i + 1], X, hidden[i]))
        z = torch.addmm(b, X, W) if W.ndim == 2 else torch.addmv(b, X, W)
        return LOSSES[head](z, y)

    def eager(params: Params, lr: float, X: Tensor, y: Tensor, rows: Tensor | None) -> tuple[Params, Tensor]:
        batch = (X, y) if rows is None else (X.index_select(0, rows), y.index_select(0, rows))
        loss = objective(params, *batch)
        grads = torch.autograd.grad(loss, params)
        with torch.no_grad():
            for w, g in zip(params, grads, strict=True):
                w.sub_(g, alpha=lr)
        return params, loss.detach()

    def functional(params: Params, lr: float, X: Tensor, y: Tensor, rows: Tensor | None) -> tuple[Params, Tensor]:
        batch = (X, y) if rows is None else (X[rows], y[rows])
        grads, loss = torch.func.grad_and_value(objective)(params, *batch)
        return [w - lr * g for w, g in zip(params, grads, strict=True)], loss

    step = eager if mode == "eager" else torch.compile(functional, fullgraph=True, dynamic=False)

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[list[ndarray], ndarray]:
        params, losses = [torch.tensor(w, device=device, requires_grad=mode == "eager") for w in start], []
        for rows in [None] * steps if batches is None else torch.tensor(batches, device=device):
            params, loss = step(params, lr, X, y, rows)
            losses.append(loss)
        with torch.no_grad():
            losses.append(objective(params, X, y))
        return [w.numpy(force=True) for w in params], torch.stack(losses).numpy(force=True)

    return fit

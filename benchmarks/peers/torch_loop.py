"""Gradient descent written for speed in PyTorch: no Module, no optimiser object, updates in place."""

from collections.abc import Callable

import torch
from numpy import ndarray
from torch import Tensor
from torch.nn import functional as F

Fit = Callable[..., tuple[ndarray, ...]]
LOSSES: dict[str, Callable[..., Tensor]] = {
    "linear": lambda z, y: F.mse_loss(z, y, reduction="sum") / len(y),
    "logistic": F.binary_cross_entropy_with_logits,
    "softmax": F.cross_entropy,
}


def build(model: str, features: ndarray, targets: ndarray, outputs: tuple[int, ...], mode: str, device: str) -> Fit:
    torch.compiler.reset()  # the next workload must not count against this code's eight compilations
    X, y = torch.tensor(features, device=device), torch.tensor(targets, device=device)

    def objective(W: Tensor, b: Tensor, X: Tensor, y: Tensor) -> Tensor:
        z = torch.addmm(b, X, W) if outputs else torch.addmv(b, X, W)
        return LOSSES[model](z, y)

    def eager(W: Tensor, b: Tensor, lr: float, X: Tensor, y: Tensor, rows: Tensor | None) -> tuple[Tensor, ...]:
        batch = (X, y) if rows is None else (X.index_select(0, rows), y.index_select(0, rows))
        loss = objective(W, b, *batch)
        dW, db = torch.autograd.grad(loss, (W, b))
        with torch.no_grad():
            W.sub_(dW, alpha=lr)
            b.sub_(db, alpha=lr)
        return W, b, loss.detach()

    def functional(W: Tensor, b: Tensor, lr: float, X: Tensor, y: Tensor, rows: Tensor | None) -> tuple[Tensor, ...]:
        batch = (X, y) if rows is None else (X[rows], y[rows])
        (dW, db), loss = torch.func.grad_and_value(objective, (0, 1))(W, b, *batch)
        return W - lr * dW, b - lr * db, loss

    step = eager if mode == "eager" else torch.compile(functional, fullgraph=True, dynamic=False)

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[ndarray, ...]:
        W, b = (X.new_zeros(shape, requires_grad=mode == "eager") for shape in ((X.shape[1], *outputs), outputs))
        losses = []
        for rows in [None] * steps if batches is None else torch.tensor(batches, device=device):
            W, b, loss = step(W, b, lr, X, y, rows)
            losses.append(loss)
        with torch.no_grad():
            losses.append(objective(W, b, X, y))
        return W.numpy(force=True), b.numpy(force=True), torch.stack(losses).numpy(force=True)

    return fit

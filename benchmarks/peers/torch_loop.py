"""Gradient descent written for speed in PyTorch: no Module, no optimiser object, updates in place."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F

LOSSES: dict[str, Callable[..., Any]] = {
    "linear": lambda z, y: F.mse_loss(z, y, reduction="sum") / len(y),
    "logistic": F.binary_cross_entropy_with_logits,
    "softmax": F.cross_entropy,
}


def build(model: str, X: Any, y: Any, outputs: tuple[int, ...], mode: str, device: str) -> Callable[..., Any]:
    torch.compiler.reset()  # the next workload must not count against this code's eight compilations
    X, y = torch.tensor(X, device=device), torch.tensor(y, device=device)

    def objective(W: Any, b: Any, X: Any, y: Any) -> Any:
        z = torch.addmm(b, X, W) if outputs else torch.addmv(b, X, W)
        return LOSSES[model](z, y)

    def eager(W: Any, b: Any, lr: Any, X: Any, y: Any, rows: Any) -> Any:
        loss = (
            objective(W, b, X, y) if rows is None else objective(W, b, X.index_select(0, rows), y.index_select(0, rows))
        )
        dW, db = torch.autograd.grad(loss, (W, b))
        with torch.no_grad():
            W.sub_(dW, alpha=lr)
            b.sub_(db, alpha=lr)
        return W, b, loss.detach()

    def functional(W: Any, b: Any, lr: Any, X: Any, y: Any, rows: Any) -> Any:
        batch = (X, y) if rows is None else (X[rows], y[rows])
        (dW, db), loss = torch.func.grad_and_value(objective, (0, 1))(W, b, *batch)
        return W - lr * dW, b - lr * db, loss

    step: Any = eager if mode == "eager" else torch.compile(functional, fullgraph=True, dynamic=False)

    def fit(lr: float, steps: int, batches: Any) -> Any:
        W, b = (X.new_zeros(shape, requires_grad=mode == "eager") for shape in ((X.shape[1], *outputs), outputs))
        losses = []
        for rows in [None] * steps if batches is None else torch.tensor(batches, device=device):
            W, b, loss = step(W, b, lr, X, y, rows)
            losses.append(loss)
        with torch.no_grad():
            losses.append(objective(W, b, X, y))
        return W.numpy(force=True), b.numpy(force=True), torch.stack(losses).numpy(force=True)

    return fit

"""PyTorch: the forward pass records a graph as it runs, and autograd walks it backwards."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gradparity.backends.base import BaseTrainer, Function
from gradparity.shared.errors import InputError
from gradparity.shared.types import Array


class TorchTrainer(BaseTrainer):
    name = "torch"
    modes = ("eager", "compiled")

    def logits(self, params: dict[str, Tensor], X: Tensor) -> Tensor:
        W, b = params["W"], params.get("b")
        if W.ndim == 2 and len(X) > 1000:  # in nn.Linear's layout, the backward product is up to twice as quick
            return F.linear(X, W.T.contiguous(), b)
        return X @ W if b is None else torch.addmm(b, X, W) if W.ndim == 2 else torch.addmv(b, X, W)

    def probabilities(self, z: Tensor) -> Tensor:
        return z.sigmoid() if self.problem.model == "logistic" else z.softmax(dim=1)

    def objective(self, params: dict[str, Tensor], X: Tensor, y: Tensor) -> Tensor:
        problem, z = self.problem, self.logits(params, X)
        if problem.model == "linear":
            loss = F.mse_loss(z, y, reduction=problem.reduction)
            if problem.reduction == "mean" and problem.n_outputs > 1:
                loss = loss * problem.n_outputs  # its mean is over the outputs too
        elif problem.model == "logistic":
            loss = F.binary_cross_entropy_with_logits(z, y, reduction=problem.reduction)
        else:
            loss = F.cross_entropy(z, y, reduction=problem.reduction)
        return loss + problem.l2 / 2 * params["W"].square().sum() if problem.l2 else loss

    def value_and_grad(self, params: dict[str, Tensor], X: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        if torch.compiler.is_compiling():  # the compiler sees through torch.func, but not autograd.grad
            grads, loss = torch.func.grad_and_value(self.objective)(params, X, y)
            return loss, grads
        leaves = {name: w.detach().requires_grad_() for name, w in params.items()}
        loss = self.objective(leaves, X, y)
        return loss.detach(), dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))

    def compile(self, function: Function, mode: str) -> Function:
        return compiled(function)

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",)

    def scope(self) -> AbstractContextManager[Any]:
        return settings(self.dtype, self.device)

    def tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self.device)

    def array(self, tensor: Tensor) -> Array:
        return tensor.numpy(force=True).copy()

    def numbers(self, tensors: list[Tensor]) -> Array:
        return self.array(torch.stack(tensors))

    def unpack(self, coefficients: Tensor) -> Sequence[Tensor]:
        return coefficients.unbind()

    def batches(self, rows: list[Array]) -> Sequence[Tensor]:
        return self.tensor(np.concatenate(rows)).split(list(map(len, rows)))  # type: ignore[no-untyped-call,no-any-return]

    def take(self, tensor: Tensor, rows: Tensor) -> Tensor:
        return tensor.index_select(0, rows)


def compiled(function: Function) -> Function:
    def entry(*args: Any) -> Any:
        return function(*args)

    # torch allows each piece of code eight compilations, so every caller brings its own copy.
    entry.__code__ = entry.__code__.replace()
    # Before each call torch checks all that it assumed. Only the arguments can have changed.
    options: Any = {"guard_filter_fn": lambda guards: ["args" in guard.name for guard in guards]}
    program = torch.compile(entry, fullgraph=True, dynamic=False, options=options)

    def run(*args: Any) -> Any:
        try:
            return program(*args)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"torch.compile needs a working C++ compiler; mode='eager' does not. {cause}") from error

    return run


@contextmanager
def settings(dtype: str, device: str) -> Iterator[None]:
    """Gradients on and full precision, whatever the caller has switched off."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device, enabled=False),
        full_precision(device) if dtype == "float32" else nullcontext(),
    ):
        yield


_PRECISION = threading.RLock()  # the setting belongs to the whole process


@contextmanager
def full_precision(device: str) -> Iterator[None]:
    """Multiply float32 matrices in float32, even if the user has allowed TF32 or bfloat16."""
    matmul: Any = torch.backends.cuda.matmul if device == "cuda" else torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    with _PRECISION:
        before = matmul.fp32_precision
        if before not in ("none", "ieee"):
            matmul.fp32_precision = "ieee"
        try:
            yield
        finally:
            if matmul.fp32_precision != before:
                matmul.fp32_precision = before

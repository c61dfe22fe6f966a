"""A traced program in PyTorch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import torch
from torch import Tensor

from gradparity.backends import torch_backend
from gradparity.backends.base import Function
from gradparity.backends.replay import Replay
from gradparity.shared.tracing.program import Values
from gradparity.shared.types import Array


def _prod(x: Tensor, axes: int | tuple[int, ...], keepdims: bool) -> Tensor:
    """torch.prod takes one axis at a time."""
    for axis in axes if isinstance(axes, tuple) else (axes,):
        x = x.prod(axis, keepdim=True)
    return x if keepdims else x.squeeze(axes)


class TorchReplay(Replay):
    name = "torch"
    modules: ClassVar = {
        "torch": torch,
        "np": torch,
        "special": torch.special,
        "total": torch.sum,
        "where": torch.where,
        "prod": _prod,
    }

    def tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self.device)

    def array(self, tensor: Tensor) -> Array:
        return tensor.numpy(force=True)

    def real(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(getattr(torch, self.dtype))

    def gather(self, tensor: Tensor, positions: Tensor) -> Tensor:
        return tensor.reshape(-1)[positions]

    def scope(self) -> AbstractContextManager[Any]:
        return torch_backend.settings(self.dtype, self.device)

    def compile(self, function: Function) -> Function:
        return torch_backend.compiled(function)

    def value_and_grad(self, params: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        if torch.compiler.is_compiling():
            grads, loss = torch.func.grad_and_value(self.loss)(params)
            return loss, grads
        leaves = [w.detach().requires_grad_() for w in params]
        loss = self.loss(leaves)
        return loss.detach(), torch.autograd.grad(loss, leaves, materialize_grads=True)

    def adjoints(self, params: Sequence[Tensor]) -> tuple[Values, Values]:
        # A cast changes nothing in here, and the clone gives it an adjoint of its own.
        values = self.forward([w.detach().requires_grad_() for w in params], lambda node, value: value.clone())
        active = {key: value for key, value in values.items() if value.requires_grad}
        grads = torch.autograd.grad(values[id(self.program.output)].sum(), list(active.values()), allow_unused=True)
        return self.by_node(values), self.by_node(dict(zip(active, grads, strict=True)))

    def recording(self, params: Sequence[Tensor]) -> tuple[list[str], list[str]]:
        loss = self.forward([w.detach().requires_grad_() for w in params])[id(self.program.output)]
        chain: list[Any] = [loss.grad_fn]
        number = {loss.grad_fn: 0}
        backward = []
        for step in chain:  # it grows as we go
            feeds = [after for after, _ in getattr(step, "next_functions", ()) if after is not None]
            for after in feeds:
                if after not in number:
                    number[after] = len(chain)
                    chain.append(after)
            arrow = " -> " + ", ".join(f"#{number[after]}" for after in feeds) if feeds else ""
            backward.append(f"#{number[step]} {type(step).__name__}{arrow}")
        return [_made(step, number[step]) for step in reversed(chain) if hasattr(step, "_input_metadata")], backward


def _made(step: Any, number: int) -> str:
    """What the forward pass left in one grad_fn: its result's shape, and the tensors kept for the way back."""
    saved = [name.removeprefix("_raw_saved_") for name in dir(step) if name.startswith("_raw_saved_")]
    result = "a parameter" if hasattr(step, "variable") else f"grad_fn={type(step).__name__}"
    return f"#{number} {tuple(step._input_metadata[0].shape)} {result}{', saves ' * bool(saved)}{', '.join(saved)}"

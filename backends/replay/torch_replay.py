"""A traced program in PyTorch."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from gradparity.backends.frameworks.torch_adapter import TorchAdapter
from gradparity.backends.replay.base_replay import Replay
from gradparity.shared.autodiff.program import Values
from gradparity.shared.types import Array


def _prod(x: Tensor, axes: int | tuple[int, ...], keepdims: bool) -> Tensor:
    """torch.prod takes one axis at a time."""
    for axis in axes if isinstance(axes, tuple) else (axes,):
        x = x.prod(axis, keepdim=True)
    return x if keepdims else x.squeeze(axes)


def _digamma(x: Tensor) -> Tensor:
    """PyTorch's slope is good to only nine digits for a small x, so step up by digamma(x + 1) = digamma(x) + 1 / x."""
    steps = torch.arange(30, device=x.device)
    return torch.digamma(x + len(steps)) - (1 / (x[..., None] + steps)).sum(-1)


def _row_totals(x: Tensor, rows: Array, count: int) -> Tensor:
    return x.new_zeros((count, *x.shape[1:])).index_add(0, torch.tensor(rows, device=x.device), x)


class TorchReplay(Replay):
    name = "torch"
    adapter_type = TorchAdapter
    modules: ClassVar = {
        "torch": torch,
        "np": torch,
        "nn": torch.nn.functional,
        "special": torch.special,
        "total": torch.sum,
        "where": torch.where,
        "prod": _prod,
        "digamma": _digamma,
        "expm": torch.linalg.matrix_exp,
        "row_totals": _row_totals,
    }

    def real(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(getattr(torch, self.adapter.dtype))

    def gather(self, tensor: Tensor, positions: Tensor) -> Tensor:
        return tensor.reshape(-1)[positions]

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
    line = f"#{number} {tuple(step._input_metadata[0].shape)} {result}"
    return f"{line}, saves {', '.join(saved)}" if saved else line

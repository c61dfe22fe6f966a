"""A traced program in PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from gradparity.backends.frameworks.torch_adapter import TorchAdapter
from gradparity.backends.replay.base_replay import Recorded, Replay
from gradparity.shared.autodiff.program import Node, Values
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

    def recording(self, params: Sequence[Tensor], label: Callable[[Node], str]) -> list[Recorded]:
        leaves = [w.detach().requires_grad_() for w in params]
        owners: dict[Any, Node] = {}  # of each grad_fn
        names: dict[Any, str] = {}

        def claim(node: Node, value: Tensor) -> Tensor:
            waiting: list[Any] = [value.grad_fn]
            for step in waiting:  # it grows as we go
                if step is None or step in owners:
                    continue
                if hasattr(step, "variable"):  # where a parameter's gradient gathers
                    owners[step] = next(
                        p for p, w in zip(self.program.params, leaves, strict=True) if w is step.variable
                    )
                    names[step] = label(owners[step])
                else:
                    owners[step] = node
                    names[step] = label(node) if step is value.grad_fn else f"t{len(names)}"
                    waiting += [after for after, _ in step.next_functions]
            return value

        reached = [self.forward(leaves, claim)[id(self.program.output)].grad_fn]
        for step in reached:
            reached += [
                after for after, _ in getattr(step, "next_functions", ()) if after is not None and after not in reached
            ]
        # Autograd numbers each grad_fn as it makes it, and runs them from the highest number down.
        made = sorted((step for step in owners if not hasattr(step, "variable")), key=lambda step: step._sequence_nr())
        lines = [Recorded(owners[step], False, f"{names[step]}: {_made(step)}") for step in made]
        for step in (step for step in reversed(made) if step in reached):
            feeds = ", ".join(f"d{names[after]}" for after, _ in step.next_functions if after is not None)
            lines.append(Recorded(owners[step], True, f"{type(step).__name__}: d{names[step]} -> {feeds}"))
        gathering = [step for step in owners if hasattr(step, "variable") and step in reached]
        return lines + [Recorded(owners[step], True, f"AccumulateGrad: {names[step]}.grad") for step in gathering]


def _made(step: Any) -> str:
    """A grad_fn has a slot for each tensor that it might need, and fills those that it does."""
    slots = [name.removeprefix("_raw_saved_") for name in dir(step) if name.startswith("_raw_saved_")]
    saved = [slot for slot in slots if getattr(step, f"_saved_{slot}") is not None]
    return f"grad_fn={type(step).__name__}" + (f", saves {', '.join(saved)}" if saved else "")

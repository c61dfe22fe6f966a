"""PyTorch's tensors, precision and compiler."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradparity.shared.errors import InputError, UnsupportedError
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.types import Array, Function

_PRECISION = threading.RLock()  # the setting belongs to the whole process


class TorchAdapter(Adapter):
    modes = ("eager", "compiled")

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",)

    def device_name(self) -> str:
        return torch.cuda.get_device_name() if self.device == "cuda" else self.device

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Gradients on and full precision, whatever the caller has switched off."""
        precision = _full_precision(self.device) if self.dtype == "float32" else nullcontext()
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(self.device, enabled=False), precision:
            yield

    def tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self.device)

    def array(self, tensor: Tensor) -> Array:
        return tensor.numpy(force=True).copy()

    def wait(self, tensors: Sequence[Tensor]) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def numbers(self, tensors: list[Tensor]) -> Array:
        return self.array(torch.stack(tensors))

    def unpack(self, vector: Tensor) -> list[Tensor]:
        return list(vector.unbind())

    def batches(self, rows: list[Array]) -> Sequence[Tensor]:
        return torch.split(self.tensor(np.concatenate(rows)), [len(batch) for batch in rows])

    def take(self, tensor: Tensor, rows: Tensor) -> Tensor:
        return tensor.index_select(0, rows)

    def value_and_grad(self, function: Function, params: list[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        if torch.compiler.is_compiling():  # the compiler sees through torch.func, but not autograd.grad
            grads, value = torch.func.grad_and_value(function)(params)
            return value, grads
        leaves = [w.detach().requires_grad_() for w in params]
        value = function(leaves)
        return value.detach(), torch.autograd.grad(value, leaves, materialize_grads=True)

    def vjp(
        self, function: Function, inputs: list[Tensor], seeds: Function, again: bool = False
    ) -> list[Tensor | None]:
        leaves = [x if x.requires_grad else x.detach().requires_grad_() for x in inputs]
        outputs = function([x.clone() for x in leaves])  # a leaf may not be changed in place
        pairs = [(y, u.to(y.dtype)) for y, u in zip(outputs, seeds(outputs), strict=True) if y.requires_grad]
        if not pairs:
            return [None] * len(leaves)
        ends, upstreams = zip(*pairs, strict=True)
        # Kept, because a part of the graph may be the user's own, made before the call.
        grads = torch.autograd.grad(ends, leaves, upstreams, retain_graph=True, create_graph=again, allow_unused=True)
        return list(grads)

    def jvp(self, function: Function, inputs: list[Tensor], directions: list[Tensor]) -> list[Tensor | None]:
        with forward_ad.dual_level():
            for x, v in zip(inputs, directions, strict=True):
                with torch.no_grad():  # in place, so that a module finds the direction on its own weights
                    x.copy_(forward_ad.make_dual(x.detach().clone(), v))  # type: ignore[no-untyped-call]
            return [forward_ad.unpack_dual(y).tangent for y in function(inputs)]  # type: ignore[no-untyped-call]

    def compile(self, function: Function, mode: str) -> Function:
        def entry(*args: object) -> object:
            return function(*args)

        # torch allows each piece of code eight compilations, so every caller brings its own copy.
        entry.__code__ = entry.__code__.replace()
        # Before each call torch checks all that it assumed. Only the arguments can have changed.
        options: dict[str, Any] = {"guard_filter_fn": lambda guards: ["args" in guard.name for guard in guards]}
        program = torch.compile(entry, fullgraph=True, dynamic=False, options=options)

        def run(*args: object) -> object:
            try:
                return program(*args)
            except torch._dynamo.exc.BackendCompilerFailed as error:
                cause = str(error).strip().splitlines()[0]
                if not isinstance(error.inner_exception, torch._inductor.exc.InvalidCxxCompiler):
                    raise UnsupportedError(f"torch.compile fails on this model: {cause}") from error
                advice = "torch.compile needs a working C++ compiler; mode='eager' does not."
                raise InputError(f"{advice} {cause}") from error

        return run


@contextmanager
def _full_precision(device: str) -> Iterator[None]:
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

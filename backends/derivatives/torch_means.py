"""PyTorch has its recorded graph, which is quicker when eager, and torch.func, which the compiler can follow."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradparity.backends.derivatives import GRADIENT, HVP, JVP, PER_EXAMPLE, Means
from gradparity.shared.types import Function

Tensors = list[Tensor]


def recorded_gradient(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    leaves = [w.detach().requires_grad_() for w in params]
    return list(torch.autograd.grad(loss(leaves, data), leaves, materialize_grads=True))


def gradient(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    return list(torch.func.grad(loss)(params, data))


def dual_numbers(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    with forward_ad.dual_level():
        duals = list(map(forward_ad.make_dual, params, v))
        return [forward_ad.unpack_dual(loss(duals, data)).tangent]  # type: ignore[no-untyped-call]


def jvp(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    return [torch.func.jvp(lambda w: loss(w, data), (params,), (v,))[1]]


def double_backward(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    leaves = [w.detach().requires_grad_() for w in params]
    grads = torch.autograd.grad(loss(leaves, data), leaves, create_graph=True, materialize_grads=True)
    bent = [i for i, g in enumerate(grads) if g.requires_grad]  # a constant gradient has no graph
    return list(torch.autograd.grad([grads[i] for i in bent], leaves, [v[i] for i in bent], materialize_grads=True))


def forward_over_reverse(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    return list(torch.func.jvp(lambda w: gradient(loss, w, v, data), (params,), (v,))[1])


def reverse_over_reverse(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    pullback = torch.func.vjp(lambda w: gradient(loss, w, v, data), params)[1]
    return list(pullback(v)[0])


def per_example(loss: Function, params: Tensors, v: Tensors, data: Tensors) -> Tensors:
    return list(torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(params, data))


MEANS = [
    Means(GRADIENT, "autograd.grad", recorded_gradient, compiled=False),
    Means(GRADIENT, "func.grad", gradient, eager=False),
    Means(JVP, "forward_ad", dual_numbers, compiled=False),
    Means(JVP, "func.jvp", jvp),
    Means(HVP, "autograd.grad twice", double_backward, compiled=False),
    Means(HVP, "func.vjp of grad", reverse_over_reverse, eager=False),
    Means(HVP, "func.jvp of grad", forward_over_reverse),
    Means(PER_EXAMPLE, "func.vmap of grad", per_example),
]

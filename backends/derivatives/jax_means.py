"""JAX's transformations compose, so a second derivative can be had in any order of forward and reverse mode."""

import jax
from jax import Array

from gradparity.backends.derivatives import GRADIENT, HVP, JVP, PER_EXAMPLE, Means
from gradparity.shared.types import Function

Arrays = list[Array]


def gradient(loss: Function, params: Arrays, v: Arrays, data: Arrays) -> Arrays:
    return list(jax.grad(loss)(params, data))


def jvp(loss: Function, params: Arrays, v: Arrays, data: Arrays) -> Arrays:
    return [jax.jvp(lambda w: loss(w, data), (params,), (v,))[1]]


def forward_over_reverse(loss: Function, params: Arrays, v: Arrays, data: Arrays) -> Arrays:
    return list(jax.jvp(lambda w: gradient(loss, w, v, data), (params,), (v,))[1])


def reverse_over_forward(loss: Function, params: Arrays, v: Arrays, data: Arrays) -> Arrays:
    return list(jax.grad(lambda w: jvp(loss, w, v, data)[0])(params))


def reverse_over_reverse(loss: Function, params: Arrays, v: Arrays, data: Arrays) -> Arrays:
    _, pullback = jax.vjp(lambda w: gradient(loss, w, v, data), params)
    return list(pullback(v)[0])


def per_example(loss: Function, params: Arrays, v: Arrays, data: Arrays) -> Arrays:
    return list(jax.vmap(jax.grad(loss), in_axes=(None, 0))(params, data))


MEANS = [
    Means(GRADIENT, "grad", gradient),
    Means(JVP, "jvp", jvp),
    Means(HVP, "jvp of grad", forward_over_reverse),
    Means(HVP, "grad of jvp", reverse_over_forward),
    Means(HVP, "vjp of grad", reverse_over_reverse),
    Means(PER_EXAMPLE, "vmap of grad", per_example),
]

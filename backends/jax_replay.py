"""A traced program in JAX."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import special

from gradparity.backends import jax_backend
from gradparity.backends.base import Function
from gradparity.backends.replay import Replay
from gradparity.shared import types
from gradparity.shared.tracing.program import Values


class JaxReplay(Replay):
    name = "jax"
    modules: ClassVar = {"np": jnp, "special": special, "total": jnp.sum, "where": jnp.where}

    def tensor(self, array: types.Array) -> Any:
        return jax.device_put(array)

    def real(self, tensor: Array) -> Array:
        return tensor.astype(self.dtype)

    def gather(self, tensor: Array, positions: Array) -> Array:
        return tensor.ravel()[positions]

    def scope(self) -> AbstractContextManager[Any]:
        return jax_backend.settings(self.dtype, self.device)

    def compile(self, function: Function) -> Function:
        return jax.jit(function)

    def value_and_grad(self, params: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        loss, grads = jax.value_and_grad(self.loss)(params)
        return loss, grads

    def adjoints(self, params: Sequence[Array]) -> tuple[Values, Values]:
        # JAX differentiates only by arguments, so add a zero to each value and differentiate by the zeros.
        def nudged(zeros: dict[int, Array]) -> tuple[Array, dict[int, Array]]:
            moved = [w + zeros[id(node)] for node, w in zip(self.program.params, params, strict=True)]
            values = self.forward(moved, lambda node, value: value + zeros[id(node)] if node.active else value)
            return values[id(self.program.output)].sum(), values

        active = [node for node in self.program.nodes if node.active]
        grads, values = jax.jit(jax.grad(nudged, has_aux=True))(
            {id(n): jnp.zeros(n.value.shape, self.dtype) for n in active}
        )
        return self.by_node(values), self.by_node(grads)

    def recording(self, params: Sequence[Array]) -> tuple[list[str], list[str]]:
        jaxpr = jax.make_jaxpr(jax.value_and_grad(self.loss))(params).jaxpr
        names: dict[int, str] = {}

        def name(variable: Any) -> str:
            return str(variable.val) if hasattr(variable, "val") else names.setdefault(id(variable), f"v{len(names)}")

        forward: list[str] = []
        backward: list[str] = []
        for equation in jaxpr.eqns:
            inputs = " ".join(map(name, equation.invars))
            outputs = " ".join(f"{name(v)}:{v.aval.str_short(short_dtypes=True)}" for v in equation.outvars)
            called = f"[{equation.params['name']}]" if "name" in equation.params else ""
            lines = backward if "transpose" in str(equation.source_info.name_stack) else forward
            lines.append(f"{outputs} = {equation.primitive.name}{called} {inputs}")
        return forward, backward

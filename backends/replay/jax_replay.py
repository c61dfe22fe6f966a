"""A traced program in JAX."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import special

from gradparity.backends.frameworks.jax_adapter import JaxAdapter
from gradparity.backends.replay.base_replay import Replay
from gradparity.shared.autodiff.program import Values


def _expm(x: Array) -> Array:
    """By default JAX gives NaN for a large matrix."""
    return jnp.asarray(jax.scipy.linalg.expm(x, max_squarings=32))


class JaxReplay(Replay):
    name = "jax"
    adapter_type = JaxAdapter
    modules: ClassVar = {
        "np": jnp,
        "nn": jax.nn,
        "special": special,
        "total": jnp.sum,
        "where": jnp.where,
        "scipy": jax.scipy,
        "expm": _expm,
        "row_totals": jax.ops.segment_sum,
    }

    def real(self, tensor: Array) -> Array:
        return tensor.astype(self.adapter.dtype)

    def gather(self, tensor: Array, positions: Array) -> Array:
        return tensor.ravel()[positions]

    def adjoints(self, params: Sequence[Array]) -> tuple[Values, Values]:
        # JAX differentiates only by arguments, so add a zero to each value and differentiate by the zeros.
        def nudged(zeros: dict[int, Array]) -> tuple[Array, dict[int, Array]]:
            moved = [w + zeros[id(node)] for node, w in zip(self.program.params, params, strict=True)]
            values = self.forward(moved, lambda node, value: value + zeros[id(node)] if node.active else value)
            return values[id(self.program.output)].sum(), values

        zeros = {id(n): jnp.zeros(n.value.shape, self.adapter.dtype) for n in self.program.nodes if n.active}
        grads, values = jax.jit(jax.grad(nudged, has_aux=True))(zeros)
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

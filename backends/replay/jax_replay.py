"""A traced program in JAX."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import special

from gradparity.backends.frameworks.jax_adapter import JaxAdapter
from gradparity.backends.replay.base_replay import Recorded, Replay
from gradparity.shared.autodiff.program import Node, Values
from gradparity.shared.types import Function, Tensor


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

    def _jvp(self, function: Function, params: list[Array], direction: list[Array]) -> list[Tensor]:
        return list(jax.jit(partial(self.adapter.jvp, function))(params, direction))  # eager, it compiles each step

    def recording(self, params: Sequence[Array], label: Callable[[Node], str]) -> list[Recorded]:
        nodes = [node for node, *_ in self.steps]

        def loss(w: Sequence[Array]) -> tuple[Array, list[Array]]:
            values = self.scoped(w, jax.named_scope)
            output = values[id(self.program.output)]
            return output.reshape(()) if output.shape else output, [values[id(node)] for node in nodes]

        closed = jax.make_jaxpr(jax.grad(loss, has_aux=True))(params)
        jaxpr, given = closed.jaxpr, [label(node) for node in self.program.params]
        data = {id(tensor): label(node) for node, tensor in self.constants().items()}
        variables = [*jaxpr.constvars, *jaxpr.outvars, *jaxpr.invars]
        known = [
            *(data.get(id(c), "constant") for c in closed.consts),
            *(f"d{name}" for name in given),
            *map(label, nodes),
            *given,
        ]
        names = dict(zip(map(id, variables), known, strict=True))
        temporaries = itertools.count(1)

        def name(variable: Any) -> str:
            if hasattr(variable, "val"):
                return str(variable.val)
            if id(variable) not in names:
                names[id(variable)] = f"t{next(temporaries)}"
            return names[id(variable)]

        lines = []
        for equation in jaxpr.eqns:
            inputs, scope = " ".join(map(name, equation.invars)), str(equation.source_info.name_stack)
            outputs = " ".join(f"{name(v)}:{v.aval.str_short(short_dtypes=True)}" for v in equation.outvars)
            called = f"[{equation.params['name']}]" if "name" in equation.params else ""
            text = f"{outputs} = {equation.primitive.name}{called} {inputs}"
            lines.append(Recorded(self.step_in(scope), "transpose" in scope, text))
        return lines

"""JAX's arrays, precision and compiler."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from gradparity.shared import types
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.updates import State
from gradparity.shared.types import Function, Tensor


class JaxAdapter(Adapter):
    modes = ("eager", "compiled", "fused")

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return ("cpu", "cuda") if jax.default_backend() == "gpu" else ("cpu",)

    def device_name(self) -> str:
        return str(jax.devices(self.device)[0].device_kind)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """These hold for this thread only, and must wrap the outermost call."""
        with (
            jax.enable_x64(self.dtype == "float64"),  # without it, JAX turns float64 into float32
            jax.default_matmul_precision("highest"),  # the default on a GPU is TF32
            jax.default_device(jax.devices(self.device)[0]),
            jax.numpy_rank_promotion("allow"),
            jax.debug_nans(False),
        ):
            yield

    def tensor(self, array: types.Array) -> Tensor:
        # Labels go in as int32, which means the same in and out of 64-bit mode, whatever other threads are in.
        return jax.device_put(array.astype(np.int32) if array.dtype.kind == "i" else array)

    def wait(self, tensors: Sequence[Array]) -> None:
        for tensor in tensors:
            tensor.block_until_ready()

    def indices(self, rows: types.Array) -> Tensor:
        return rows  # JAX takes in a NumPy argument sooner than device_put does

    def take(self, tensor: Array, rows: Array) -> Array:
        return tensor.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def value_and_grad(self, function: Function, params: list[Array]) -> tuple[Array, Sequence[Array]]:
        value, grads = jax.value_and_grad(function)(params)
        return value, grads

    def vjp(self, function: Function, inputs: list[Array], seeds: Function, again: bool = False) -> list[Array | None]:
        outputs, pullback = jax.vjp(function, inputs)
        (grads,) = pullback([u.astype(y.dtype) for u, y in zip(seeds(outputs), outputs, strict=True)])
        return list(grads)

    def jvp(self, function: Function, inputs: list[Array], directions: list[Array]) -> list[Array | None]:
        return list(jax.jvp(function, (inputs,), (directions,))[1])

    def compile(self, function: Function, mode: str) -> Function:
        return jax.jit(function)

    def repeat(
        self, step: Function, state: State, table: Array, batches: Array | None, count: Array, *data: Array
    ) -> tuple[State, Array]:
        short = 0 if batches is None else len(data[0]) % batches.shape[1]  # the length of an epoch's last batch

        def body(t: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            before, losses = carry

            def step_on(size: int | None) -> Tensor:
                return step(before, table[t], None if batches is None else batches[t, :size], *data)

            if batches is not None and short:
                after, loss = lax.cond(batches[t, -1] < 0, lambda: step_on(short), lambda: step_on(None))
            else:
                after, loss = step_on(None)
            return after, losses.at[t].set(loss)

        # This is lax.scan with the count left open: scan itself compiles again for each number of steps.
        start = (state, jnp.zeros(len(table), table.dtype))
        state, losses = lax.fori_loop(np.uint32(0), count.astype(np.uint32), body, start)
        return state, losses

    def fastest_mode(self, plan: Plan | None) -> str:
        return "fused"  # even eager JAX compiles, one operation at a time, so it never starts sooner

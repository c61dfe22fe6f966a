"""JAX: the objective is a pure function, and `value_and_grad` turns it into another function."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from gradparity.backends.base import BaseTrainer, Function, State
from gradparity.shared import types
from gradparity.shared.plan import Plan
from gradparity.shared.updates import Update


class JaxTrainer(BaseTrainer):
    name = "jax"
    modes = ("eager", "compiled", "fused")

    def logits(self, params: dict[str, Array], X: Array) -> Array:
        z = X @ params["W"]
        return z + params["b"] if "b" in params else z

    def probabilities(self, z: Array) -> Array:
        return jax.nn.sigmoid(z) if self.problem.model == "logistic" else jax.nn.softmax(z)

    def objective(self, params: dict[str, Array], X: Array, y: Array) -> Array:
        problem, z = self.problem, self.logits(params, X)
        if problem.model == "linear":
            losses = jnp.square(z - y)
        elif problem.model == "logistic":
            # Not max(z, 0) + log1p(exp(-abs(z))): that has the right value, but the wrong slope at z = 0.
            losses = -jax.nn.log_sigmoid((2 * y - 1) * z)
        else:
            losses = -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1)
        if problem.reduction == "sum":
            loss = losses.sum()
        else:  # over rows, not over outputs
            loss = losses.mean() if losses.size == len(X) else losses.sum() / len(X)
        return loss + problem.l2 / 2 * jnp.square(params["W"]).sum() if problem.l2 else loss

    def value_and_grad(self, params: dict[str, Array], X: Array, y: Array) -> tuple[Array, dict[str, Array]]:
        loss, grads = jax.value_and_grad(self.objective)(params, X, y)
        return loss, grads

    def compile(self, function: Function, mode: str) -> Function:
        return jax.jit(function)

    def loop(
        self,
        update: Update,
        state: State,
        table: Array,
        batches: Array | None,
        count: Array,
        X: Array,
        y: Array,
    ) -> tuple[State, Array]:
        def body(t: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            def step(size: int | None) -> tuple[State, Array]:
                return self.step(update, carry[0], table[t], None if batches is None else batches[t, :size], X, y)

            if batches is not None and (short := len(X) % batches.shape[1]):
                state, loss = lax.cond(batches[t, -1] < 0, lambda: step(short), lambda: step(None))
            else:
                state, loss = step(None)
            return state, carry[1].at[t].set(loss)

        # This is lax.scan with the count left open: scan itself compiles again for each number of steps.
        state, losses = lax.fori_loop(
            np.uint32(0), count.astype(np.uint32), body, (state, jnp.zeros(len(table), X.dtype))
        )
        return state, losses

    def fastest_mode(self, plan: Plan | None) -> str:
        return "fused"  # even eager JAX compiles, one operation at a time, so it never starts sooner

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return ("cpu", "cuda") if jax.default_backend() == "gpu" else ("cpu",)

    def scope(self) -> AbstractContextManager[Any]:
        return settings(self.dtype, self.device)

    def tensor(self, array: types.Array) -> Any:
        # Labels go in as int32, which means the same in and out of 64-bit mode, whatever other threads are in.
        return jax.device_put(array.astype(np.int32) if array.dtype.kind == "i" else array)

    def indices(self, rows: types.Array) -> Any:
        return rows  # JAX takes in a NumPy argument sooner than device_put does

    def take(self, tensor: Array, rows: Array) -> Array:
        return tensor.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


@contextmanager
def settings(dtype: str, device: str) -> Iterator[None]:
    """These hold for this thread only, and must wrap the outermost call."""
    with (
        jax.enable_x64(dtype == "float64"),  # without it, JAX turns float64 into float32
        jax.default_matmul_precision("highest"),  # the default on a GPU is TF32
        jax.default_device(jax.devices(device)[0]),
        jax.numpy_rank_promotion("allow"),
        jax.debug_nans(False),
    ):
        yield

"""TensorFlow: a tape records the forward pass, and plays it backwards on request."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import numpy as np
import optree
import tensorflow as tf

from gradparity.backends.base import BaseTrainer, Function, State
from gradparity.shared.plan import Plan
from gradparity.shared.types import Array, Tensor, Tensors
from gradparity.shared.updates import Update


class TensorFlowTrainer(BaseTrainer):
    name = "tensorflow"
    modes = ("eager", "compiled", "fused")

    def logits(self, params: Tensors, X: Tensor) -> Tensor:
        W = params["W"]
        z = tf.linalg.matvec(X, W) if W.shape.rank == 1 else tf.matmul(X, W)
        return z + params["b"] if "b" in params else z

    def probabilities(self, z: Tensor) -> Tensor:
        return tf.sigmoid(z) if self.problem.model == "logistic" else tf.nn.softmax(z)

    def objective(self, params: Tensors, X: Tensor, y: Tensor) -> Tensor:
        problem, z = self.problem, self.logits(params, X)
        if problem.model == "linear":
            losses = tf.square(z - y)
        elif problem.model == "logistic":
            losses = tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=z)
        else:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=z)
        if problem.reduction == "sum":
            loss = tf.reduce_sum(losses)
        else:  # over rows, not over outputs
            loss = tf.reduce_mean(losses) if losses.shape.rank == 1 else tf.reduce_sum(losses) / X.shape[0]
        return loss + problem.l2 * tf.nn.l2_loss(params["W"]) if problem.l2 else loss  # l2_loss halves

    def value_and_grad(self, params: Tensors, X: Tensor, y: Tensor) -> tuple[Tensor, Tensors]:
        with tf.GradientTape() as tape:
            tape.watch(params)
            loss = self.objective(params, X, y)
        return loss, tape.gradient(loss, params)

    def compile(self, function: Function, mode: str) -> Function:
        programs: dict[Hashable, Function] = {}

        def run(*args: Any) -> Any:
            # tf.function takes longer to inspect nested arguments than a small step takes, so it gets a flat list.
            leaves, tree = optree.tree_flatten(cast(Any, args))
            key = (tree, *(tuple(leaf.shape) for leaf in leaves))
            if key not in programs:
                flat: Any = compiled(lambda *leaves: function(*tree.unflatten(leaves)), xla=mode == "fused")
                programs[key] = flat.get_concrete_function(*leaves)
            return programs[key](*leaves)

        return run

    def loop(
        self,
        update: Update,
        state: State,
        table: Tensor,
        batches: Tensor,
        count: Tensor,
        X: Tensor,
        y: Tensor,
    ) -> tuple[State, Tensor]:
        def body(t: Tensor, before: State, losses: Tensor) -> tuple[Tensor, State, Tensor]:
            batch = None if batches is None else tf.gather(batches, t)

            def step(rows: Tensor) -> tuple[State, Tensor]:
                return self.step(update, before, tf.gather(table, t), rows, X, y)

            if batch is not None and (short := X.shape[0] % batches.shape[1]):
                after, loss = tf.cond(batch[-1] < 0, lambda: step(batch[:short]), lambda: step(batch))
            else:
                after, loss = step(batch)
            return t + 1, after, losses.write(t, loss)

        start = (tf.constant(0), state, tf.TensorArray(X.dtype, table.shape[0], element_shape=()))
        _, state, losses = tf.while_loop(lambda t, *_: t < count, body, start)
        return state, losses.stack()

    def fastest_mode(self, plan: Plan | None) -> str:
        if plan is None or plan.steps < 20:  # tracing takes about as long as 20 eager steps
            return "eager"
        # XLA's compiler takes about as long as it then saves in 900 small steps, or in 1e9 operations.
        return "compiled" if plan.steps * (1 / 900 + plan.work / 1e9) < 1 else "fused"

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return ("cpu", "cuda") if tf.config.list_physical_devices("GPU") else ("cpu",)

    def scope(self) -> AbstractContextManager[Any]:
        return settings(self.device)

    def tensor(self, array: Array) -> Tensor:
        return tf.constant(array)

    def numbers(self, tensors: list[Tensor]) -> Array:
        return np.array([tensor.numpy() for tensor in tensors])

    def take(self, tensor: Tensor, rows: Tensor) -> Tensor:
        return tf.gather(tensor, rows)

    def unpack(self, coefficients: Tensor) -> Sequence[Tensor]:
        return list(tf.unstack(coefficients))


def compiled(function: Function, xla: bool) -> Function:
    def entry(*args: Any) -> Any:
        return function(*args)

    # TensorFlow warns when one piece of code is traced often, so every caller brings its own name for it.
    entry.__code__ = entry.__code__.replace(co_name=f"entry_{id(entry)}")
    program: Function = tf.function(entry, autograph=False, jit_compile=xla)
    return program


@contextmanager
def settings(device: str) -> Iterator[None]:
    on_gpu = device == "cuda"
    with tf.device("/GPU:0" if on_gpu else "/CPU:0"), without_tf32() if on_gpu else nullcontext():
        yield


_PRECISION = threading.RLock()  # the setting belongs to the whole process


@contextmanager
def without_tf32() -> Iterator[None]:
    """Multiply float32 matrices in float32. By default a GPU keeps only 10 bits of each factor."""
    with _PRECISION:
        before = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            yield
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(before)

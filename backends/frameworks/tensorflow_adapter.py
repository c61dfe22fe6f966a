"""TensorFlow's tensors, precision and compilers."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

import numpy as np
import optree
import tensorflow as tf

from gradparity.shared.training.adapter import Adapter
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.updates import State
from gradparity.shared.types import Array, Function

_PRECISION = threading.RLock()  # the setting belongs to the whole process


class TensorFlowAdapter(Adapter):
    modes = ("eager", "compiled", "fused")
    compilers: ClassVar = {"compiled": "", "fused": ", with XLA"}

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return ("cpu", "cuda") if tf.config.list_physical_devices("GPU") else ("cpu",)

    def device_name(self) -> str:
        if self.device == "cpu":
            return self.device
        details = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
        return str(details.get("device_name", self.device))

    @contextmanager
    def scope(self) -> Iterator[None]:
        on_gpu = self.device == "cuda"
        with tf.device("/GPU:0" if on_gpu else "/CPU:0"), _without_tf32() if on_gpu else nullcontext():
            yield

    def tensor(self, array: Array) -> tf.Tensor:
        return tf.constant(array)

    def wait(self, tensors: Sequence[tf.Tensor]) -> None:
        if self.device == "cuda":
            tf.test.experimental.sync_devices()

    def numbers(self, tensors: list[tf.Tensor]) -> Array:
        return np.array([tensor.numpy() for tensor in tensors])

    def unpack(self, vector: tf.Tensor) -> list[tf.Tensor]:
        return list(tf.unstack(vector))

    def take(self, tensor: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(tensor, rows)

    def value_and_grad(self, function: Function, params: list[tf.Tensor]) -> tuple[tf.Tensor, Sequence[tf.Tensor]]:
        with tf.GradientTape() as tape:
            tape.watch(params)
            value = function(params)
        grads = tape.gradient(value, params, unconnected_gradients="zero")
        return value, [tf.convert_to_tensor(g) for g in grads]  # a gather's gradient comes sparse

    def vjp(
        self, function: Function, inputs: list[tf.Tensor], seeds: Function, again: bool = False
    ) -> list[tf.Tensor | None]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(inputs)
        upstreams = [tf.cast(u, y.dtype) for u, y in zip(seeds(outputs), outputs, strict=True)]
        return [None if g is None else tf.convert_to_tensor(g) for g in tape.gradient(outputs, inputs, upstreams)]

    def jvp(self, function: Function, inputs: list[tf.Tensor], directions: list[tf.Tensor]) -> list[tf.Tensor | None]:
        with tf.autodiff.ForwardAccumulator(inputs, directions) as accumulator:
            outputs = function(inputs)
        return list(accumulator.jvp(outputs))

    def compile(self, function: Function, mode: str) -> Function:
        programs: dict[Hashable, Function] = {}

        def run(*args: Any) -> object:
            # tf.function takes longer to inspect nested arguments than a small step takes, so it gets a flat list.
            leaves, tree = optree.tree_flatten(args)  # type: ignore[arg-type,var-annotated]
            key = (tree, *(tuple(leaf.shape) for leaf in leaves))
            if key not in programs:
                programs[key] = graph_of(lambda *flat: function(*tree.unflatten(flat)), leaves, xla=mode == "fused")
            return programs[key](*leaves)

        return run

    def repeat(
        self, step: Function, state: State, table: tf.Tensor, batches: tf.Tensor, count: tf.Tensor, *data: tf.Tensor
    ) -> tuple[State, tf.Tensor]:
        short = 0 if batches is None else data[0].shape[0] % batches.shape[1]  # the length of an epoch's last batch

        def body(t: tf.Tensor, before: State, losses: tf.TensorArray) -> tuple[tf.Tensor, State, tf.TensorArray]:
            batch = None if batches is None else tf.gather(batches, t)

            def step_on(rows: tf.Tensor) -> Any:
                return step(before, tf.gather(table, t), rows, *data)

            if batch is not None and short:
                after, loss = tf.cond(batch[-1] < 0, lambda: step_on(batch[:short]), lambda: step_on(batch))
            else:
                after, loss = step_on(batch)
            return t + 1, after, losses.write(t, loss)

        start = (tf.constant(0), state, tf.TensorArray(table.dtype, table.shape[0], element_shape=()))
        _, state, losses = tf.while_loop(lambda t, *_: t < count, body, start)
        return state, losses.stack()

    def fastest_mode(self, plan: Plan | None) -> str:
        if plan is None or plan.steps < 20:  # tracing takes about as long as 20 eager steps
            return "eager"
        # XLA's compiler takes about as long as it then saves in 900 small steps, or in 1e9 operations.
        return "compiled" if plan.steps * (1 / 900 + plan.work / 1e9) < 1 else "fused"


def graph_of(function: Function, args: Sequence[object], xla: bool) -> tf.types.experimental.ConcreteFunction:
    """`function`, traced for arguments like these."""

    def entry(*args: object) -> object:
        return function(*args)

    # TensorFlow warns when one piece of code is traced often, so every caller brings its own name for it.
    entry.__code__ = entry.__code__.replace(co_name=f"entry_{id(entry)}")
    return tf.function(entry, autograph=False, jit_compile=xla).get_concrete_function(*args)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Multiply float32 matrices in float32. By default a GPU keeps only 10 bits of each factor."""
    with _PRECISION:
        before = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            yield
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(before)

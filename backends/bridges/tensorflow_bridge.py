"""Code that a user wrote in TensorFlow, or in Keras on TensorFlow."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.random.seed_generator import global_seed_generator
from tensorflow.python.eager import context
from tensorflow.python.ops.custom_gradient import Bind

from gradparity.backends.bridges.bridge import NARROW, UNBUILT, Bridge, CustomCall, Entry
from gradparity.backends.frameworks.tensorflow_adapter import TensorFlowAdapter
from gradparity.shared.errors import InputError
from gradparity.shared.sites import is_users
from gradparity.shared.types import Array


class TensorFlowBridge(Bridge, TensorFlowAdapter):
    name, title = "tensorflow", "TensorFlow"

    def is_tensor(self, thing: object) -> bool:
        return isinstance(thing, tf.Tensor | tf.Variable | tf.IndexedSlices | keras.Variable)

    def precision(self, tensor: tf.Tensor) -> str:
        return str(tf.as_dtype(tensor.dtype).name)

    def array(self, tensor: tf.Tensor) -> Array:
        numbers = tf.convert_to_tensor(tensor).numpy()
        return np.array(numbers, np.float32 if self.precision(tensor) in NARROW else None)

    def made(self, array: Array, precision: str | None = None, beside: tf.Tensor = None) -> tf.Tensor:
        typed = array.astype(tf.as_dtype(precision).as_numpy_dtype if precision else array.dtype)
        with tf.device(getattr(beside, "device", None)):
            return tf.constant(typed)

    def wants_gradient(self, tensor: tf.Tensor) -> bool:
        return self.is_variable(tensor) and bool(tensor.trainable)

    def marked(self, tensor: tf.Tensor) -> tf.Variable:
        return tf.Variable(tensor)

    def tapped(self, tensor: tf.Tensor, note: Callable[[Array], None]) -> tf.Tensor:
        def backward(g: tf.Tensor) -> tf.Tensor:
            note(self.array(g))
            return g

        if self.is_variable(tensor):  # the code may go on to assign to it
            return tensor
        return tf.custom_gradient(lambda x: (tf.identity(x), backward))(tensor)

    @contextmanager
    def running(self, wide: bool) -> Iterator[None]:
        with ExitStack() as undo:
            undo.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
            tf.config.run_functions_eagerly(True)
            if wide:
                undo.callback(keras.config.set_floatx, keras.config.floatx())
                undo.callback(keras.config.set_dtype_policy, keras.config.dtype_policy())
                keras.config.set_floatx("float64")
                keras.config.set_dtype_policy("float64")
            yield

    def widened(self, thing: Any) -> Any:
        if isinstance(thing, tf.DType):
            return tf.float64 if thing.name in NARROW else thing
        is_narrow = isinstance(thing, tf.Tensor) and thing.dtype.name in NARROW
        return tf.cast(thing, tf.float64) if is_narrow else thing

    def is_variable(self, thing: object) -> bool:
        return isinstance(thing, tf.Variable | keras.Variable)

    @contextmanager
    def borrowed(self, thing: Any, wide: bool) -> Iterator[None]:
        with ExitStack() as undo:

            def lend(owner: object, name: str, value: object) -> None:
                undo.callback(vars(owner).__setitem__, name, vars(owner)[name])
                vars(owner)[name] = value

            if self.is_variable(thing):
                variable = _inner(thing)
                start = tf.convert_to_tensor(variable)
                ours = tf.Variable(self.widened(start) if wide else start)
                lend(variable, "_handle", ours.handle)
                lend(variable, "_dtype", ours.dtype)
                if variable is not thing:
                    lend(thing, "_dtype", ours.dtype.name)
            elif wide and isinstance(thing, keras.Layer | keras.Loss):
                lend(thing, "_dtype_policy", keras.DTypePolicy("float64"))
                has_its_own = isinstance(thing, keras.Loss | keras.layers.InputLayer)
                for place in [thing] if has_its_own else getattr(thing, "_inputs", None) or ():
                    if place.dtype in NARROW:  # a model casts what it is given to the type of its Input
                        lend(place, "_dtype", "float64")
            yield

    def assign(self, variable: Any, tensor: tf.Tensor) -> tf.Variable:
        tf.raw_ops.AssignVariableOp(resource=_inner(variable).handle, value=tensor)
        return _inner(variable)

    def hidden_variables(self) -> list[Any]:
        return [global_seed_generator().state] if keras.backend.backend() == "tensorflow" else []

    def random_state(self) -> object:
        seeds = getattr(context.context(), "_rng", None)
        return seeds and seeds.getstate()

    @contextmanager
    def replayed(self, things: Sequence[object], draws: bool) -> Iterator[None]:
        """Only setting the seed makes TensorFlow's draws repeat. That is slow, so only code that draws pays."""
        now = context.context()
        seed, seeds = now._seed, copy.copy(getattr(now, "_rng", None))
        try:
            if draws:
                tf.random.set_seed(0)
            yield
        finally:
            has_drawn = draws or self.random_state() != (seeds and seeds.getstate())
            if has_drawn:
                tf.random.set_seed(seed)  # each kernel counts its own draws, and this starts them afresh
                now._rng = seeds

    def parts(self, thing: Any) -> list[object]:
        if isinstance(thing, keras.Layer):
            states = keras.tree.flatten(getattr(thing, "states", None))  # a stateful RNN's, which are not listed
            inner = [getattr(thing, name, None) for name in ("function", "_functional")]  # a Lambda's; a Sequential's
            return [*thing.variables, *states, *thing._flatten_layers(), *inner]
        if isinstance(thing, tf.Module):
            return [*thing.variables, *thing.submodules]
        if isinstance(thing, tf.random.Generator | keras.random.SeedGenerator):
            return [thing.state]
        if isinstance(thing, Mapping | list):  # these keep books on what is put in them, and are only read
            return list(thing.values() if isinstance(thing, Mapping) else thing)
        return [] if self.is_tensor(thing) else [getattr(thing, "python_function", None), *super().parts(thing)]

    def is_a_holder(self, thing: object) -> bool:
        return is_users(type(thing))

    def weights(self, thing: object) -> dict[str, Any] | None:
        if isinstance(thing, keras.Layer):
            names = [weight.path.removeprefix(f"{thing.name}/").replace("/", ".") for weight in thing.weights]
            return _distinct(names, thing.weights)
        if isinstance(thing, tf.Module):
            own = {id(value): name for name, value in vars(thing).items()}
            return _distinct([own.get(id(v), v.name.partition(":")[0]) for v in thing.variables], thing.variables)
        return None

    def entry(self, thing: Any) -> Entry | None:
        if isinstance(thing, keras.Layer):
            parameters = inspect.signature(thing.call).parameters.values()
            return Entry(thing, type(thing).__name__, [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD])
        if isinstance(thing, Bind):  # what tf.custom_gradient makes
            return Entry(thing, thing.__name__, is_custom=True)
        return Entry(thing, type(thing).__name__) if isinstance(thing, tf.Module) and callable(thing) else None

    def prepared(self, thing: object, args: Sequence[object], kwargs: dict[str, object]) -> object:
        if not isinstance(thing, keras.Layer) or thing.built or thing.weights:
            return thing
        try:
            twin = type(thing).from_config(thing.get_config())
        except Exception:  # it cannot be made from its settings, which require_weights will say
            return thing
        if _settings(twin) != _settings(thing):
            return thing
        twin(*args, **kwargs)
        return twin

    def require_weights(self, things: Sequence[object]) -> None:
        layers = [thing for thing in things if isinstance(thing, keras.Layer)]
        if layers and keras.backend.backend() != "tensorflow":
            raise InputError(f"Keras is checked on TensorFlow, and this one runs on {keras.backend.backend()}.")
        ready = {id(inner) for layer in layers if layer.built for inner in layer._flatten_layers()}
        for layer in layers:
            if id(layer) not in ready and type(layer).build is not keras.Layer.build:
                raise InputError(f"The {type(layer).__name__} {UNBUILT}")

    def custom_call(self, frame: FrameType) -> CustomCall | None:
        if frame.f_code.co_name != "_eager_mode_decorator":
            return None
        known = frame.f_locals
        function = known["f"]
        op = Entry(tf.custom_gradient(function), getattr(function, "__name__", "the custom op"), is_custom=True)
        return CustomCall(op, getattr(function, "__code__", function), known["args"], known["kwargs"])


def _inner(variable: Any) -> tf.Variable:
    return variable._value if isinstance(variable, keras.Variable) else variable


def _distinct(names: list[str], weights: Sequence[Any]) -> dict[str, Any]:
    found = {}
    for i, (name, weight) in enumerate(zip(names, weights, strict=True)):
        found[name if names.count(name) == 1 else f"{name}_{names[:i].count(name)}"] = weight
    return found


def _settings(layer: keras.Layer) -> list[dict[str, object]]:
    plain = (bool, int, float, str)
    layers = layer._flatten_layers()
    return [{k: v for k, v in vars(each).items() if type(v) in plain and k != "name"} for each in layers]

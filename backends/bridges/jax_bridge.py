"""Code that a user wrote in JAX."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradparity.backends.bridges.bridge import NARROW, Bridge, CustomCall, Entry
from gradparity.backends.frameworks.jax_adapter import JaxAdapter
from gradparity.shared.sites import is_users, is_within
from gradparity.shared.tracing.copying import attributes
from gradparity.shared.types import Array, Function

CUSTOM = (jax.custom_vjp, jax.custom_jvp)


class JaxBridge(Bridge, JaxAdapter):
    name, title = "jax", "JAX"

    def is_tensor(self, thing: object) -> bool:
        """A random key has no numbers that NumPy could hold, and a tangent on its way to be transposed has none yet."""
        while isinstance(thing, jax.core.Tracer):
            thing = getattr(thing, "val" if hasattr(thing, "batch_dim") else "primal", None)
        return isinstance(thing, jax.Array) and not jnp.issubdtype(thing.dtype, jax.dtypes.prng_key)

    def precision(self, tensor: jax.Array) -> str:
        return str(tensor.dtype)

    def array(self, tensor: Any) -> Array:
        """Inside vmap, the whole batch along the first axis."""
        if hasattr(tensor, "batch_dim") and isinstance(tensor, jax.core.Tracer):
            batch = self.array(tensor.val)
            return batch if tensor.batch_dim is None else np.moveaxis(batch, tensor.batch_dim, 0)
        if hasattr(tensor, "primal"):
            return self.array(tensor.primal)
        return np.array(tensor, np.float32 if self.precision(tensor) in NARROW else None)

    def made(self, array: Array, precision: str | None = None, beside: Any = None) -> jax.Array:
        is_placed = beside is not None and not isinstance(beside, jax.core.Tracer) and beside.committed
        typed = array.astype(jnp.dtype(precision) if precision else array.dtype)
        tensor: jax.Array = jax.device_put(typed, beside.sharding if is_placed else None)
        return tensor

    def in_place_of(self, tensor: Any, array: Array) -> Any:
        made = super().in_place_of(tensor, array)
        is_in_vmap = getattr(tensor, "batch_dim", None) is not None
        return type(tensor)(tensor._trace, made, 0) if is_in_vmap else made

    def wants_gradient(self, tensor: jax.Array) -> bool:
        return isinstance(tensor, jax.core.Tracer)

    def tapped(self, tensor: jax.Array, note: Callable[[Array], None]) -> jax.Array:
        if not isinstance(tensor, jax.core.Tracer):
            return tensor

        def backward(saved: None, g: jax.Array) -> tuple[jax.Array]:
            note(self.array(g))
            return (g,)

        identity = jax.custom_vjp(lambda x: x)
        identity.defvjp(lambda x: (x, None), backward)
        result: jax.Array = identity(tensor)
        return result

    @contextmanager
    def running(self, wide: bool) -> Iterator[None]:
        with (
            jax.enable_x64(wide or jax.enable_x64.value),
            jax.disable_jit(),
            jax.default_matmul_precision("highest"),
            jax.numpy_dtype_promotion("standard"),
            jax.debug_nans(False),
            jax.debug_infs(False),
        ):
            yield

    def widened(self, thing: Any) -> Any:
        if any(thing is getattr(jnp, name) for name in NARROW):
            return jnp.float64
        if not self.is_tensor(thing) or self.precision(thing) not in NARROW:
            return thing
        with jax.enable_x64(True):
            return thing.astype(jnp.float64)

    def parts(self, thing: Any) -> list[object]:
        if isinstance(thing, CUSTOM):
            return list(vars(thing).values())
        return [type(thing)] if is_users(type(thing)) else super().parts(thing)

    def is_a_holder(self, thing: object) -> bool:
        return is_users(type(thing)) and bool(attributes(thing))

    def opened(self, thing: object) -> tuple[dict[str, Any], Function] | None:
        pairs, structure = jax.tree.flatten_with_path(thing)
        if len(pairs) == 1 and pairs[0][1] is thing:
            return None
        named = {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in pairs}
        return named, partial(jax.tree.unflatten, structure)

    def entry(self, thing: Any) -> Entry | None:
        if not isinstance(thing, CUSTOM):
            return None
        is_built_in = is_within(getattr(thing.fun, "__module__", None), "jax", "optax")
        return Entry(thing, getattr(thing, "__name__", "the custom op"), is_custom=not is_built_in)

    def custom_call(self, frame: FrameType) -> CustomCall | None:
        if frame.f_code.co_name != "__call__" or not is_within(frame.f_globals.get("__name__"), "jax"):
            return None
        known = frame.f_locals
        op = self.entry(known.get("self"))
        if op is None or not op.is_custom:
            return None
        inner = inspect.unwrap(known["self"].fun)  # an op that is defined inside a function is made anew each time
        return CustomCall(op, getattr(inner, "__code__", inner), known["args"], known["kwargs"])

    def declined(self, function: Function, args: Sequence[object]) -> list[int]:
        if not isinstance(function, jax.custom_vjp) or function.symbolic_zeros or not (function.fwd and function.bwd):
            return []
        output, saved = function.fwd(*args)
        grads = function.bwd(*(args[i] for i in function.nondiff_argnums), saved, output)
        positions = [i for i in range(len(args)) if i not in function.nondiff_argnums]
        return [i for i, grad in zip(positions, grads, strict=False) if grad is None]

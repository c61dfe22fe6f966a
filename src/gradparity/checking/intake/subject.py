"""The code under test as two functions of one flat vector: `loss(x)` and `gradient(x)`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import optree

from gradparity.checking.intake import calls, matching, names, wiring
from gradparity.checking.intake.layout import Block, Layout, to_numpy
from gradparity.checking.intake.observation import Observation
from gradparity.checking.intake.passes import Code
from gradparity.checking.intake.places import Place
from gradparity.shared.errors import InputError
from gradparity.shared.text import listed
from gradparity.shared.tracing.program import Program
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.tracing.trace import trace
from gradparity.shared.types import Array


@dataclass
class Given:
    """The user's gradient at one point. A block of the wrong shape is NaN in `flat`, and kept in `misshapen`."""

    flat: Array
    slack: Any = 0.0  # rounding that comes from how the gradient had to be read
    misshapen: dict[str, Array] = field(default_factory=dict)
    overflowed: bool = False


class Objective:
    """The loss alone."""

    def __init__(self, code: Code, places: Sequence[Place]) -> None:
        self.code, self.places = code, list(places)
        values = {place.name: place.get() for place in places}
        parts = {
            name: names.unpacked(code.loss.function, name, len(v))
            for name, v in values.items()
            if isinstance(v, tuple | list)
        }
        self.layout = Layout(values, parts)
        self.x, self.blocks = self.layout.x, self.layout.filled
        self.eps = max(_eps(dtype) for dtype in (code.sample.dtype, *(block.dtype for block in self.blocks)))
        self._mutates = code.leaves_state
        self._own_floats = [block.dtype if block.dtype.kind == "f" else np.dtype(float) for block in self.layout.blocks]
        self._shared: set[str] = set()
        # The truth is worked out in float64, even for float32 parameters, if the loss accepts that.
        self._wide = [np.dtype(float)] * len(self._own_floats)
        if self._wide != self._own_floats and np.isnan(self.loss(self.x)):
            self._wide = self._own_floats
        self.value = float(code.first("The loss", lambda: self._loss(self.x, self._wide)))
        self._find_shared()

    def _find_shared(self) -> None:
        """In `lambda W: net.loss(X)`, the argument is ignored and the array itself has to be changed."""
        inside = {
            block.name
            for block in self.blocks
            if id(block.original) in self.code.snapshot.from_first and _writable(block)
        }
        if inside and self.loss(self.x + 0.01 * (np.abs(self.x) + 1) * np.cos(np.arange(len(self.x)))) == self.value:
            self._shared = inside
        # An object's own arrays are changed in place too, in case it holds them under a second name.
        for place in self.places:
            if not place.is_argument:
                self._shared |= {block.name for block in self.layout.blocks_of[place.name] if _writable(block)}

    def install(self, x: Array, dtypes: Sequence[Any], arguments_only: bool = False) -> list[Any]:
        """Put the point `x` where the user's code will find it."""
        leaves = [block.build(x, dtype) for block, dtype in zip(self.layout.blocks, dtypes, strict=True)]
        for i, block in enumerate(self.layout.blocks):
            if block.name in self._shared and leaves[i].dtype == block.dtype:
                block.original[...] = leaves[i]
                leaves[i] = block.original
        values = self.layout.assemble(leaves)
        for place in self.places:
            if place.is_argument or not arguments_only:
                place.set(values[place.name])
        return leaves

    def representable(self, x: Array) -> Array:
        """`x` rounded to the user's float types, so that both functions see the same point."""
        return np.concatenate(
            [x[b.span].astype(t) for b, t in zip(self.layout.blocks, self._own_floats, strict=True)], dtype=float
        )

    def install_own(self) -> None:
        """Put the user's own point back, in their float types."""
        self.install(self.x, self._own_floats)

    def _loss(self, x: Array, dtypes: Sequence[Any]) -> Any:
        try:
            self.install(x, dtypes)
            return to_numpy(self.code.scalar(self.code.loss(self.code.values))).item()
        finally:
            if self._mutates:
                self.code.snapshot.restore()

    def loss(self, x: Array) -> float:
        """NaN outside the loss's domain."""
        try:
            return float(self._loss(x, self._wide))
        except Exception:
            return np.nan

    def output(self, x: Array) -> Array:
        """What the function returns, flat, before any upstream gradient makes one number of it."""
        try:
            self.install(x, self._wide)
            return np.array(to_numpy(self.code.output(self.code.loss(self.code.values))), float).ravel()
        finally:
            self.code.snapshot.restore()

    def complex_loss(self, z: Array) -> complex | None:
        """None unless the loss carries complex numbers through."""
        try:
            value = self._loss(z, [np.dtype(complex)] * len(self._wide))
        except Exception:
            return None
        return value if isinstance(value, complex) else None

    def trace(self, x: Array) -> Program:
        code = self.code
        leaves = self.install(x, self._wide)
        if any(hasattr(leaf, "iloc") for leaf in leaves):
            raise UntraceableError("a parameter is a pandas object")
        params: dict[str, Any] = {}
        for block, leaf in zip(self.layout.blocks, leaves, strict=True):  # a list's numbers are separate objects
            entries = optree.tree_leaves(cast(Any, leaf)) if type(leaf) is list else [leaf]
            params |= {
                block.entry(block.span.start + i) if type(leaf) is list else block.name: e
                for i, e in enumerate(entries)
            }

        def run(copy: Callable[..., Any]) -> Any:
            values = {name: copy(code.values[name], name) for name in code.loss.sources}
            call = calls.Call(copy(code.loss.function), code.loss.positional, code.loss.keywords)
            return code.scalar(call(values), copy(code.owner))

        try:
            return trace(run, params)
        finally:
            if self._mutates or self.code.owner is not None:
                code.snapshot.restore()


class Subject(Objective):
    """The loss and the gradient."""

    def __init__(self, code: Code, wrt: Sequence[str]) -> None:
        seen = Observation(code)
        self.wires = wiring.wire(seen, wrt)
        overlooked = [] if wrt else seen.overlooked([wire.place.name for wire in self.wires])
        super().__init__(code, [wire.place for wire in self.wires])
        self.has_integers = any(block.dtype.kind != "f" for block in self.blocks)
        self.notes = [f"Not checked, as no gradient was found: {listed(overlooked)}."] if overlooked else []
        if not wrt and (unused := wiring.unused(seen, self.wires)):
            self.notes.append(f"Not checked, as no parameter was found for it: {listed(unused)}.")
        self.rate: float | None = None
        self._dirty = seen.leaves_state or self._mutates or any(w.key is None for w in self.wires)
        self._contract_jacobian()
        self._find_rate(wiring.rate_place(code, seen.others))

    def _contract_jacobian(self) -> None:
        """With an array output and no upstream argument, the derivative is a whole Jacobian or an elementwise one."""
        code = self.code
        self._jacobian = self._elementwise = False
        if code.sample.size > 1 and not code.takes_upstream:
            given = code.first("The gradient", lambda: self.gradient(self.x, strict=True))
            self._jacobian = any(
                given.misshapen.get(b.name, np.empty(0)).size == code.sample.size * b.size for b in self.blocks
            )
            self._elementwise = not self._jacobian and [block.shape for block in self.blocks] == [code.sample.shape]
            if self._jacobian or self._elementwise:
                code.upstream = code.random_upstream()
                self.value = self.loss(self.x)
            else:
                self.notes.append(
                    f"The function returns an array of shape {code.sample.shape}; its sum was differentiated."
                )

    def _find_rate(self, place: Place | None) -> None:
        """An update step w - rate * g is known by leaving w alone at rate 0."""
        code = self.code
        in_place = any(wire.key is None and wire.stored is None for wire in self.wires)
        if place is None:
            if in_place:
                raise InputError(
                    "The gradient function updates the parameters. Pass the rate that it uses, as lr=0.01."
                )
            return
        rate = place.get()
        used = not place.is_argument or any(place.name in call.sources for call in code.gradients)
        self._stepped = {w.place.name for w in self.wires if w.stored is None and (w.key is None or not in_place)}
        if used and not in_place:
            x = self.x + 0.01 * (np.abs(self.x) + (self.x == 0))
            place.set(0.0)
            still = self.gradient(x).flat
            place.set(rate)
            if not np.allclose(still, x, rtol=1e-6, atol=0):
                return
        if not rate:
            raise InputError("The update step's rate is 0, so it shows no gradient.")
        self.rate = float(rate)
        self.notes.append(f"The gradient was read from an update step, as (before - after) / {self.rate:g}.")

    def gradient(self, x: Array, as_given: bool = False, strict: bool = False) -> Given:
        """In the user's own float type, or `as_given` with their integers too. NaN if it raises, unless `strict`."""
        dtypes = [block.dtype for block in self.layout.blocks] if as_given else self._own_floats
        given = Given(np.full(len(x), np.nan))
        renewals = 0

        def renew() -> None:
            nonlocal renewals
            self.install(x, dtypes, arguments_only=renewals > 0)
            renewals += 1
            for wire in self.wires if renewals == 1 else ():
                _clear(wire.stored)

        def overflow(kind: str, flag: int) -> None:
            given.overflowed = True

        try:
            with np.errstate(over="call", under="call", call=overflow):
                result = self.code.backward(renew)
            for wire in self.wires:
                self._read(wire, wire.read(result), x, given)
        except Exception:
            if strict:
                raise
            given.overflowed = True  # an exception marks the edge of the domain
        finally:
            if self._dirty:
                self.code.snapshot.restore()
        return given

    def _read(self, wire: wiring.Wire, value: Any, x: Array, given: Given) -> None:
        blocks = self.layout.blocks_of[wire.place.name]
        parts = matching.split(value, blocks, wire.labels)
        if parts is None:
            found = matching.as_array(value)
            if found is None:
                raise InputError(
                    f"The gradient is not laid out like {wire.place.name}: expected real values for "
                    f"{', '.join(block.name for block in blocks)}, and got a {type(value).__name__}."
                )
            parts = [found] * len(blocks)
            given.misshapen |= dict.fromkeys((block.name for block in blocks), found)
        for block, part in zip(blocks, parts, strict=True):
            array = np.asarray(matching.as_array(part))
            self.eps = max(self.eps, _eps(array.dtype))
            if self._jacobian and array.size == self.code.sample.size * block.size:
                array = np.ravel(self.code.upstream) @ array.reshape(-1, block.size)
            if self._elementwise and array.size == block.size:
                array = array * np.reshape(self.code.upstream, array.shape)
            if block.name in given.misshapen or not matching.same_shape(array, block.shape):
                given.misshapen[block.name] = array.astype(float)
            elif self.rate is not None and wire.place.name in self._stepped:
                given.flat[block.span] = (x[block.span] - array.ravel()) / self.rate
                given.slack = 4 * self.eps * np.abs(x / self.rate)
            else:
                given.flat[block.span] = array.ravel()


def _eps(dtype: np.dtype[Any]) -> float:
    return max(float(np.finfo(dtype if dtype.kind == "f" else float).eps), float(np.finfo(float).eps))


def _writable(block: Block) -> bool:
    return isinstance(block.original, np.ndarray) and block.dtype.kind == "f" and block.original.flags.writeable


def _clear(stored: Place | None) -> None:
    """Zero a gradient that is left over from the user's own last call, since backward may add to it."""
    try:
        if stored is not None and (old := stored.get()) is not None:
            if isinstance(old, np.ndarray):
                old[...] = 0
            else:
                stored.set(optree.tree_map(lambda leaf: leaf * 0, old))
    except (AttributeError, LookupError):
        pass  # backward has yet to create it

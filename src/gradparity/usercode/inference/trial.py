"""The derivative at the user's point, called in one form: what it returns, stores and updates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gradparity.shared import trees
from gradparity.shared.types import Array, Function
from gradparity.usercode.calls import DIRECTION, UPSTREAM, Supplied
from gradparity.usercode.claim import GRADIENT, Read
from gradparity.usercode.inference import names
from gradparity.usercode.inference.matching import Matcher, Piece
from gradparity.usercode.inference.scene import Scene, State, changes, detached
from gradparity.usercode.inference.signatures import Form
from gradparity.usercode.inference.stated import Stated
from gradparity.usercode.layout import Layout
from gradparity.usercode.running import supplied

STEPS = 3  # of an update: from zero weights, the first may move only the last layer
FACTOR = -0.7  # for the test of linearity; negative, so that a mask such as x > 0 fails it


class Trial:
    """Raises whatever the user's code raises."""

    def __init__(self, scene: Scene, form: Form, stated: Stated) -> None:
        self.scene, self.form, self.stated = scene, form, stated
        draft = replace(scene.draft, outputs=form.outputs, derivatives=form.calls)
        self.draft = replace(draft, follows_forward=draft.hands_on or scene.has_state)
        self.outputs = Layout(self.draft.outputs_of(scene.result))
        self._convert: Function = lambda leaf: leaf
        self._is_watched = scene.has_state
        try:
            self._observe()
        except Exception as error:
            # An integer start such as 0 may refuse w -= lr * dw, and that is not what is being asked.
            self._convert, self._is_watched = _as_float, True
            try:
                self._observe()
            except Exception:
                raise error from None
        if self.leaves_state and not self._is_watched:
            self._is_watched = True
            self._observe()

    def vectors(self, factor: float = 1.0) -> dict[Supplied, object]:
        """The upstreams or directions, the same each time but for `factor`."""
        if "U" in self.form.pattern:
            role, layout = UPSTREAM, self.outputs
        elif "V" in self.form.pattern:
            role, layout = DIRECTION, Layout({n: self.scene.before[n] for n in self.stated.wrt or self.form.along})
        else:
            return {}
        return supplied(role, layout, factor * np.random.default_rng(0).standard_normal(len(layout.x)))

    def _run(self, factor: float = 1.0, between: Callable[[], None] = lambda: None) -> object:
        def renew() -> None:
            if self._is_watched:
                self.scene.renew(self._convert)
            between()

        self.scene.sandbox.rewind()
        renew()
        return detached(self.draft.backward(self.vectors(factor), renew))

    def _observe(self) -> None:
        scene, starts = self.scene, []

        def state() -> State:
            return scene.state() if self._is_watched else {}

        try:
            self.result = self._run(between=lambda: starts.append(state()))
            self.places = scene.around() if self._is_watched else {}
            after = state()
            self.after = {name: detached(value) for name, (value, _) in after.items()}
            self.written = changes(starts[min(len(starts) - 1, int(self.draft.follows_forward))], after)
            updates = any(self.written.get(name) for name in scene.before if name not in scene.cached)
            for _ in range(STEPS - 1 if updates and self.form.calls else 0):
                self._run()
                # A place that only a later call makes, such as the next item of a history, holds no result.
                later = changes(after, state())
                self.written |= {name: True for name in after if later.get(name)}
        finally:
            for name, place in scene.arguments.items():
                place.set(scene.before[name])
            self.leaves_state = scene.sandbox.reset()
        self.leaves_state |= scene.leaves_state or bool(self.written)

    @cached_property
    def is_linear(self) -> bool:
        """A backward pass is linear in its upstreams, and a product in its direction. A value beside it stays."""

        stored = list(self.stored.values()) if self.result is None else []

        def arrays(factor: float) -> list[Array]:
            try:
                result = self._run(factor)
                if result is None:
                    result = [self.places[label].get() for label in stored]
                found = map(trees.as_array, trees.leaves(result).values())
                return [array.copy() for array in found if array is not None]
            finally:
                self.scene.sandbox.reset()

        def close(a: Array, b: Array) -> bool:
            return bool(np.allclose(a, b, rtol=0, atol=1e-3 * np.abs(a).max(initial=0)))

        try:
            pairs = list(zip(arrays(1.0), arrays(FACTOR), strict=True))
            scaled = [close(FACTOR * a, b) for a, b in pairs]
            return not pairs or (any(scaled) and all(s or close(a, b) for s, (a, b) in zip(scaled, pairs, strict=True)))
        except Exception:
            return False

    @cached_property
    def moved(self) -> list[str]:
        """The values that the derivative updates. An optimiser's memory changes too, but the loss does not read it."""
        changed = [name for name in self.scene.before if self.written.get(name) and self.form.calls]
        return [name for name in changed if name in self.scene.arguments or self.scene.matters(name)]

    @cached_property
    def stored(self) -> dict[str, str]:
        """For each parameter, where its gradient is left: by name, as self.dW for self.W, or else by shape."""
        scene = self.scene
        owners = [name for name, value in scene.before.items() if name not in scene.cached and trees.is_numeric(value)]
        pairs = self._stored_by_name(owners)
        for label in self.written:
            taken = [*pairs, *pairs.values()]
            if trees.is_array(self.after[label]) and not is_within(label, taken) and self._holds_a_gradient(label):
                free = [name for name in owners if not is_within(name, taken) and name not in self.moved]
                options = [name for name in free if self._could_be(name, label)]
                options = [name for name in options if name in self.stated.wrt] or options
                beside = [name for name in options if scene.places[name].path[:-1] == self.places[label].path[:-1]]
                options = beside or options
                if len(options) == 1:
                    pairs[options[0]] = label
        return pairs

    def _stored_by_name(self, owners: list[str]) -> dict[str, str]:
        scene, pairs = self.scene, dict[str, str]()
        for label, place in self.places.items():
            options = [name for name in owners if name != label and names.bare(name) in names.differentiated(label)]
            # self.db belongs to self.b, not to a global B.
            near = [name for name in options if name in scene.arguments or scene.places[name].root is place.root]
            options = near or options
            options = [name for name in options if name.split(".")[-1] in label] or options
            if options and self._holds_a_gradient(label) and self.reads_of(options[0], label):
                pairs.setdefault(options[0], label)
        return pairs

    def _holds_a_gradient(self, label: str) -> bool:
        """It is not so for a grid's dx or a time step dt, which the function reads or the derivative leaves alone."""
        scene, value = self.scene, self.after[label]
        is_blank = value is None or not trees.is_array(value) or np.ndim(value) > 0 or not value
        awaits_one = is_blank and self.places[label].root is scene.draft.owner and label not in scene.cached
        return label not in scene.arguments and (label in self.written or awaits_one) and not scene.matters(label)

    def _could_be(self, name: str, label: str) -> bool:
        scene, value = self.scene, self.scene.before[name]
        if not trees.is_array(value) or not trees.same_shape(np.shape(self.after[label]), np.shape(value)):
            return False
        if name in scene.arguments:
            return self.result is None and (name in self.stated.wrt or bool(names.STORED.search(label)))
        is_weight = np.ndim(value) > 0 or names.bare(name)[-1:] in (("b",), ("bias",)) or name in self.stated.wrt
        return is_weight and scene.places[name].root is self.places[label].root and scene.matters(name)

    def reads_of(self, name: str, label: str) -> tuple[Read, ...]:
        """Where in the place `label` each of the parameter's arrays has its gradient or its new value."""
        fit = Matcher(GRADIENT, (), {}, {}, True).fit(Piece((), self.after[label]), self.scene.before[name])
        reads = fit.reads if fit else ()
        return tuple(replace(read, place=self.places[label], stepped=name == label) for read in reads)


def is_within(name: str, others: Sequence[str]) -> bool:
    return any(f"{name}.".startswith(f"{other}.") for other in others)


def _as_float(leaf: Any) -> object:
    return np.multiply(leaf, 1.0).tolist() if isinstance(leaf, list) else leaf * 1.0

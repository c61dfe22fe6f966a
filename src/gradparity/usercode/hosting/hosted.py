"""A function of the user's that takes and returns NumPy arrays here, whatever kind of array it was written for."""

import copy
import functools
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from gradparity.backends import bridges
from gradparity.backends.bridges.bridge import EPSILONS, Bridge
from gradparity.shared.tracing.copying import Copier
from gradparity.shared.types import Array, Function, Tensor
from gradparity.usercode import calls, places
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.host import Host, Understudies, frameworks_in, reach_of
from gradparity.usercode.places import Place

Kind = Bridge | None  # of array; None is NumPy's


class Hosted:
    def __init__(self, host: Host, function: Function, samples: Sequence[Tensor]) -> None:
        """`samples` are the user's own tensors. An array like one of them gets its type and its device."""
        functools.update_wrapper(self, function, updated=())
        self.__name__ = calls.title(function)
        self.host, self.written = host, function
        self.samples = [(nests.as_numpy(tensor), nests.precision_of(tensor), tensor) for tensor in samples]
        passed = [bridge.name for bridge in map(bridges.bridge_of, samples) if bridge]
        self.kinds, self.likeliest = _kinds(function, passed)
        self.understudies: Understudies = {}
        self.owner: object = None  # an object whose attributes are tensors to the code, and arrays to us

    def __call__(self, *args: object, **kwargs: object) -> Any:
        """The first call that works settles the kind."""
        results: dict[Kind, object] = {}
        errors: dict[Kind, Exception] = {}
        for kind in self.kinds:
            try:
                results[kind], gave_tensors = self._call(kind, args, kwargs)
            except Exception as error:
                errors[kind] = error
                continue
            # A framework's functions may put up with NumPy's arrays. Code that gives tensors was written for them.
            if kind is not None or not gave_tensors:
                break
        if not results:
            raise errors.get(self.likeliest) or errors[self.kinds[0]]
        self.kinds[:] = list(results)[-1:]
        return results[self.kinds[0]]

    def _call(self, kind: Kind, args: Sequence[object], kwargs: dict[str, object]) -> tuple[Any, bool]:
        lent: list[tuple[Array, Tensor]] = []

        def converted(leaf: object) -> object:
            if kind is None or not isinstance(leaf, np.ndarray | np.generic) or leaf.dtype.kind not in "biuf":
                return leaf
            lent.append((leaf, self._tensor(kind, np.asarray(leaf))))  # type: ignore[arg-type]
            return lent[-1][1]

        with self.host.calling(self.understudies), ExitStack() as afterwards:
            afterwards.callback(convert_attributes, self.owner, nests.as_numpy)
            convert_attributes(self.owner, converted)
            result = self.written(*nests.mapped(converted, tuple(args)), **nests.mapped(converted, kwargs))
            for array, tensor in lent:  # an update step may work in place
                if kind and kind.is_variable(tensor) and isinstance(array, np.ndarray) and array.flags.writeable:
                    after = kind.array(tensor)
                    if after.shape == array.shape and self._has_moved(kind, array, after):
                        array[...] = after
            return nests.mapped(nests.as_numpy, result), nests.holds_tensors(result)

    def _has_moved(self, bridge: Bridge, before: Array, after: Array) -> bool:
        if np.array_equal(before, after, equal_nan=True):
            return False
        return not np.array_equal(bridge.array(self._tensor(bridge, before)), after, equal_nan=True)

    def _tensor(self, bridge: Bridge, array: Array) -> Tensor:
        alike = [sample for sample in self.samples if (sample[1] in EPSILONS) == (array.dtype.kind == "f")]
        if array.dtype.kind != "f" or not alike:
            return self.host.tensor(bridge, array, None, self.samples[0][2] if self.samples else None)
        numbers, precision, tensor = min(alike, key=lambda sample: sample[0].shape != array.shape)
        made = self.host.tensor(bridge, array, precision, tensor)
        is_marked = numbers.shape == array.shape and bridge.is_tensor(tensor) and bridge.wants_gradient(tensor)
        return bridge.marked(made) if is_marked else made

    def copied_by(self, copier: Copier) -> "Hosted":
        twin = copy.copy(self)
        twin.understudies = self.host.understudies(copier)
        return twin


def convert_attributes(owner: object, convert: Function) -> None:
    for place in list(places.inside(Place("", owner, ()))) if owner is not None else ():
        value = place.get()
        if nests.precision_of(value) is not None:
            place.set(convert(value))


def _kinds(function: Function, passed: Sequence[str]) -> tuple[list[Kind], Kind]:
    """The kinds of array to try on it, and the one whose error to show if none works."""
    reach = reach_of(function)
    named = sorted(frameworks_in(reach), key=lambda name: name not in passed)
    uses_numpy = any(thing is np for thing in reach.reached.values())
    takes_as_passed = bool(passed) and (named[0] in passed if named else not uses_numpy)
    frameworks: list[Kind] = [bridges.bridge_named(name) for name in dict.fromkeys([*named, *passed])]
    kinds = [*frameworks, None] if takes_as_passed else [None, *frameworks]
    return kinds, frameworks[0] if named else kinds[0]

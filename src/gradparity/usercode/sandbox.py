"""Run the user's code on copies of its arrays, and leave every name that it can reach as it was.

The functions and objects stay the user's own, so they behave as they do at home. For as long as the
sandbox is open, each variable that held an array holds a copy. The originals are only ever read.
"""

import io
import operator
import pickle
import random
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, redirect_stderr, redirect_stdout
from functools import lru_cache, partial, wraps
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gradparity.backends import bridges
from gradparity.shared import trees
from gradparity.shared.sites import adopting
from gradparity.shared.types import Array
from gradparity.usercode.reach import Reach
from gradparity.usercode.watchdog import Watchdog

_ONE_AT_A_TIME = threading.RLock()  # standard output and the user's globals belong to the whole process
_CACHED: Any = type(lru_cache(print))


class Sandbox(Reach):
    def __init__(self, roots: object, watchdog: Watchdog, widen: bool = False) -> None:
        """With `widen`, the copies of float32 and float16 arrays are float64."""
        self.roots, self.watchdog, self.widens = roots, watchdog, widen
        super().__init__()
        # The last two are the generators behind np.random.rand and random.random.
        arrays = self.follow([roots, np.random.rand.__self__, random.random.__self__])  # type: ignore[attr-defined]
        self._arrays = _copies(arrays, widen)
        self.has_narrow_floats = not widen and any(map(_is_narrow, self.reached.values()))
        self._lent: dict[int, object] = {id(original): copy for original, copy in self._arrays}
        for holder in self.holders:
            holder.working = {key: self._lend(value) for key, value in holder.original.items()}

    def _lend(self, value: Any) -> Any:
        """What a variable that held `value` holds in here."""
        if id(value) in self._lent:
            return self._lent[id(value)]
        lent = value
        if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
            parts = [self._lend(part) for part in value]
            if not all(map(operator.is_, parts, value)):
                lent = trees.changed(value, dict(enumerate(parts)))
        elif type(value) is partial:
            lent = partial(value.func, *map(self._lend, value.args))
            lent.keywords.update({key: self._lend(part) for key, part in value.keywords.items()})
        elif hasattr(type(value), "iloc"):  # pandas
            lent = value.copy()
        elif type(value) is _CACHED:  # what a cache holds cannot be swapped, so a second one hands out copies
            lent = lru_cache(**value.cache_parameters())(wraps(value)(lambda *a, **k: _private(value(*a, **k))))
        elif self.widens and isinstance(value, np.generic) and _is_narrow(value):
            lent = np.float64(value)
        elif self.widens:
            lent = bridges.widened(value)
        if lent is not value:
            self._lent[id(value)] = lent
        return lent

    def separate(self, view: Array) -> None:
        """Give a part of a larger array memory of its own. Centres that start as X[:3] must not move X with them."""
        if any(copy.size > view.size and np.may_share_memory(copy, view) for _, copy in self._arrays):
            self._lent = {id(view): view.copy()}
            self._arrays = [(original, self._lend(copy)) for original, copy in self._arrays]
            for holder in self.holders:
                holder.working = {key: self._lend(value) for key, value in holder.working.items()}
            self.reset()

    def reset(self) -> bool:
        """Undo what the code has done, but for its random draws, and say whether there was anything."""
        changes = [holder.write(holder.working) for holder in self.holders]
        changes += [_refill(copy, original) for original, copy in self._arrays]
        return any(changes)

    def has_changed_arrays(self, but_for: list[Any]) -> bool:
        ours = {id(each) for array in but_for for each in (array, getattr(array, "base", None))}
        return not all(id(copy) in ours or _is_unchanged(copy, original) for original, copy in self._arrays)

    def rewind(self) -> None:
        for _, set_state, state in self.generators:
            set_state(state)

    def draws(self) -> bytes:
        """The state of every random generator. Equal states mean that equally much was drawn."""
        return pickle.dumps([get_state() for get_state, _, _ in self.generators])

    def keep_what_lasts(self, run: Callable[[], object]) -> None:
        """Run twice, and from now on start with what the first run made and the second left alone."""
        run()
        after_one = [holder.read() for holder in self.holders]
        run()
        for holder, first in zip(self.holders, after_one, strict=True):
            second = holder.read()
            if first.keys() == second.keys():  # else it grows with each call
                holder.working = holder.working | {key: value for key, value in first.items() if second[key] is value}
        self.reset()
        self.reached |= {id(copy): copy for _, copy in self._arrays}
        made = self.follow([value for holder in self.holders for value in holder.working.values()])
        self._arrays += [(array.copy(), array) for array in made if array.flags.writeable]

    @contextmanager
    def opened(self) -> Iterator["Sandbox"]:
        try:
            self.reset()
            yield self
        finally:
            for holder in self.holders:
                holder.write(holder.original)
            self.rewind()

    def inner(self, roots: object = None, widen: bool = False) -> AbstractContextManager["Sandbox"]:
        """A second sandbox from this one's start: round the same code, or round a copy of it."""
        self.reset()
        self.rewind()
        return Sandbox(roots or self.roots, self.watchdog, widen).opened()


def _private(value: object) -> object:
    """`value` with copies of its arrays."""
    if not trees.is_numeric(value):
        return value
    return trees.mapped(trees.own_copy, value)


def _is_narrow(thing: object) -> bool:
    return isinstance(thing, np.ndarray | np.generic) and thing.dtype.kind == "f" and thing.itemsize < 8


def _copies(arrays: list[Array], widen: bool) -> list[tuple[Array, Array]]:
    """Each array that could be written to, with its copy. Views of one buffer become views of one new buffer."""
    groups: list[list[Array]] = []
    end = 0
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if low >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, high)
    pairs: list[tuple[Array, Array]] = []
    for group in groups:
        widened = widen and _is_narrow(group[0]) and len({array.dtype for array in group}) == 1
        if widened or any(array.flags.writeable for array in group):
            pairs += zip(group, _group_copy(group, widened), strict=True)
    return pairs


def _group_copy(group: list[Array], widened: bool) -> Iterator[Array]:
    if len(group) == 1:
        yield group[0].astype(float if widened else group[0].dtype)  # a memmap's copy has no file
        return
    start, end = byte_bounds(group[0])[0], max(byte_bounds(array)[1] for array in group)
    stretch = 8 // group[0].itemsize if widened else 1
    buffer = np.zeros((end - start) * stretch, np.uint8)
    for array in group:
        offset, strides = (array.ctypes.data - start) * stretch, [step * stretch for step in array.strides]
        view: Array = np.ndarray(array.shape, float if widened else array.dtype, buffer, offset, strides)
        view[...] = array
        if isinstance(array, np.ma.MaskedArray):
            yield np.ma.MaskedArray(view, array.mask.copy())
        else:
            yield view.view(type(array))


def _is_unchanged(copy: Array, original: Array) -> bool:
    return np.array_equal(copy, original) or (copy.dtype.kind == "f" and np.array_equal(copy, original, equal_nan=True))


def _refill(copy: Array, original: Array) -> bool:
    if copy.shape != original.shape:
        copy.resize(original.shape, refcheck=False)
    elif _is_unchanged(copy, original):
        return False
    np.asarray(copy)[...] = original
    return True


@contextmanager
def sandboxed(function: object, *roots: object) -> Iterator[Sandbox]:
    """A sandbox round `function` and `roots`, in which the user's code is silent."""
    with (
        _ONE_AT_A_TIME,
        adopting(function),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        redirect_stdout(_Discard()),
        redirect_stderr(_Discard()),
        closing(Watchdog()) as watchdog,
        Sandbox([function, *roots], watchdog).opened() as sandbox,
    ):
        yield sandbox


class _Discard(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)

"""Run a claim's code at a point, given as one flat vector of its parameters."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from gradparity.shared import trees
from gradparity.shared.arrays import finite_array
from gradparity.shared.errors import InputError
from gradparity.shared.types import Array
from gradparity.usercode import progress
from gradparity.usercode.calls import Result, Supplied
from gradparity.usercode.claim import Claim, Read
from gradparity.usercode.layout import Layout
from gradparity.usercode.places import Place
from gradparity.usercode.sandbox import Sandbox

# A call is abandoned after this many seconds, plus this many times what it took at the user's point.
GRACE, PATIENCE = 0.3, 30
FIRST_CALLS = 8  # after each of these we look for writes into the data, and then ever more seldom
Dtypes = Sequence[DTypeLike]  # one for each block


def supplied(role: str, layout: Layout, x: Array) -> dict[Supplied, object]:
    """`x` as the upstream of each output, or the direction of each parameter. With no key, it is `x` whole."""
    return {Supplied(role): x.copy()} | {Supplied(role, key): part for key, part in layout.build(x).items()}


class Runner:
    def __init__(self, claim: Claim, sandbox: Sandbox) -> None:
        self.claim, self.sandbox = claim, sandbox
        sandbox.reset()
        held = [leaf for p in claim.parameters if not p.is_argument for leaf in trees.leaves(p.get()).values()]
        for leaf in held:
            if isinstance(leaf, np.ndarray) and leaf.base is not None:
                sandbox.separate(leaf)
        self.layout = Layout({place.name: place.get() for place in claim.parameters}, claim.part_names)
        for block in self.layout.blocks:
            finite_array(block.name, trees.to_numpy(block.original), float)
        if not len(self.layout.x):
            raise InputError("The parameters are empty, so there is nothing to check.")
        self.floats = [block.float_type for block in self.layout.blocks]
        # These are overwritten and not replaced, in case the code holds them under a second name.
        self.in_place = {b.name for p in claim.parameters if not p.is_argument for b in self.layout.blocks_of[p.name]}
        self._limits: dict[str, float] = {}
        self._calls: Counter[str] = Counter()
        self._leaves_state = claim.leaves_state

    def install(self, x: Array, dtypes: Dtypes, arguments_only: bool = False) -> list[object]:
        """Put the point `x` where the user's code will find it, and return each block's value."""
        leaves = [block.build(x, dtype) for block, dtype in zip(self.layout.blocks, dtypes, strict=True)]
        for i, block in enumerate(self.layout.blocks):
            held = block.original
            if block.name in self.in_place and isinstance(held, np.ndarray) and held.flags.writeable:
                if held.dtype.kind == "f" and not np.iscomplexobj(leaves[i]):
                    held[...] = leaves[i]
                if held.dtype == leaves[i].dtype:
                    leaves[i] = held
        values = self.layout.assemble(leaves)
        for place in self.claim.parameters:
            if place.is_argument or not arguments_only:
                place.set(values[place.name])
        return leaves

    def guarded(self, what: str, run: Callable[[], Result]) -> Result:
        """One call from a clean start. The first of each sort is at the user's point, and sets the time limit."""
        progress.count_call()
        if self.claim.replays:
            self.sandbox.rewind()
        try:
            if what in self._limits:
                return self.sandbox.watchdog.limited(run, self._limits[what])
            start = time.process_time()
            result = run()
            self._limits[what] = GRACE + PATIENCE * (time.process_time() - start)
            return result
        except SystemExit as error:
            raise ArithmeticError(f"it calls exit({error})") from error
        finally:
            self._leaves_state = self._leaves_state or self._has_written(what)
            if self._leaves_state:
                self.sandbox.reset()

    def _has_written(self, what: str) -> bool:
        """A write can change nothing at the user's point, as `y -= X @ w` does at w = 0, and show only at another."""
        self._calls[what] += 1
        if self._calls[what] > FIRST_CALLS and self._calls[what].bit_count() > 1:
            return False
        return self.sandbox.has_changed_arrays([block.original for block in self.layout.blocks])

    def be_patient(self, times: float) -> None:
        self._limits = {what: times * seconds for what, seconds in self._limits.items()}

    def outputs(self, x: Array, dtypes: Dtypes, use: Callable[[dict[Hashable, object]], Result]) -> Result:
        """`use` of the function's outputs, before anything that they share memory with is put back."""

        def run() -> Result:
            self.install(x, dtypes)
            return use(self.claim.outputs_of(self.claim.forward()))

        return self.guarded("function", run)

    def derivative(
        self, x: Array, dtypes: Dtypes, extra: Mapping[Supplied, object], use: Callable[[list[object]], Result]
    ) -> Result:
        """`use` of what the user's code gives for each of the claim's reads."""

        def run() -> Result:
            self.install(x, dtypes)
            for read in self.claim.reads:
                clear_stored(read)
            returned = self.claim.backward(extra, lambda: self.install(x, dtypes, arguments_only=True))
            return use([read.value(returned) for read in self.claim.reads])

        return self.guarded("derivative", run)


def clear_stored(read: Read) -> None:
    """Zero a stored gradient that is left over from the user's own last call, since backward may add to it."""
    if read.place is None or read.stepped:
        return
    try:
        old = read.value(None)
    except (AttributeError, LookupError):
        return  # backward has yet to create it
    if isinstance(old, np.ndarray):
        old[...] = 0
    elif trees.is_array(old):
        Place("", read.place.root, (*read.place.path, *read.path)).set(old * 0)

"""One run of the user's code, as the list of the real-valued arrays that its expressions gave."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FrameType
from typing import Any

import numpy as np

from gradparity.backends import bridges
from gradparity.backends.bridges.bridge import EPSILONS, Bridge
from gradparity.shared.sites import is_within
from gradparity.shared.tracing.copying import Copier
from gradparity.shared.types import Array
from gradparity.usercode import recompiling
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.expressions import Reporter, Written
from gradparity.usercode.hosting.observation import profiled

MOST_STEPS, MOST_NUMBERS = 20_000, 50_000_000
IN_A_LIBRARY = Written("", 0, 0, "", "")  # for a stock layer that no code of the user's calls


class TooLongError(Exception):
    """The run has more steps or numbers than are kept."""


@dataclass(eq=False)
class Step:
    index: int
    written: Written
    value: Array
    parents: list["Step"]
    varies: bool  # it comes from real numbers that the code was given, and is no constant such as a mask
    is_given: bool = False  # an argument or a weight
    adjoint: Array | None = None
    depth: int = 0  # the calls of the user's own helpers that it lies within


@dataclass(frozen=True)
class Share:
    """What an expression passed back to one of the arrays that it read."""

    reader: "Reading"
    parent: Step
    adjoint: Array


@dataclass(eq=False)
class Reading:
    """An expression that is being worked out."""

    written: Written
    operands: list[tuple[Step, object]] = field(default_factory=list)
    result: Step | None = None


@dataclass
class Recording:
    steps: list[Step] = field(default_factory=list)
    outputs: list[Step] = field(default_factory=list)
    hidden: list[Step] = field(default_factory=list)  # what library calls worked out on their way
    shares: list[Share] = field(default_factory=list)  # in the order of the backward pass


def ancestors(steps: Iterable[Step]) -> set[Step]:
    """These steps, and all that they were worked out from."""
    found = set(steps)
    waiting = list(found)
    while waiting:
        new = set(waiting.pop().parents) - found
        found |= new
        waiting += new
    return found


class Recorder(Copier):
    """Functions that are copied by this report to it, while it is `recording`."""

    def __init__(self) -> None:
        super().__init__()
        self.written: list[Written] = []
        self._run: _Run | None = None

    def lent_code(self, code: CodeType) -> CodeType:
        return recompiling.rewritten(code, Reporter(code.co_filename, self.written).rewrite, self._hook)

    def _hook(self, event: str, number: int, *args: Any) -> object:
        if self._run is None:
            return args[-1] if args else None
        return getattr(self._run, event)(self.written[number], *args)

    @contextmanager
    def recording(
        self, taps: bool = False, swaps: Mapping[int, Array] | None = None, bypassed: Written | None = None
    ) -> Iterator[Recording]:
        """With `taps`, adjoints are noted too. `swaps` gives some steps other numbers, by their index.

        The `bypassed` expression gives the first array that it read, each time.
        """
        self._run = _Run(taps, swaps or {}, bypassed)
        try:
            yield self._run.recording
        finally:
            self._run = None

    def finish(self, outputs: Sequence[object]) -> None:
        """The forward pass has given these. What runs from here on is a backward pass, and is not recorded."""
        if self._run is not None:
            self._run.recording.outputs = [step for output in outputs for step in self._run.steps_of(output)]
        self._run = None

    @contextmanager
    def looking_inside(self, bridge: Bridge | None) -> Iterator[None]:
        """While recording, also keep the values that stay inside the calls of this framework, or of NumPy."""
        run = self._run
        assert run is not None

        def returned(frame: FrameType, event: str, value: object) -> None:
            module = frame.f_globals.get("__name__")
            if event != "return" or run.is_busy:
                return
            # NumPy's private helpers hand back memory that is yet to be filled, with an earlier run's numbers in it.
            is_numpys = is_within(module, "numpy", "scipy") and not frame.f_code.co_name.startswith("_")
            if is_numpys if bridge is None else bridges.framework_of_module(module) == bridge.name:
                run.hidden(value)

        with (bridge and bridge.decomposed(run.hidden)) or profiled(returned):
            yield


class _Run:
    def __init__(self, taps: bool, swaps: Mapping[int, Array], bypassed: Written | None) -> None:
        self.taps, self.swaps, self.bypassed = taps, swaps, bypassed
        self.recording = Recording()
        self.open: list[Reading] = []
        self.known: dict[int, tuple[Step, object]] = {}  # by id; the object is held, so that no other gets its id
        self.seen_inside: dict[int, object] = {}
        self.numbers = 0
        self.is_busy = False  # library calls are now ours, and not the user's

    def enter(self, written: Written) -> Reading:
        self.open.append(Reading(written))
        return self.open[-1]

    def read(self, written: Written, thing: object) -> object:
        return self._each(partial(self._operand, written), thing)

    def leave(self, written: Written, reading: Reading | None, thing: object) -> object:
        # An exception that the code caught may have left later ones open.
        while self.open[-1].written is not written:
            self.open.pop()
        reading = self.open.pop()
        if written is self.bypassed and reading.operands:
            thing = reading.operands[0][1]
        return self.read(written, self._each(partial(self._result, reading), thing))

    def hidden(self, thing: object) -> None:
        if not self.is_busy and id(thing) not in self.seen_inside and self.numbers < MOST_NUMBERS / 2:
            self.is_busy = True
            value = None if isinstance(thing, float) or _is_a_mask(thing) else _numbers(thing)
            self.is_busy = False
            if value is not None:
                self.seen_inside[id(thing)] = thing
                self.numbers += value.size
                written = self.open[-1].written if self.open else IN_A_LIBRARY
                self.recording.hidden.append(Step(len(self.recording.steps), written, value, [], True))

    def steps_of(self, thing: object) -> list[Step]:
        return [self.known[id(thing)][0]] if id(thing) in self.known else []

    def _each(self, act: Callable[[object], object], thing: object) -> object:
        """A container stays the same object, as the code may go on to add to it."""
        self.is_busy = True
        try:
            if not isinstance(thing, tuple | list):
                return act(thing)
            parts = [act(part) for part in thing]
            if self.swaps and isinstance(thing, list):
                thing[:] = parts
            return tuple(parts) if type(thing) is tuple else thing
        finally:
            self.is_busy = False

    def _operand(self, written: Written, thing: object) -> object:
        if id(thing) not in self.known:
            value = None if type(thing) is float else _numbers(thing)
            if value is None:
                return thing
            sources = self._sources(value)
            varies = all(source.varies for source in sources) and not _is_a_mask(thing)
            self._add(Step(len(self.recording.steps), written, value, sources, varies, is_given=not sources), thing)
        step = self.known[id(thing)][0]
        # A function that vmap or scan calls is worked out within their expression, which reads only what it returns.
        if not self.open or not (written.is_returned or written.statement == self.open[-1].written.statement):
            return thing
        reading = self.open[-1]
        thing = self._tapped(step, thing, partial(self._note_share, reading, step))
        reading.operands.append((step, thing))
        return thing

    def _sources(self, value: Array) -> list[Step]:
        """The step that this array is, or is a row of. A loop or `q, k, v = ...` makes it, with no expression."""
        for step in (step for step in reversed(self.recording.steps) if not step.is_given and value.size > 1):
            rows = step.value if step.value.shape[1:] == value.shape else [step.value]
            if any(np.array_equal(row, value) for row in rows):
                return [step]
        return []

    def _note_share(self, reading: Reading, step: Step, g: Array) -> None:
        self.recording.shares.append(Share(reading, step, g))
        if step.is_given and reading.result is not None:  # a mere lookup hands the same share on again
            step.adjoint = g if step.adjoint is None else step.adjoint + g

    def _result(self, reading: Reading, thing: object) -> object:
        written, value = reading.written, _numbers(thing)
        if value is None:
            return thing
        before = self.steps_of(thing)
        if before and written.operation != "=" and np.array_equal(before[0].value, value, equal_nan=True):
            return thing  # it was only fetched, or handed back by a function of the user's
        parents = list(dict.fromkeys(step for step, _ in reading.operands))
        if not parents and not written.operation:
            return thing  # it is fetched from outside, and becomes a step when it is read
        takes_only_a_shape = written.operation.endswith("_like") or written.operation.startswith("new_")
        varies = any(parent.varies for parent in parents) and not takes_only_a_shape and not _is_a_mask(thing)
        step = Step(len(self.recording.steps), written, value, parents, varies)
        step.depth = len({each.written.statement for each in self.open} - {written.statement})
        if step.index in self.swaps:
            step.value = self.swaps[step.index]
            bridge = bridges.bridge_of_tensor(thing)
            thing = (
                step.value.astype(np.asarray(thing).dtype) if bridge is None else bridge.in_place_of(thing, step.value)
            )
        reading.result = step
        self._add(step, thing)
        return self._tapped(step, thing, partial(setattr, step, "adjoint"))

    def _add(self, step: Step, thing: object) -> None:
        self.numbers += step.value.size
        if step.index > MOST_STEPS or self.numbers > MOST_NUMBERS:
            raise TooLongError
        self.recording.steps.append(step)
        self.known[id(thing)] = step, thing

    def _tapped(self, step: Step, thing: object, note: Callable[[Array], None]) -> object:
        bridge = bridges.bridge_of_tensor(thing) if self.taps and not _is_a_mask(thing) else None
        tapped = thing if bridge is None else bridge.tapped(thing, note)
        self.known[id(tapped)] = step, tapped
        return tapped


def _is_a_mask(thing: object) -> bool:
    return nests.precision_of(thing) == "bool"


def _numbers(thing: Any) -> Array | None:
    """A copy of the real numbers that this is, if it is any. A mask counts, as zeros and ones."""
    bridge = bridges.bridge_of_tensor(thing)
    if not (isinstance(thing, float) or nests.precision_of(thing) in EPSILONS or _is_a_mask(thing)):
        return None
    try:
        array = np.array(thing if bridge is None else bridge.array(thing), float)
    except Exception:  # a compiler's placeholder has no numbers
        return None
    return array if array.size else None

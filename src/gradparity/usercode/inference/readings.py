"""Rank the readings of a call: the likely ones, those that leave a doubt, and those that are ruled out."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from gradparity.shared import trees
from gradparity.shared.errors import InputError
from gradparity.shared.failures import users_error
from gradparity.shared.text import listed
from gradparity.shared.types import Function
from gradparity.usercode import calls, places
from gradparity.usercode.claim import GRADIENT, VJP, Claim
from gradparity.usercode.inference import names, signatures, steps, wiring
from gradparity.usercode.inference.completion import completed
from gradparity.usercode.inference.refusals import unreadable
from gradparity.usercode.inference.scene import Scene, loop_advice
from gradparity.usercode.inference.signatures import Form
from gradparity.usercode.inference.stated import ANY_RATE, Stated
from gradparity.usercode.inference.trial import Trial
from gradparity.usercode.inference.wiring import Reading
from gradparity.usercode.sandbox import sandboxed

DEFAULT_RATE = 0.125  # any rate will do for an update step that is given none
MAX_FORMS, MAX_STEPS = 40, 8
PROBE_SECONDS = 3  # for a call in a form that may be nonsense
Item = TypeVar("Item")


@contextmanager
def staged(
    loss: object,
    grad: object,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    blur: float = 0.0,
    precision: str = "float64",
) -> Iterator[Scene]:
    """The user's code in a sandbox, after one run of the function."""
    function, derivatives = functions_of(loss, grad)
    call, values = calls.bind(function, args, kwargs)
    values[ANY_RATE] = DEFAULT_RATE
    held = [function]
    with sandboxed(function, held, derivatives, values) as sandbox:
        owner = places.owner_of(function, *derivatives.values())
        draft = Claim(GRADIENT, values, replace(call, function=held[0]), owner, blur=blur, precision=precision)
        yield Scene(draft, derivatives, sandbox)


def functions_of(function: object, derivative: object) -> tuple[Function, dict[str, Function]]:
    """The function, and its derivatives by name. An object that has both as methods may stand for them."""
    if derivative is None or derivative is function:
        function, derivative = _methods(function)
    if not callable(function):
        raise InputError(
            "The loss must be a function, or an object with forward and backward; "
            f"got a {type(function).__name__}.{loop_advice(function)}"
        )
    given = trees.items(derivative) or ({} if derivative is None else {0: derivative})
    if not all(map(callable, given.values())):
        raise InputError(
            "The second argument must be the gradient function, a list of them, or None if the loss returns both; "
            f"got a {type(derivative).__name__}. A gradient's value at one point is not enough: "
            "it is checked at several."
        )
    labels = [f"d_{key}" if isinstance(key, str) else calls.title(each) for key, each in given.items()]
    if len(set(labels)) < len(labels):
        labels = [str(i) for i in range(len(labels))]
    return function, dict(zip(labels, given.values(), strict=True))


def _methods(thing: object) -> tuple[object, object]:
    """The object's function and its derivative, if it has such methods."""
    public = [name for name in dir(thing) if name == "__call__" or not name.startswith("_")]
    for forward, backward in names.METHODS:
        for name in (name for name in public if name.startswith(forward)):
            partner = name.replace(forward, backward, 1)
            if callable(getattr(thing, name, None)) and callable(getattr(thing, partner, None)):
                return getattr(thing, name), getattr(thing, partner)
    if names.BOTH in public and callable(getattr(thing, names.BOTH, None)):
        return getattr(thing, names.BOTH), None
    return thing, None


class Ranked(NamedTuple):
    likely: list[Reading]
    doubtful: list[Reading]
    ruled_out: list[Reading]


class Readings:
    def __init__(self, scene: Scene, stated: Stated) -> None:
        self.scene, self.stated = scene, stated
        for name in stated.wrt:
            scene.admit(name)
        taken = {p.name for derivative in scene.derivatives for p in calls.named(derivative)}
        unused = [name for name in scene.draft.values if name not in (*scene.arguments, *taken, "upstream", ANY_RATE)]
        unused = [name for name in unused if not names.RATE.fullmatch(name) and not calls.is_nameless(name)]
        if unused:
            raise InputError(f"Neither the loss nor the gradient takes {', '.join(unused)}.")
        forms = signatures.forms(scene, stated)[:MAX_FORMS]
        self._groups = [list(group) for _, group in itertools.groupby(forms, lambda form: form.rank)]
        self._errors: list[InputError] = []
        self._results: list[object] = []
        self._ranked = cache(self._rank)  # a group's forms are tried only when its readings are asked for

    def likely(self) -> list[Claim]:
        """A verdict must hold for all of these."""
        return [completed(reading) for reading in self._ranked(self._first()).likely]

    def likely_or_bare(self) -> list[Claim]:
        """With no derivative to go by, the parameters are the only numeric argument or those with usual names."""
        scene, outputs = self.scene, signatures.output_choices(self.scene)
        if scene.derivatives or not outputs or any(r.is_exact for r in self._ranked(0).likely):
            return self.likely()
        numeric = [name for name in scene.arguments if trees.is_numeric(scene.before[name])]
        wrt = self.stated.wrt or [name for name in numeric if len(numeric) == 1 or names.PARAMETER.fullmatch(name)]
        if not wrt:
            known = listed([name for name, value in scene.before.items() if trees.is_numeric(value)])
            raise InputError(f"Say what to differentiate by, with wrt. The loss has {known or 'no numbers'}.")
        parameters = tuple(scene.places[name] for name in wrt)
        return [replace(scene.draft, outputs=outputs[0], parameters=parameters, leaves_state=scene.leaves_state)]

    def doubts(self) -> Iterator[Claim]:
        """Less likely, but not ruled out: while one of these is right, the code cannot be called wrong."""
        first = self._first()
        likely, doubtful, _ = self._ranked(first)
        later = list(range(first + 1, len(self._groups)))
        if likely[0].claim.kind is not VJP or likely[0].trial.is_linear:  # else its "upstream" may be a prediction
            later = [i for i in later if self._is_open(i, first)]
        if self.stated.is_complete:
            later = [i for i in later if self._groups[i][0].unusual < self._groups[first][0].unusual]
        shown = likely[0].claim
        for reading in itertools.chain(doubtful, (reading for i in later for reading in self._ranked(i).likely)):
            if reading.is_exact and not _checks_less(reading.claim, shown):
                yield completed(reading)

    def others(self) -> Iterator[Claim]:
        """Readings that a convention rules out, or the user's own words."""
        sources = [self] if self.stated == Stated() else [Readings(self.scene, Stated()), self]
        for source in sources:
            for i in range(len(source._groups)):
                yield from (completed(reading) for each in source._ranked(i) for reading in each if reading.is_exact)

    def _is_open(self, later: int, first: int) -> bool:
        """A name such as dout rules out the forms that go against it, unless they are the more usual ones."""
        form, preferred = self._groups[later][0], self._groups[first][0]
        return form.misnamed <= preferred.misnamed or form.unusual < preferred.unusual

    def _first(self) -> int:
        """The most usual forms that run."""
        for i in range(len(self._groups)):
            if (not self._errors or self._is_open(i, 0)) and self._ranked(i).likely:
                return i
        raise self._errors[0] if self._errors else unreadable(self.scene, self.stated, self._results)

    def _rank(self, index: int) -> Ranked:
        trials = [self._trial(form, is_first=index == 0) for form in self._groups[index]]
        found = [reading for trial in trials if trial is not None for reading in wiring.readings(trial)]
        found = [reading for reading in found if self.stated.domain.keys() <= set(reading.claim.wrt)] or found
        try:
            found = self._with_steps(_most_outputs(_best(found, lambda reading: reading.faults)))
        except InputError as error:
            self._errors.insert(0, error)
            return Ranked([], [], [])
        usual = _best(found, lambda reading: reading.oddities)
        likely, doubtful = self._by_convention(usual)
        if not self.stated.is_complete:
            doubtful += [reading for reading in found if reading not in usual and _leaves_a_doubt(reading, likely[0])]
        return Ranked(_distinct(likely), _distinct(doubtful), [r for r in found if r not in (*likely, *doubtful)])

    def _trial(self, form: Form, is_first: bool) -> Trial | None:
        run = partial(Trial, self.scene, form, self.stated)
        try:
            trial = run() if is_first else self.scene.sandbox.watchdog.limited(run, PROBE_SECONDS)
        except (Exception, SystemExit) as error:
            is_a_long_shot = form.must_be_linear or form.pattern == "R"
            if self.stated.derivative or not is_a_long_shot:
                self._errors.append(users_error("The gradient", error))
            return None
        if form.must_be_linear and not trial.is_linear:
            return None
        if form.pattern != "R":
            self._results.append(trial.result)
        return trial

    def _with_steps(self, found: list[Reading]) -> list[Reading]:
        """What behaves as a step is one. A form with only a rate is nothing else."""
        if self.stated.derivative not in (None, "step", "vjp"):
            return [reading for reading in found if not any(read.stepped for read in reading.claim.reads)]
        ordered = sorted(found, key=lambda reading: (reading.oddities, reading.disorder))
        stepping = [step for reading in ordered[:MAX_STEPS] for step in steps.as_steps(reading)]
        if stepping or self.stated.derivative == "step":
            return stepping
        found = [reading for reading in found if reading.trial.form.pattern != "R"]
        # A layer may take a rate that it does not use.
        return _best(found, lambda reading: "R" in reading.trial.form.pattern)

    def _by_convention(self, tied: list[Reading]) -> tuple[list[Reading], list[Reading]]:
        """The likely readings, and those that leave a doubt."""
        tied = _best(tied, lambda reading: -reading.keyed)
        in_order = _best(tied, lambda reading: reading.disorder)
        if self.stated.is_complete:
            return _best(in_order, lambda reading: -reading.named), []
        named = _best(tied, lambda reading: (-reading.named, reading.disorder))
        if all(reading in in_order and reading.is_exact for reading in named):
            return named, []
        # The names go against order or shape. They decide only if no result is without one.
        rivals = [reading for reading in in_order if reading not in named]
        rivals = [r for r in rivals if any(set(r.claim.wrt) == set(n.claim.wrt) for n in named)] or rivals
        names_the_value = all(r.claim.outputs != n.claim.outputs for r in rivals for n in named)
        if names_the_value or not any(reading.unnamed for reading in named):
            return named, rivals
        return named + rivals, []


def _most_outputs(found: list[Reading]) -> list[Reading]:
    """A result is an output if the backward pass is linear in what it is given for it. Else it is a cache."""
    backward = {reading.trial for reading in found if "U" in reading.trial.form.pattern}
    linear = [trial for trial in backward if len(backward) > 1 and trial.is_linear]
    exact = {reading.trial for reading in found if reading.is_exact}  # a tuple of upstreams may have broadcast
    linear = _best(linear, lambda trial: trial not in exact)
    kept = _best(linear, lambda trial: -len(trial.form.outputs)) or backward
    return [reading for reading in found if reading.trial in kept or reading.trial not in backward]


def _best(items: list[Item], cost: Callable[[Item], Any]) -> list[Item]:
    least = min(map(cost, items), default=None)
    return [item for item in items if cost(item) == least]


def _leaves_a_doubt(odd: Reading, usual: Reading) -> bool:
    """Not if order or names speak against it too, or if it takes a global where an argument fits."""
    has_globals = any(not place.is_argument and place.root is not odd.claim.owner for place in odd.claim.parameters)
    return odd.disorder <= usual.disorder and odd.named >= usual.named and not (has_globals and usual.is_exact)


def _checks_less(claim: Claim, other: Claim) -> bool:
    """A mistake is not excused by leaving out the output, the parameter or the upstream that shows it."""
    counts = [sum(len(call.sources) for call in each.derivatives) for each in (claim, other)]
    return set(claim.outputs) < set(other.outputs) or set(claim.wrt) < set(other.wrt) or counts[0] < counts[1]


def _distinct(readings: list[Reading]) -> list[Reading]:
    """A container and its parts, for instance, make the same claim."""
    distinct: dict[Hashable, Reading] = {}
    for reading in readings:
        claim = reading.claim
        arrays = [(id(p.root), *p.path, *path) for p in claim.parameters for path in trees.leaves(p.get())]
        wires = frozenset(itertools.zip_longest(arrays, claim.reads))
        sources = tuple(call.sources for call in claim.derivatives)
        distinct.setdefault((claim.kind, claim.outputs, claim.rate, wires, sources), reading)
    return list(distinct.values())

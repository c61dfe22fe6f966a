"""An update step w - rate * g is known by what it does: at rate 0, it leaves w alone."""

from dataclasses import replace

import numpy as np

from gradparity.shared import trees
from gradparity.shared.errors import InputError, real_number
from gradparity.shared.types import Array
from gradparity.usercode import calls
from gradparity.usercode.claim import GRADIENT, STEP, VJP, Claim
from gradparity.usercode.inference import names
from gradparity.usercode.inference.scene import LOOP, loop_advice
from gradparity.usercode.inference.trial import Trial
from gradparity.usercode.inference.wiring import Reading
from gradparity.usercode.places import Place
from gradparity.usercode.running import Runner

MAX_RATES = 8


def as_steps(reading: Reading) -> list[Reading]:
    """The reading as a step, once for each number that could be its rate. Nothing if it is no step."""
    claim, trial = reading.claim, reading.trial
    updates = any(read.stepped for read in claim.reads)
    if not claim.derivatives or not (claim.kind is GRADIENT or updates):
        return []
    if not updates:
        claim = replace(claim, reads=tuple(replace(read, stepped=read.place is None) for read in claim.reads))
    claim = replace(claim, kind=VJP if claim.kind is VJP else STEP)
    used = {name for call in (claim.function, *claim.derivatives) for name in call.names}
    for name, value in claim.values.items():
        if name not in used and names.RATE.fullmatch(name):  # the user says what is written into the step
            return [replace(reading, claim=replace(claim, rate=real_number(name, value, positive=True)))]
    rates = [place for place in _numbers(claim, trial) if _stands_still(claim, trial, place)]
    rates = [place for place in rates if place.is_argument] or rates
    if not rates and (updates or trial.stated.derivative == "step"):
        advice = f"Pass the rate that it uses, as lr=0.01.{loop_advice(*trial.scene.derivatives)}"
        raise InputError(f"The gradient function updates the parameters. {advice}")
    steps = []
    for place in rates:
        rate = float(place.get())
        if not rate:
            raise InputError("The update step's rate is 0, so it shows no gradient.")
        if _is_a_loop(claim, trial, place):
            raise InputError(f"{calls.title(claim.derivatives[0].function)} takes more than one step. {LOOP}")
        oddities = reading.oddities + (not _is_called_a_rate(place))
        steps.append(replace(reading, claim=replace(claim, rate=rate), oddities=oddities))
    return steps


def _is_called_a_rate(place: Place) -> bool:
    return bool(names.RATE.fullmatch(place.name.split(".")[-1]))


def _numbers(claim: Claim, trial: Trial) -> list[Place]:
    """The single numbers that the derivative reads and the function does not."""
    scene, call = trial.scene, claim.derivatives[0]
    found = [Place(name, claim.values, (name,), True) for name in call.names if name not in scene.arguments]
    function = getattr(call.function, "__func__", call.function)
    optional = [p.name for p in calls.named(function) if p.default is not p.empty and p.kind is not p.KEYWORD_ONLY]
    if getattr(function, "__defaults__", None):
        found += [Place(name, function, ("__defaults__", i)) for i, name in enumerate(optional)]
    keywords = getattr(function, "__kwdefaults__", None) or ()
    found += [Place(name, function, ("__kwdefaults__", name)) for name in keywords]
    found += [place for name, place in scene.places.items() if name not in (*scene.arguments, *claim.wrt)]
    found = [p for p in found if isinstance(p.get(), float | np.floating) or (type(p.get()) is int and p.is_argument)]
    found.sort(key=lambda place: not (place.is_argument or _is_called_a_rate(place)))
    return [place for place in found[:MAX_RATES] if not scene.matters(place.name)]


def _movement(claim: Claim, trial: Trial, place: Place, rate: float) -> tuple[Array, Array]:
    """How far each entry moves at this rate, and how much of that could be rounding."""
    sandbox = trial.scene.sandbox
    runner = Runner(claim, sandbox)
    start = runner.layout.x
    x = start + 0.01 * (np.abs(start) + (start == 0))  # off zero, where a gradient and a step could look alike

    def gaps(values: list[object]) -> tuple[Array, Array]:
        moves, noises = [], []
        for block, read, value in zip(runner.layout.blocks, claim.reads, values, strict=True):
            if read.stepped:
                after = np.ravel(np.asarray(trees.as_array(value), float))[read.span]
                moves.append(x[block.span] - after)
                noises.append(8 * np.finfo(block.float_type).eps * np.maximum(np.abs(x[block.span]), np.abs(after)))
        return np.concatenate(moves), np.concatenate(noises)

    before = place.get()
    try:
        place.set(rate)
        return runner.derivative(x, runner.floats, trial.vectors(), gaps)
    except Exception:
        return np.full(1, np.nan), np.zeros(1)
    finally:
        place.set(before)
        sandbox.reset()


def _stands_still(claim: Claim, trial: Trial, place: Place) -> bool:
    moves, noise = _movement(claim, trial, place, 0)
    return bool((np.abs(moves) <= noise).all())


def _is_a_loop(claim: Claim, trial: Trial, place: Place) -> bool:
    """At half the rate, one step goes half as far. Even if it updates in turn, its first parameter does."""
    (whole, noise), (half, _) = (_movement(claim, trial, place, share * place.get()) for share in (1, 0.5))
    if whole.shape != half.shape:
        return False
    moving = np.abs(whole) > 100 * noise
    return bool(moving.any() and (np.abs(whole - 2 * half) > 4 * noise + 1e-9 * np.abs(whole))[moving].all())

"""The last touches to a claim: its domain, whether to replay random draws, and what it leaves unchecked."""

from dataclasses import replace

from gradparity.shared import trees
from gradparity.shared.text import listed
from gradparity.usercode import places
from gradparity.usercode.calls import RESULT
from gradparity.usercode.claim import Claim
from gradparity.usercode.inference.scene import Scene, is_real_array
from gradparity.usercode.inference.trial import Trial, is_within
from gradparity.usercode.inference.wiring import Reading


def completed(reading: Reading) -> Claim:
    claim, trial = reading.claim, reading.trial
    claim = replace(claim, domain=trial.stated.domain, notes=_unchecked(reading))
    return _replayed(claim, trial) if trial.scene.draws else claim


def _replayed(claim: Claim, trial: Trial) -> Claim:
    """Dropout can be checked if both passes see one mask: handed on, or drawn again in the same way."""
    sandbox = trial.scene.sandbox

    def draws(run: Claim) -> bytes | None:
        sandbox.rewind()
        try:
            run.backward(trial.vectors(), lambda: None)
            return sandbox.draws()
        except Exception:
            return None
        finally:
            sandbox.reset()

    alone = replace(claim, follows_forward=False, replays=True)
    if not claim.hands_on and draws(alone) == draws(replace(claim, derivatives=())):
        return alone
    return replace(claim, replays=claim.hands_on or trial.scene.leaves_state)


def _unchecked(reading: Reading) -> tuple[str, ...]:
    claim, scene = reading.claim, reading.trial.scene
    free = {name: value for name, value in scene.before.items() if not is_within(name, claim.wrt)}
    own = [name for name in free if scene.places[name].root is claim.owner and name not in scene.cached]
    own = [name for name in own if is_real_array(free[name]) or isinstance(free[name], float)]
    why = "as wrt leaves it out" if reading.trial.stated.wrt else "as no gradient was found"
    groups = {
        why: [name for name in own if scene.matters(name)],
        "as no parameter was found for it": [piece.title for piece in reading.unused],
        "as no derivative of it is given": _other_results(claim, scene),
        "and held fixed": _fixed_arguments(claim, scene),
    }
    return tuple(f"Not checked, {why}: {listed(which, 12)}." for why, which in groups.items() if which)


def _other_results(claim: Claim, scene: Scene) -> list[str]:
    used = [*claim.outputs, *(key for call in claim.derivatives for key in call.keys(RESULT))]
    if not claim.derivatives or None in used:
        return []
    real = [key for key, part in trees.items(scene.result).items() if trees.is_array(part) and trees.is_real(part)]
    labels = [str(key + 1) if isinstance(key, int) else repr(key) for key in real if key not in used]
    return [f"result {label} of the function" for label in labels]


def _fixed_arguments(claim: Claim, scene: Scene) -> list[str]:
    """Those that hold numbers, and then the rest of any that has a parameter inside it."""
    whole, parts = [], []
    for name, place in scene.arguments.items():
        if not (trees.is_real(scene.before[name]) or type(scene.before[name]) is int):
            continue
        if any(is_within(parameter, [name]) for parameter in claim.wrt):
            parts += [part.name for part in places.inside(place) if trees.is_array(part.get())]
        else:
            whole.append(name)
    return [name for name in whole + parts if not is_within(name, claim.wrt)]

"""The last touches to a claim: its domain, whether to replay random draws, and what it leaves unchecked."""

from dataclasses import replace

from gradparity.shared.text import listed
from gradparity.usercode import places, trees
from gradparity.usercode.calls import RESULT, UPSTREAM
from gradparity.usercode.claim import Claim
from gradparity.usercode.inference.scene import is_real_array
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

    handed_on = any(call.keys(UPSTREAM) or call.keys(RESULT) for call in claim.derivatives)
    alone = replace(claim, follows_forward=False, replays=True)
    if not handed_on and draws(alone) == draws(replace(claim, derivatives=())):
        return alone
    return replace(claim, replays=handed_on or trial.scene.leaves_state)


def _unchecked(reading: Reading) -> tuple[str, ...]:
    claim, scene = reading.claim, reading.trial.scene
    free = {name: value for name, value in scene.before.items() if not is_within(name, list(claim.wrt))}
    arguments = [
        name for name in scene.arguments if name in free and (trees.is_real(free[name]) or type(free[name]) is int)
    ]
    for name in [name for name in arguments if any(is_within(part, [name]) for part in claim.wrt)]:
        arguments.remove(name)
        parts = [place.name for place in places.inside(scene.arguments[name]) if trees.is_array(place.get())]
        arguments += [part for part in parts if not is_within(part, list(claim.wrt))]
    own = [name for name in free if scene.places[name].root is claim.owner and name not in scene.cached]
    own = [name for name in own if is_real_array(free[name]) or isinstance(free[name], float)]
    used = [*claim.outputs, *(key for call in claim.derivatives for key in call.keys(RESULT))]
    results = trees.items(scene.result) if claim.derivatives and None not in used else {}
    why = "as wrt leaves it out" if reading.trial.stated.wrt else "as no gradient was found"
    groups = {
        why: [name for name in own if scene.matters(name)],
        "as no parameter was found for it": [
            piece.label if piece.path and piece.label else "item {} of what is returned".format(*piece.path or [0])
            for piece in reading.unused
        ],
        "as no derivative of it is given": [
            f"result {key + 1 if isinstance(key, int) else repr(key)} of the function"
            for key, part in results.items()
            if key not in used and trees.is_array(part) and trees.is_real(part)
        ],
        "and held fixed": arguments,
    }
    return tuple(f"Not checked, {why}: {listed(which, 12)}." for why, which in groups.items() if which)

"""Say why a call makes no claim, and what to pass instead."""

from gradparity.shared import trees
from gradparity.shared.errors import InputError
from gradparity.shared.text import listed
from gradparity.usercode import calls
from gradparity.usercode.inference.scene import Scene, loop_advice
from gradparity.usercode.inference.signatures import output_choices
from gradparity.usercode.inference.stated import Stated


def unreadable(scene: Scene, stated: Stated, results: list[object]) -> InputError:
    """`results` has what the derivative returned, in each form that ran."""
    return InputError(_reason(scene, stated, results) + loop_advice(scene.draft.function.function, *scene.derivatives))


def _reason(scene: Scene, stated: Stated, results: list[object]) -> str:
    function, kind = calls.title(scene.draft.function.function), stated.derivative or "gradient"
    if not output_choices(scene):
        return f"{function} must return a real number or an array; it returned {type(scene.result).__name__}."
    if not scene.derivatives and not trees.items(scene.result):
        return f"No gradient was given, and {function} returns only a loss."
    if not results:
        takes = [p.name for p in calls.named(scene.derivatives[0]) if p.default is p.empty]
        unknown = [name for name in takes if name not in scene.draft.values] or ["name"]
        return (
            f"{calls.title(scene.derivatives[0])} takes {listed(takes) or 'nothing'}, and cannot be called as a {kind} "
            f"with {listed(list(scene.arguments)) or 'nothing'}. Pass what else it needs by name ({unknown[-1]}=...), "
            "or say what it is with derivative=."
        )
    wanted = stated.wrt or tuple(scene.arguments)
    if len(wanted) == 1:
        trees.require_numeric(wanted[0], scene.before[wanted[0]])
        parts = ", ".join(sorted(map(str, trees.branches(scene.before[wanted[0]]))))
        if parts and results[0] is not None:
            return f"The gradient is not laid out like {wanted[0]}: expected real values for {parts}."
    of = listed(stated.wrt) or "the parameters"
    if results[0] is None:
        return (
            f"The gradient function returns None, and neither stores a gradient of {of} "
            "(as self.dW would be for self.W) nor updates it. If it stores one under another name, pass wrt."
        )
    return f"Cannot tell which part of what is returned is the {kind} of {of}. Return one for each, in order."

"""Often several lines could be changed to the same effect. These say which the user would point to.

They only choose among statements and edits that have been shown to mend the gradient.
"""

import ast
import difflib
import re
from collections.abc import Iterable

from gradparity.checking.repair.locating import Suspect
from gradparity.checking.repair.quantities import SHARE, VALUE, variable
from gradparity.checking.repair.scope import Scope
from gradparity.checking.repair.source import Edit, Spot, parsed


def credit(suspect: Suspect) -> float:
    """How much speaks for leaving a statement as it is."""
    holds, remedy = suspect.holds, suspect.remedy
    if is_the_losss_own(suspect):
        return 1.0
    if holds is None or holds.transposed or (remedy and remedy.first.kind == VALUE and remedy.is_exact):
        return 0.0
    if suspect.is_named_after(holds):
        return 1.0 if holds.is_exact or not (remedy and suspect.is_only_scaled) else 0.0
    if holds.is_exact:
        return 1.0 if holds.first.kind == VALUE or variable(holds.first.node) else 0.1
    return 0.0


def lateness(suspect: Suspect) -> tuple[int, float, int]:
    """Of the statements where the truth mends the gradient, the earliest that holds nothing true is at fault."""
    assert suspect.remedy is not None
    since, spot, holds = suspect.wrong_since, suspect.spot, suspect.holds
    if suspect.is_only_scaled:  # a constant factor is put where it makes a true quantity, and else as late as can be
        is_made_true = suspect.remedy.is_exact
        return 0, credit(suspect) + 0.5 * (not is_made_true), since if is_made_true else -since
    if is_the_losss_own(suspect):
        return 4, 0.0, -since
    if isinstance(spot.unit, ast.Assign) and isinstance(spot.value, ast.Name):  # what else it did is left out
        return 1, 0.0, since
    # A factor of the chain rule could go on either of two lines. The one that is a true slope without it is spared.
    is_spared = False
    if holds is not None and not holds.transposed:
        true, wanted = holds.first, suspect.remedy.first
        is_spared = VALUE not in (true.kind, wanted.kind) and (true.kind, true.node) != (SHARE, wanted.node)
    is_a_lookup = isinstance(spot.value, ast.Subscript | ast.Attribute)
    if is_spared and not is_a_lookup and not suspect.is_named_after(suspect.remedy):
        return 3, 0.0, -since
    return 2, 0.0, since


def is_the_losss_own(suspect: Suspect) -> bool:
    """It repeats a value of the loss, which is then used wrongly: it has that value's name, or a slope is wanted."""
    holds, remedy = suspect.holds, suspect.remedy
    if holds is None or remedy is None or suspect.is_named_after(remedy):
        return False
    has_its_name = suspect.spot.name == f"`{variable(holds.first.node)}`"
    return holds.first.kind == VALUE and holds.is_exact and (remedy.first.kind != VALUE or has_its_name)


def _only_renames(unit: ast.AST) -> bool:
    return isinstance(unit, ast.Assign) and isinstance(unit.targets[0], ast.Name) and isinstance(unit.value, ast.Name)


def oddness(edit: Edit, scope: Scope) -> float:
    """People change little, use the variables that they define, repeat their loss, and write no line that renames."""
    spot, unit = edit.spot, edit.unit
    dropped, taken_up = _uses(edit)
    is_in_loss = edit.value is not None and ast.unparse(parsed(edit.value)) in scope.in_loss
    is_too_late = (only_hands_on(spot) or _wraps_a_result(edit, scope)) and not taken_up
    changed = 1 - difflib.SequenceMatcher(None, spot.source.of(spot.unit), edit.written).ratio()
    is_stale = bool((_read(ast.walk(unit)) - _read(ast.walk(spot.unit))) & _left_by_other_loops(spot))
    return (
        0.3 * (len(dropped) - len(taken_up) + changed / 2 + is_stale)
        + 0.4 * (is_too_late + _only_renames(unit) - _only_renames(spot.unit))
        - 0.15 * is_in_loss
    )


def only_hands_on(spot: Spot) -> bool:
    is_saved = isinstance(spot.unit, ast.Expr) and "save_for_" in spot.source.of(spot.unit)
    return (isinstance(spot.unit, ast.Return) or is_saved) and isinstance(spot.value, ast.Name)


def _wraps_a_result(edit: Edit, scope: Scope) -> bool:
    """It adjusts a variable that is used only here, or a helper's result. That belongs where the value is made."""
    spot = edit.spot
    old = spot.source.text[edit.start : edit.end]
    if (edit.start, edit.end) == spot.span or old not in edit.text:
        return False
    names = [node for node in ast.walk(spot.function) if isinstance(node, ast.Name) and node.id == old]
    is_used_once = sorted(type(node.ctx).__name__ for node in names) == ["Load", "Store"]
    is_unpacked = any(isinstance(spot.source.parents.get(node), ast.Tuple) for node in names)  # it is made elsewhere
    return (is_used_once and not is_unpacked) or old.partition("(")[0] in scope.helpers


def changes_the_meaning(edit: Edit) -> bool:
    """Of a helper: it applies a function more or less, or reads another attribute of its object."""

    def calls(unit: ast.AST) -> int:
        return sum(isinstance(node, ast.Call) for node in ast.walk(unit))

    def attributes(code: ast.AST) -> set[str]:
        return set(re.findall(r"self\.\w+", ast.unparse(code)))

    return calls(edit.unit) != calls(edit.spot.unit) or not attributes(edit.unit) <= attributes(edit.spot.function)


def is_a_rewrite(edit: Edit) -> bool:
    """A whole new formula in place of `return g` would pass, and show nothing of the mistake in g."""
    dropped, _ = _uses(edit)
    is_a_return = only_hands_on(edit.spot)
    if edit.cost <= 1.5 or edit.value is None:
        return False
    return len(dropped) > 1 or (is_a_return and not _read(ast.walk(parsed(edit.value))) >= _read([edit.spot.value]))


def _uses(edit: Edit) -> tuple[set[str], set[str]]:
    """The function's variables that the edit leaves unused, and the unused ones that it takes up."""
    function, inside = edit.spot.function, set(ast.walk(edit.spot.unit))
    defined = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    spare = (defined | {arg.arg for arg in function.args.args}) - _read(set(ast.walk(function)) - inside)
    before, after = _read(inside) & spare, _read(ast.walk(edit.unit)) & spare
    return before - after, after - before


def _left_by_other_loops(spot: Spot) -> set[str]:
    around = set(spot.source.around(spot.unit))
    loops = [node for node in ast.walk(spot.function) if isinstance(node, ast.For)]

    def targets(loops: list[ast.For]) -> set[str]:
        return {node.id for loop in loops for node in ast.walk(loop.target) if isinstance(node, ast.Name)}

    return targets(loops) - targets([loop for loop in loops if loop in around])


def _read(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}

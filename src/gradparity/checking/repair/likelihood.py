"""Often several lines could be changed to the same effect. These say which the user would point to.

They only choose among statements and edits that have been shown to mend the gradient.
"""

import ast
import re

from gradparity.checking.repair.locating import Suspect
from gradparity.checking.repair.quantities import SHARE, VALUE, variable
from gradparity.checking.repair.scope import Scope
from gradparity.checking.repair.source import Edit, parsed


def credit(suspect: Suspect) -> float:
    """How much speaks for leaving a statement as it is."""
    holds, remedy = suspect.holds, suspect.remedy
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


def _only_renames(unit: ast.AST) -> bool:
    return isinstance(unit, ast.Assign) and isinstance(unit.targets[0], ast.Name) and isinstance(unit.value, ast.Name)


def oddness(edit: Edit, scope: Scope) -> float:
    """People use the variables that they define, repeat what their loss says, and write no line that only renames."""
    spot, unit = edit.spot, edit.unit
    inside = set(ast.walk(spot.unit))
    elsewhere = _read([node for node in ast.walk(spot.function) if node not in inside])
    defined = {
        node.id for node in ast.walk(spot.function) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    defined |= {arg.arg for arg in spot.function.args.args}
    before, after = (_read(list(ast.walk(each))) & defined - elsewhere for each in (spot.unit, unit))
    is_in_loss = edit.value is not None and ast.unparse(parsed(edit.value)) in scope.in_loss
    only_hands_on = isinstance(spot.unit, ast.Return) and isinstance(spot.value, ast.Name) and len(after - before) == 0
    return (
        0.4 * only_hands_on
        + 0.3 * (len(before - after) - len(after - before))
        + 0.4 * _only_renames(unit)
        - 0.15 * is_in_loss
    )


def is_a_rewrite(edit: Edit) -> bool:
    """A whole new formula in place of `return g` would pass, and show nothing of the mistake in g."""
    value = edit.spot.value
    if not isinstance(edit.spot.unit, ast.Return) or not isinstance(value, ast.Name) or edit.value is None:
        return False
    return edit.cost > 1.5 and not re.search(rf"\b{value.id}\b", edit.value)


def _read(nodes: list[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}

"""Where a file defines a name twice, the definition at the bottom may not be the one that the student meant."""

from collections.abc import Collection

from gradparity.teaching.grading.outline import Outline, Statement, Unparsed


def run_earlier(outline: Outline, names: Collection[str]) -> set[Statement]:
    """The definitions that stand below another of the same name, but ran before it by the notebook's counts."""
    found: set[Statement] = set()
    for definitions in _definitions(outline, names):
        latest = 0
        for each in definitions:
            if each.count is not None and each.count < latest:
                found.add(each)
            latest = max(latest, each.count or 0)
    return found


def made_later(outline: Outline, names: Collection[str], gradients: Collection[str]) -> set[Statement]:
    """The definitions below the gradient that replace an earlier one. They may belong to a later question."""
    end = max((outline.statements.index(outline.functions[name]) for name in gradients), default=0)
    below = outline.statements[end + 1 :]
    return {each for definitions in _definitions(outline, names) for each in definitions[1:] if each in below}


def is_lost(outline: Outline, broken: Unparsed, name: str) -> bool:
    """Does the broken cell hold the name's last definition, by the order of the cells or by their counts?"""
    below = [each for each in outline.statements[broken.position :] if name in each.assigns]
    is_replaced = any(each.count is None or each.count >= (broken.part.count or 0) for each in below)
    return broken.defines(name) and not is_replaced


def _definitions(outline: Outline, names: Collection[str]) -> list[list[Statement]]:
    """For each name, the statements that assign it."""
    return [[each for each in outline.statements if name in each.assigns] for name in names]

"""Which of a file's functions are one another's ports."""

import re
from collections import defaultdict
from collections.abc import Sequence

from gradparity.comparing.ports.lineup import WORDS, framework_named
from gradparity.shared.errors import InputError
from gradparity.shared.types import Function
from gradparity.usercode.inference import scripts


def in_file(scope: scripts.Scope, names: Sequence[str], file: str) -> dict[str, Function]:
    """Those that are named; or else, in the file's order, those whose names differ only by a framework's."""
    if names:
        return {name: scripts.evaluated("--functions", name, scope) for name in names}  # type: ignore[misc]
    families: dict[str, dict[str, Function]] = defaultdict(dict)
    for name, thing in scope.items():
        if scripts.is_a_users_function(thing) and framework_named(name):
            stem = "_".join(word for word in re.findall("[a-z0-9]+", name.lower()) if word not in WORDS)
            families[stem][name] = thing
    found = {stem: family for stem, family in families.items() if len(family) > 1}
    losses = [family for stem, family in found.items() if scripts.LOSS_WORDS.search(stem)]
    options = losses or list(found.values())
    if len(options) != 1:
        offered = " or ".join(",".join(family) for family in options)
        advice = f"such as {offered}" if offered else "or name them like loss_torch and loss_jax"
        raise InputError(f"Say which functions of {file} to compare with --functions, {advice}.")
    return options[0]

"""All the functions on one stage: which framework each is in, what they are given, and what varies."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gradparity.backends import bridges
from gradparity.backends.bridges.bridge import Entry
from gradparity.comparing.ports.sides import FrameworkSide, NumpySide, Side, is_number
from gradparity.comparing.ports.spread import is_a_label
from gradparity.shared.errors import InputError
from gradparity.shared.failures import shown_to_user
from gradparity.shared.text import listed
from gradparity.shared.types import Array, Function
from gradparity.usercode.calls import Call, Result
from gradparity.usercode.hosting import choosing, nests
from gradparity.usercode.hosting.host import Host, frameworks_in, reach_of
from gradparity.usercode.hosting.own_stage import bound
from gradparity.usercode.hosting.stage import Stage
from gradparity.usercode.inference import names
from gradparity.usercode.sandbox import Sandbox, sandboxed

# The words by which a name tells its framework
WORDS = {
    "numpy": "numpy", "np": "numpy", "torch": "torch", "pytorch": "torch", "jax": "jax", "flax": "jax",
    "tensorflow": "tensorflow", "tf": "tensorflow", "keras": "tensorflow",
}  # fmt: skip
PATIENCE = 30  # seconds for one call at a point of ours


def framework_named(name: str) -> str | None:
    named = {WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in WORDS}
    return named.pop() if len(named) == 1 else None


def _framework(name: str, function: object, arguments: object) -> str:
    """The one that its name gives, or else the only one that its code uses."""
    named = framework_named(name)
    if named is not None:
        return named
    reach = reach_of(function)
    used = frameworks_in(reach)
    if not used and not any(thing is np for thing in reach.reached.values()):  # it only calls methods of its arguments
        used = frameworks_in(reach_of(arguments))
    if len(used) > 1:
        raise InputError(f'{name!r} uses {listed(used)}. Put its framework in its name, as in "{name} {used[0]}".')
    return used[0] if used else "numpy"


def _parameters(real: list[str], arguments: list[str]) -> list[str]:
    """The arguments to train: the only one, those named so, or the only container. A doubt is a question."""
    options = [name for name in arguments if any(choosing.within(each, name) for each in real)]
    containers = [name for name in options if name not in real]
    found = options if len(options) == 1 else [name for name in options if names.PARAMETER.fullmatch(name)]
    if not found and len(containers) != 1:
        raise InputError(
            f"Say with wrt which of {listed(options)} to train." if options else "There is nothing to train."
        )
    return found or containers


class Lineup(Stage):
    """The first side is the reference. The arguments go by the names that it gives them."""

    def __init__(self, host: Host, sandbox: Sandbox, sides: list[Side], wrt: Sequence[str], trains: bool) -> None:
        self.sides, arguments = sides, dict(sides[0].arguments)
        leaves = {nests.name_of(path): leaf for path, leaf in nests.leaves(arguments).items() if is_number(leaf)}
        self._given = [nests.precision_of(leaf) for leaf in leaves.values()]
        values = {name: nests.as_numpy(leaf) for name, leaf in leaves.items()}
        super().__init__(host, sandbox, [[side.call.function for side in sides], arguments], values)
        self.real = [name for name, value in values.items() if np.asarray(value).dtype.kind == "f" and np.size(value)]
        if trains and not wrt:
            wrt = _parameters(self.real, list(arguments))
        self.varying = self._varying(wrt, list(arguments))
        for side in sides:
            side.varying = self.varying

    def _varying(self, wrt: Sequence[str], arguments: list[str]) -> list[str]:
        if wrt:
            return list(dict.fromkeys(name for group in wrt for name in choosing.named(group, self.real, arguments)))
        finite = [name for name in self.real if np.isfinite(self.values[name]).all()]
        arrays = [name for name in finite if name not in arguments or not isinstance(self.values[name], float)]
        return [name for name in arrays or finite if not is_a_label(name, self.values[name])] or arrays or finite

    def given_precisions(self) -> list[str | None]:
        return self._given

    def run(self, values: dict[str, Any]) -> object:
        results = []
        for side in self.sides:
            side.keys = self.sides[0].keys
            results.append(self._at_first(side, values))
            if not any(output.size for output in results[-1]):
                raise InputError(f"{side.name} returns no numbers, so there is nothing to compare.")
        return results

    def _at_first(self, side: Side, values: dict[str, Any]) -> list[Array]:
        try:
            return shown_to_user(side.name, lambda: side.outputs(values))
        except InputError as error:
            if framework_named(side.name) is None and side.bridge is None:
                advice = f'If it is not NumPy code, put its framework in its name, as in "{side.name} torch".'
                raise InputError(f"{error}\n{advice}") from None
            if self.host.is_wide or not isinstance(side, FrameworkSide):
                raise
            # Code that was written for float32 may refuse NumPy's float64.
            wide = {name: each for name, each in side.inputs.items() if each.precision == "float64"}
            side.inputs |= {name: replace(each, precision="float32") for name, each in wide.items()}
            try:
                return side.outputs(values)
            except Exception:
                raise error from None

    def cleanly(self, run: Callable[[], Result]) -> Result:
        """One call of the user's code, which leaves nothing behind and may not run for ever."""
        self.sandbox.rewind()
        try:
            return self.sandbox.watchdog.limited(run, PATIENCE)
        finally:
            self.sandbox.reset()


@contextmanager
def lined_up(
    functions: Mapping[str, Function],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    wrt: Sequence[str],
    trains: bool,
) -> Iterator[Lineup]:
    frameworks = {name: _framework(name, function, (args, kwargs)) for name, function in functions.items()}
    roots = [dict(functions), args, kwargs]
    reach = reach_of(*roots)
    in_use = dict.fromkeys([*frameworks.values(), *frameworks_in(reach_of(args, kwargs))])
    host = Host([name for name in in_use if name != "numpy"], reach)
    with sandboxed(next(iter(functions.values())), roots) as sandbox:
        sides: list[Side] = []
        for name, function in functions.items():
            bridge = None if frameworks[name] == "numpy" else bridges.bridge_named(frameworks[name])
            call, arguments = bound((bridge and bridge.entry(function)) or Entry(function, name), args, kwargs)
            unused = [key for key in arguments if key not in call.names]
            if unused:
                raise InputError(f"{name} does not take {', '.join(unused)}. Each function gets the same arguments.")
            if sides:
                call, arguments = Call(call.function, sides[0].call.positional, call.keywords), dict(sides[0].arguments)
            side = (
                FrameworkSide(name, host, call, arguments, bridge) if bridge else NumpySide(name, host, call, arguments)
            )
            sides.append(side)
        yield Lineup(host, sandbox, sides, wrt, trains)

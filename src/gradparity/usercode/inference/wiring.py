"""Every claim that one trial's results can bear, each with what speaks against it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradparity.shared import trees
from gradparity.usercode import calls
from gradparity.usercode.claim import ELEMENTWISE, GRADIENT, HESSIAN, HVP, JACOBIAN, JVP, VJP, Claim, Kind, Read
from gradparity.usercode.inference import names
from gradparity.usercode.inference.matching import Fit, Matcher, Piece, ways
from gradparity.usercode.inference.trial import Trial, is_within

Reads = dict[str, tuple[Read, ...]]
MAX_RUNS = 40
MAX_OPENED = 8  # with more containers side by side, they are layers, and none is opened alone


@dataclass(frozen=True, eq=False)
class Reading:
    """Structure is weighed first: faults, then oddities. Keys, order and names choose among what is left."""

    claim: Claim
    trial: Trial
    faults: int = 0  # results of the wrong shape, or with no use
    oddities: int = 0  # what is possible but less usual, such as a global for a parameter
    keyed: int = 0  # results whose key says what they are
    disorder: int = 0  # the value does not come first, or the gradients not in their parameters' order
    named: int = 0  # results whose variable or key says what they are
    unnamed: int = 0
    is_exact: bool = True  # every shape is right
    unused: tuple[Piece, ...] = ()


def readings(trial: Trial) -> Iterator[Reading]:
    for kind in _kinds(trial):
        choices = _own_reads(trial) if kind in (GRADIENT, VJP) else [{}]
        for own in choices:
            yield from _Wiring(trial, kind, own).readings()


def _kinds(trial: Trial) -> list[Kind]:
    is_number, pattern, stated = len(trial.outputs.x) == 1, trial.form.pattern, trial.stated.derivative
    if "U" in pattern:
        return [VJP]
    if "V" in pattern:
        kinds = [JVP, HVP] if is_number else [JVP]
    elif is_number and not stated:
        kinds = [GRADIENT, HESSIAN]
    else:
        kinds = [ELEMENTWISE, JACOBIAN, GRADIENT, HESSIAN] if is_number else [ELEMENTWISE, JACOBIAN, GRADIENT]
    return [kind for kind in kinds if stated in (None, kind.name) or (stated == "step" and kind is GRADIENT)]


def _own_reads(trial: Trial) -> list[Reads]:
    """What the code stores or updates. A stored array whose name says nothing may be a gradient, or may not."""
    found = {name: trial.reads_of(name, label) for name, label in trial.stored.items()}
    found |= {name: trial.reads_of(name, name) for name in trial.moved}
    sure = {*trial.moved, *trial.stated.wrt}
    for name, label in trial.stored.items():
        if names.STORED.search(label) or names.meant_by(label, [name]):
            sure.add(name)
    return [found] if found.keys() <= sure else [found, {name: found[name] for name in found if name in sure}]


class _Wiring:
    def __init__(self, trial: Trial, kind: Kind, own: Reads) -> None:
        self.trial, self.kind, self.own = trial, kind, own
        self.scene, self.stated, outputs = trial.scene, trial.stated, trial.outputs
        self.arguments = [name for name in self.scene.arguments if trees.is_numeric(self.scene.before[name])]
        self.wanted = self.required = list(self.stated.wrt or trial.form.along)
        self.values = self.scene.before
        if kind is JVP:  # its results are shaped like the outputs
            self.values = {str(key): output for key, output in outputs.trees.items()}
            self.required = list(self.values)
        reads_names = not self.stated.is_complete
        self.matcher = Matcher(kind, outputs.shape, self.scene.labels, trial.draft.part_names, reads_names)
        self.fits: dict[Piece, dict[str, Fit]] = {}
        self.meant: dict[Piece, list[str]] = {}  # the parameters that each piece fits, and that its label names
        self.all_meant: set[str] = set()

    def readings(self) -> Iterator[Reading]:
        for pieces in self._views():
            pool = self._pool(len(pieces))
            if not self.required:
                if any(self._are_its_keys(name, pieces) for name in self.arguments):
                    pool = self.arguments  # a global dict with the same keys holds data, such as a target for each
                pool = list(dict.fromkeys(pool + self._parts_named(pieces)))
            if len(pieces) > len(pool) + 4:
                continue  # these are the parts of one parameter's gradient
            self.fits = {piece: self._fits(piece, pool) for piece in pieces}
            self.meant = {piece: self._meant(piece) for piece in pieces}
            self.all_meant = {name for meant in self.meant.values() for name in meant}
            options = [self._options(piece) for piece in pieces]
            for way in dict.fromkeys(itertools.chain(ways(options, pool), ways(options, None))):
                yield from self._paired({n: p for n, p in zip(way, pieces, strict=True) if n is not None}, pool)
            if len(pieces) == 1 and self.kind is not ELEMENTWISE:
                yield from self._flat(pieces[0])

    def _views(self) -> Iterator[list[Piece]]:
        """What is returned: whole, item by item, and with one inner container opened too."""
        trial, functions = self.trial, self.scene.derivatives
        whole = Piece((), trial.result, self.scene.labels.get((), calls.title(functions[0]) if functions else ""))
        top = [piece for piece in self.matcher.pieces(whole) if functions or piece.path[0] not in trial.form.outputs]
        is_expected = bool(self.own) and not set(self.stated.wrt) <= self.own.keys()  # so None is a mistake
        views = [[whole]] if functions and (trial.result is not None or is_expected) else []
        if top or not views:
            views.append(top)
        containers = {i: inner for i, inner in enumerate(map(self.matcher.pieces, top)) if inner}
        if len(containers) <= MAX_OPENED:
            views += [[*top[:i], *inner, *top[i + 1 :]] for i, inner in containers.items()]
        # A gradient that is both stored and returned counts once.
        places = [reads[0].place for reads in self.own.values() if reads]
        kept = [trial.after[place.name] for place in places if place is not None and not place.is_argument]
        stored = {id(leaf) for value in kept for leaf in trees.leaves(value).values() if trees.is_real(leaf)}
        for view in views:
            yield [piece for piece in view if not {*map(id, trees.leaves(piece.value).values())} <= stored]

    def _pool(self, count: int) -> list[str]:
        """The values that `count` results could belong to, in their order."""
        scene = self.scene
        if self.required:
            returned = [name for name in self.required if name not in self.own or name in self.arguments]
            is_all = self.kind.is_product or count == len(returned)
            return returned if is_all else list(dict.fromkeys([*self.arguments, *self.required]))
        passed = {id(leaf) for name in self.arguments for leaf in trees.leaves(scene.before[name]).values()}
        twins = [name for name, value in scene.before.items() if isinstance(value, np.ndarray) and id(value) in passed]
        others = [name for name in scene.before if name not in (*scene.arguments, *scene.cached, *twins)]
        return self.arguments + [name for name in others if trees.is_numeric(scene.before[name])]

    def _keys_named(self, argument: str, pieces: list[Piece]) -> tuple[list[str], list[str]]:
        """The argument's parts that have a key, and those of them that the pieces' keys name."""
        parts = [f"{argument}.{key}" for key in trees.branches(self.values[argument]) if isinstance(key, str)]
        index = names.Index(parts)
        return parts, [part for piece in pieces if piece.is_key for part in index.meant_by(piece.label, is_key=True)]

    def _are_its_keys(self, argument: str, pieces: list[Piece]) -> bool:
        parts, meant = self._keys_named(argument, pieces)
        return 0 < len(parts) == len(set(meant)) == sum(piece.is_key for piece in pieces)

    def _parts_named(self, pieces: list[Piece]) -> list[str]:
        """A cell's dict of gradients may cover its inputs, and only those of the network's weights that it uses."""
        found = []
        for name in self.arguments:
            parts, meant = self._keys_named(name, pieces)
            if len(set(meant)) < len(parts) and len(meant) < len(pieces):
                found += meant
        for name in found:
            self.scene.admit(name)
        return found

    def _fits(self, piece: Piece, pool: list[str]) -> dict[str, Fit]:
        """A wrong shape is let through for the likeliest parameters, to be reported as a mistake."""
        if self.kind.is_matrix and not (self.stated.derivative or piece.path) and trees.is_plain_zero(piece.value):
            return {}  # it has no shape to show that it is a matrix
        meant, fits = names.meant_by(piece.label, pool, piece.is_key), {}
        for name in pool:
            fit = self.matcher.fit(piece, self.values[name], name)
            is_likely = name in (*self.required, *self.arguments)
            is_wanted = name in (*self.required, *meant)
            is_label = piece.value is None and not is_wanted and not trees.is_real(self.values[name])
            if fit is not None and not is_label and (fit.is_exact or is_likely or is_wanted or not self.arguments):
                if is_likely or self.scene.matters(name):
                    fits[name] = fit
        return fits

    def _meant(self, piece: Piece) -> list[str]:
        return [] if self.kind is JVP else names.meant_by(piece.label, list(self.fits[piece]), piece.is_key)

    def _options(self, piece: Piece) -> list[str | None]:
        fits = self.fits[piece]
        exact = [name for name, fit in fits.items() if fit.is_exact]
        options: list[str | None] = [*self.meant[piece], *exact]
        if self.required or not set(exact) & set(self.arguments):
            options += list(fits)
        if not exact or self._is_value(piece) or self._is_aside(piece):
            options.append(None)
        return list(dict.fromkeys(options))

    def _is_value(self, piece: Piece) -> bool:
        """The derivative may return the function's value as well."""
        value = self.trial.outputs.x
        if not (piece.path and trees.is_array(piece.value) and np.size(piece.value) == value.size):
            return False
        return bool(np.allclose(trees.to_numpy(piece.value).ravel(), value, rtol=1e-6, atol=0))

    def _is_aside(self, piece: Piece) -> bool:
        """Beside results called dw and db, one with another sort of name may be a prediction or a state."""
        if not self.all_meant or self.meant[piece]:
            return False
        if piece.label:
            return piece.is_key or not self.stated.is_complete
        # So may an expression, if the others show that the parameters are not among the arguments.
        return self.kind is GRADIENT and not self.required and not self.all_meant & set(self.arguments)

    def _paired(self, pairs: dict[str, Piece], pool: list[str]) -> Iterator[Reading]:
        is_in_order = list(pairs) == sorted(pairs, key=pool.index)
        meant = {name for name, piece in pairs.items() if name in self.meant[piece]}
        misfits = {name for name, piece in pairs.items() if not self.fits[piece][name].is_exact}
        unexplained = misfits if self.stated.is_complete else misfits - meant
        if (unexplained and not is_in_order) or (self.kind is HESSIAN and len(pairs) > 1):
            return
        if misfits and self.kind is HESSIAN and not self.stated.derivative:
            return
        left = [piece for piece in self.fits if piece not in pairs.values() and trees.is_numeric(piece.value)]
        values = [piece for piece in left if self._is_value(piece)]
        unused = [piece for piece in left if piece not in values]
        faults = len(unexplained) + sum(map(self._waste, unused))
        oddities = sum(not names.VALUE.fullmatch(piece.label) for piece in values)
        oddities += any(len(piece.path) > 1 for piece in pairs.values())
        oddities += any(name in self.trial.moved and name not in (*self.arguments, *meant) for name in pairs)

        # A function's arguments come before its globals, and its only argument before its object's attributes.
        outside = [self.scene.places[name] for name in pairs if name not in (*self.arguments, *self.required, *meant)]
        is_global = any(place.root is not self.trial.draft.owner for place in outside)
        if outside and self.arguments:
            faults += is_global and len(self.arguments) == 1
            oddities += is_global or len(self.arguments) == 1 or self.kind is VJP

        skips_an_expression = any(self._is_aside(piece) and not piece.label for piece in unused)
        named = len(meant) or int(len(pairs) == 1 and bool(names.PREDICTION.fullmatch(next(iter(pairs)))))
        reading = self._reading({name: self.fits[piece][name].reads for name, piece in pairs.items()})
        if reading is not None:
            yield replace(
                reading,
                faults=faults,
                oddities=reading.oddities + oddities,
                keyed=reading.keyed + sum(pairs[name].is_key for name in meant),
                disorder=reading.disorder + (skips_an_expression or not is_in_order),
                named=reading.named + named,
                unnamed=len(self.fits) - named - len(values),
                is_exact=not misfits,
                unused=tuple(unused),
            )

    def _waste(self, piece: Piece) -> int:
        """How much it counts against a reading that it has no use for this result."""
        fits = self.fits[piece].values()
        if self._is_aside(piece) and any(fit.is_exact for fit in fits):
            return 0
        is_one_for_each = self.kind is VJP or len(self.fits) == len(self.arguments)
        return 2 if is_one_for_each and fits else 1

    def _flat(self, piece: Piece) -> Iterator[Reading]:
        """One array for several parameters: those asked for, or arguments that follow each other."""
        count = len(self.arguments)
        runs = (self.arguments[i : i + length] for length in range(2, count + 1) for i in range(count - length + 1))
        choices = [self.required] if self.required else itertools.islice(runs, MAX_RUNS)
        for run in choices:
            fit = self.matcher.flat(piece, [self.values[name] for name in run]) if len(run) > 1 else None
            if fit is not None and (fit.is_exact or (self.required and self.kind.is_matrix)):
                supply = iter(fit.reads)
                reads = {name: tuple(next(supply) for _ in trees.leaves(self.values[name])) for name in run}
                reading = self._reading(reads)
                if reading is not None:
                    oddities = reading.oddities + (not self.required) + isinstance(piece.value, tuple)
                    yield replace(reading, faults=int(not fit.is_exact), oddities=oddities, is_exact=fit.is_exact)

    def _reading(self, returned: Reads) -> Reading | None:
        """The claim, if these reads and the code's own make one."""
        trial, scene = self.trial, self.scene
        # What is returned outranks a variable that only happens to be called dx, and an argument used as scratch.
        reads = {n: r for n, r in self.own.items() if not (returned and n in trial.moved and n in scene.arguments)}
        may_be_a_step = self.kind in (GRADIENT, VJP) and trial.result is None and bool(trial.form.calls)
        if may_be_a_step and (trial.moved or not reads):  # a step may leave some alone
            reads = {name: trial.reads_of(name, name) for name in self.stated.wrt if name in trial.after} | reads
        reads |= returned
        outermost = [name for name in reads if not is_within(name, [other for other in reads if other != name])]
        chosen = self.required or sorted(outermost, key=lambda name: name in returned)
        if not chosen or not all(reads.get(name) for name in chosen):
            return None
        parameters = tuple(scene.places[name] for name in self.wanted or chosen)
        wired = tuple(read for name in chosen for read in reads[name])
        claim = replace(trial.draft, kind=self.kind, parameters=parameters, reads=wired)
        claim = replace(claim, leaves_state=trial.leaves_state)
        # The value comes first, or else last, unless a name says which it is.
        key, keys = claim.outputs[0], list(trees.items(scene.result))
        lateness = 0 if key is None else min(keys.index(key), 1 if key == keys[-1] else 2)
        label = key if isinstance(key, str) else scene.result_labels.get((key,), "")
        named = int(self.kind is not VJP and len(claim.outputs) == 1 and bool(names.VALUE.fullmatch(label)))
        keyed = named if isinstance(key, str) else 0
        return Reading(claim, trial, oddities=self._oddities(claim), keyed=keyed, disorder=2 * lateness, named=named)

    def _oddities(self, claim: Claim) -> int:
        """Of the kind of derivative, where a plainer kind could have the same shape."""
        is_array = len(self.trial.outputs.x) > 1
        sizes = [np.size(leaf) for name in claim.wrt for leaf in trees.leaves(self.scene.before[name]).values()]
        results = trees.items(self.scene.result).values()
        passes_over_a_number = is_array and any(trees.is_array(each) and np.size(each) == 1 for each in results)
        if self.stated.derivative not in (None, "gradient", "step") or claim.kind is VJP:
            return 0
        is_of_a_sum = is_array and claim.kind is GRADIENT
        is_by_one_number = sum(sizes) == 1 and (claim.kind.order == 2 or claim.kind is JACOBIAN)
        is_spread = claim.kind is ELEMENTWISE and min(sizes) < len(self.trial.outputs.x)
        return passes_over_a_number + is_by_one_number + 2 * is_spread + 2 * is_of_a_sum

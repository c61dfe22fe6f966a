"""Every way to pair what a derivative returns with parameters."""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.shared import trees
from gradparity.shared.trees import Path, Shape
from gradparity.usercode.claim import HESSIAN, Kind, Read
from gradparity.usercode.inference import names

MAX_WAYS = 200


@dataclass(frozen=True, eq=False)
class Piece:
    """What is returned, or a part of it."""

    path: Path
    value: Any
    label: str = ""
    is_key: bool = False  # the label is a dict's key or a field, and not a variable's name

    @property
    def title(self) -> str:
        if self.path and self.label:
            return self.label
        return f"item {self.path[0] if self.path else 0} of what is returned"


@dataclass(frozen=True)
class Fit:
    reads: tuple[Read, ...]
    is_exact: bool  # else some shape is wrong, which is a mistake to report


@dataclass(frozen=True)
class Matcher:
    kind: Kind
    output: Shape
    labels: Mapping[Path, str]
    part_names: Mapping[str, Sequence[str]]
    reads_names: bool

    def pieces(self, whole: Piece) -> list[Piece]:
        if self.kind.is_matrix and isinstance(whole.value, list) and trees.shape_of(whole.value):
            return []  # it is a matrix, row by row
        found = []
        for key, value in trees.items(whole.value).items():
            path = (*whole.path, key)
            label = whole.value._fields[key] if hasattr(whole.value, "_fields") else key
            is_key = isinstance(label, str)
            label = label if is_key else self.labels.get(path, "")
            is_unanswered = value is ... or (isinstance(value, str) and bool(names.differentiated(label)))
            found.append(Piece(path, None if is_unanswered else value, label, is_key))
        return found

    def _fits(self, shape: Shape, parameter: Shape) -> bool:
        return self.kind.fits(shape, parameter, parameter if self.kind is HESSIAN else self.output)

    def fit(self, piece: Piece, parameter: Any, name: str = "") -> Fit | None:
        """Where in `piece` each of the parameter's arrays has its derivative; None if the containers are unlike."""
        parts = trees.branches(parameter)
        if piece.value is None or trees.is_plain_zero(piece.value):
            return Fit(tuple(Read((*piece.path, *path)) for path in trees.leaves(parameter)), True)
        if not parts:
            shape = trees.shape_of(piece.value)
            return None if shape is None else Fit((Read(piece.path),), self._fits(shape, np.shape(parameter)))
        inner = self.pieces(piece)
        if not inner:
            return None if isinstance(parameter, dict) else self.flat(piece, [parameter])
        if self.kind is HESSIAN:
            return None
        chosen = self._chosen(inner, parts, self.part_names.get(name))
        fits = [self.fit(item, part) for item, part in zip(chosen, parts.values(), strict=False)]
        found = [fit for fit in fits if fit is not None]
        if not found or len(found) < len(fits):
            return None
        return Fit(tuple(read for fit in found for read in fit.reads), all(fit.is_exact for fit in found))

    def flat(self, piece: Piece, parameters: Sequence[object]) -> Fit | None:
        """One array for several, end to end."""
        shape = trees.shape_of(piece.value)
        sizes = [np.size(leaf) for parameter in parameters for leaf in trees.leaves(parameter).values()]
        if shape is None:
            return None
        ends = [0, *itertools.accumulate(sizes)]
        reads = tuple(Read(piece.path, columns=(start, stop, ends[-1])) for start, stop in itertools.pairwise(ends))
        return Fit(reads, self._fits(shape, (ends[-1],)))

    def _chosen(
        self, inner: list[Piece], parts: dict[Hashable, object], part_names: Sequence[str] | None
    ) -> list[Piece]:
        """A piece for each part of a container: by key, by name, or else by shape and order."""
        by_key = {piece.path[-1]: piece for piece in inner if isinstance(piece.path[-1], str) or piece.is_key}
        if by_key.keys() >= parts.keys():
            return [by_key[key] for key in parts]
        wanted = list(part_names or map(str, parts))
        usable = [piece for piece in inner if piece.is_key or self.reads_names]
        index = names.Index(wanted)
        named = {name: piece for piece in usable for name in index.meant_by(piece.label, piece.is_key)}
        if len(named) == len(wanted) == len(set(named.values())):
            return [named[name] for name in wanted]
        if len(inner) != len(parts) or any(piece.is_key for piece in named.values()):
            return []

        def suits(piece: Piece, part: object) -> bool:
            fit = self.fit(piece, part)
            return fit is not None and fit.is_exact

        if all(map(suits, inner, parts.values())):
            return inner
        options = [[piece for piece in inner if suits(piece, part)] for part in parts.values()]
        only = [pieces[0] for pieces in options if len(pieces) == 1]
        return only if len(set(only)) == len(parts) else inner


def ways(options: Sequence[Sequence[str | None]], order: Sequence[str] | None) -> Iterator[tuple[str | None, ...]]:
    """A parameter of its own, or None, for each piece. With an `order`, only the ways that keep to it."""

    def extended(chosen: tuple[str | None, ...]) -> Iterator[tuple[str | None, ...]]:
        if len(chosen) == len(options):
            yield chosen
            return
        used = [name for name in chosen if name is not None]
        free = [name for name in options[len(chosen)] if name is None or name not in used]
        if order is not None and used:
            free = [name for name in free if name is None or order.index(name) > order.index(used[-1])]
        for name in free or [None]:
            yield from extended((*chosen, name))

    return itertools.islice(extended(()), MAX_WAYS)

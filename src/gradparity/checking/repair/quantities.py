"""What a variable in a backward pass can rightly hold: a value of the loss, a slope, or one path's share of a slope."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gradparity.checking.diagnosis.factors import number
from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.program import Node, Program, Values, arguments, find
from gradparity.shared.types import Array

SLOPE, SHARE, REST, LOCAL, VALUE = "slope", "share", "rest", "local", "value"
MOST_SHARES = 8
SAME = 1e-4  # relative; a guard or float32 may keep two equal things this far apart


@dataclass(frozen=True)
class Quantity:
    """`node` gets a SHARE from `other`, and the REST from elsewhere. LOCAL is its slope with respect to `other`."""

    kind: str
    array: Array
    node: Node
    other: Node | None = None

    @property
    def words(self) -> str:
        name = called(self.node)
        if self.kind == VALUE:
            return f"the loss's {name}"
        if self.other is None:
            return f"the slope of the loss with respect to {name}"
        if self.kind == LOCAL:
            other = called(self.other)
            return (
                f"the slope of {name} with respect to {other}" if name != other else f"the slope of {self.node.quote()}"
            )
        if self.kind == REST:
            return f"the slope of the loss with respect to {name}, but for what comes by way of {self.other.quote()}"
        return f"the slope of the loss with respect to {name}, by way of {self.other.quote()}"


def variable(node: Node) -> str | None:
    return node.name or (node.site.variable if node.site else None)


def called(node: Node) -> str:
    return f"`{variable(node)}`" if variable(node) else node.quote()


@dataclass(frozen=True)
class Series:
    """True quantities laid against the turns of one statement. A turn may have none, as when a last carry is unused."""

    quantities: Sequence[Quantity | None]
    arrays: Sequence[Array]
    transposed: bool = False
    factor: float = 1.0

    @property
    def first(self) -> Quantity:
        return next(quantity for quantity in self.quantities if quantity is not None)

    @property
    def is_exact(self) -> bool:
        return abs(self.factor - 1) < SAME

    @property
    def rank(self) -> tuple[bool, bool, bool, int, int]:
        """Equal quantities have several descriptions, and the plainest is shown."""
        kinds = (SLOPE, VALUE, SHARE, REST, LOCAL)
        node = self.first.node
        length = 0 if variable(node) or not node.site else -len(node.site.text)  # the whole sum, and not a term of it
        return not self.is_exact, self.transposed, not variable(node), kinds.index(self.first.kind), length

    @property
    def words(self) -> str:
        times = f"{number(self.factor).removesuffix('.0')} times "
        if abs(abs(self.factor) - 1) < SAME:
            times = "" if self.factor > 0 else "minus "
        return times + self.first.words + (", transposed" if self.transposed else "")


class Truths:
    """Every true quantity at one point, in families: one for each place in the loss's source, over all its turns."""

    def __init__(self, program: Program) -> None:
        self.program, self.values = program, program.traced_values()
        self.adjoints = reverse.adjoints(program, self.values, keep=True)
        self.shares: dict[Node, list[Quantity]] = defaultdict(list)
        grouped: dict[object, list[Quantity]] = defaultdict(list)
        for node in program.params:
            self._add(grouped, [node], SLOPE, Quantity(SLOPE, self.adjoints.get(node, 0 * node.value), node))
        self.local = local = _local_slopes(program, self.values)
        for node in program.varying:
            if node.site is None:  # it is ours
                continue
            # A helper's operation has a family for each line that calls it, and one for them all.
            keys = [node.key, (node.op, node.site.code, node.site.offset)]
            self._add(grouped, keys, VALUE, Quantity(VALUE, node.value, node))
            if node in local:
                self._add(grouped, keys, LOCAL, Quantity(LOCAL, local[node][1], node, local[node][0]))
            if node in self.adjoints:
                self._add(grouped, keys, SLOPE, Quantity(SLOPE, self.adjoints[node], node))
                for i, (arg, share) in enumerate(reverse.pull(node, self.adjoints[node], self.values)):
                    self.shares[arg].append(Quantity(SHARE, share, arg, node))
                    self._add(grouped, keys, (SHARE, i), self.shares[arg][-1])
                    self._add(grouped, keys, (SLOPE, i), Quantity(SLOPE, self.adjoints[arg], arg))
        # A carry, or the branch beside a skip connection, holds all the shares but one.
        for node, shares in self.shares.items():
            for share in shares if 2 < len(shares) <= MOST_SHARES else ():
                assert share.other is not None
                rest = Quantity(REST, self.adjoints[node] - share.array, node, share.other)
                self._add(grouped, [(share.other.op, share.other.place)], REST, rest)
        distinct = {tuple((q.kind, q.node, q.other) for q in family): family for family in grouped.values()}
        self.families = list(distinct.values())
        self._last_shapes: list[tuple[int, ...]] = []
        self._last_series: list[Series] = []

    @staticmethod
    def _add(grouped: dict[object, list[Quantity]], keys: Sequence[object], what: object, quantity: Quantity) -> None:
        if isinstance(quantity.array, np.ndarray | np.generic) and quantity.array.dtype.kind in "bf":
            for key in keys:
                grouped[key, what].append(quantity)

    def laid_against(self, seen: Sequence[Array]) -> list[Series]:
        """Every way to give each of these turns a true quantity of its shape."""
        shapes = [array.shape for array in seen]
        if shapes != self._last_shapes:  # the statements of one loop often have the same
            self._last_shapes, self._last_series = shapes, list(self._series(shapes))
        return self._last_series

    def _series(self, shapes: list[tuple[int, ...]]) -> Iterator[Series]:
        for family in self.families:
            for pieces in _cuts(family, shapes):
                for chosen in _alignments(pieces, len(shapes)):
                    for transposed in (False, True) if len(shapes[0]) == 2 else (False,):
                        arrays = _shaped(chosen, shapes, transposed)
                        if arrays is not None:
                            yield Series(chosen, arrays, transposed)

    def distinct(self, seen: Sequence[Array]) -> list[Series]:
        """The same, once for each set of values. Behind a mask two slopes do equally well, so the later comes first."""
        position = {node: i for i, node in enumerate(self.program.nodes)}
        plainest: dict[int, Series] = {}
        for series in sorted(self.laid_against(seen), key=lambda series: series.rank):
            plainest.setdefault(hash(np.concatenate(series.arrays, None).tobytes()), series)
        return sorted(plainest.values(), key=lambda s: (s.transposed, s.first.kind == LOCAL, -position[s.first.node]))

    def matching(self, seen: Sequence[Array], turns: int | None = None) -> Series | None:
        """The plainest true description of what a statement gave, up to a constant factor, in its first `turns`."""
        found = []
        for series in self.laid_against(seen):
            if len(seen) < 3 and None in series.quantities and turns is None:
                continue  # one true turn of two says little
            counted = [turn for turn, quantity in enumerate(series.quantities[:turns]) if quantity is not None]
            if not counted:
                continue
            given = np.concatenate([seen[turn] for turn in counted], None)
            factor = ratio(given, np.concatenate([series.arrays[turn] for turn in counted], None))
            # One number is a multiple of any other.
            if factor and (np.count_nonzero(given) > 2 or abs(abs(factor) - 1) < SAME):
                found.append(Series(series.quantities, series.arrays, series.transposed, factor))
        return min(found, key=lambda series: series.rank, default=None)


def is_the_same(seen: Array, true: Array) -> bool:
    if np.size(seen) != np.size(true):
        return False
    return bool(np.abs(np.ravel(seen) - np.ravel(true)).max(initial=0) <= SAME * np.abs(true).max(initial=0))


def ratio(a: Array, b: Array) -> float | None:
    """The c for which a = c * b, if there is one."""
    a, b = np.asarray(a, float).ravel(), np.asarray(b, float).ravel()
    if a.shape != b.shape or not b.any():
        return None
    c = float(a @ b / (b @ b))
    return c if np.abs(a - c * b).max() <= SAME * np.abs(a).max() else None


def _local_slopes(program: Program, values: Values) -> dict[Node, tuple[Node, Array]]:
    """For each result of an elementwise formula in one array, such as a sigmoid: that array, and the slope in it."""
    found: dict[Node, tuple[Node, Array]] = {}
    for node in program.varying:
        parents = [parent for parent in find(node.args, Node) if parent.active]
        if not (node.active and node.op.elementwise) or any(p.value.shape != node.value.shape for p in parents):
            continue
        roots = {found[parent][0] if parent in found else parent for parent in parents}
        if len(roots) == 1 and not (node.op.signs and not found.keys() & parents):
            slope = np.zeros(node.value.shape)
            for arg, rule in zip(node.args, node.op.rules, strict=False):
                if arg in parents if type(arg) is Node else False:
                    inner = found[arg][1] if arg in found else np.ones(node.value.shape)
                    slope = slope + rule(inner, values[node], *arguments(node, values))
            found[node] = roots.pop(), slope
    return found


def _cuts(family: list[Quantity], shapes: list[tuple[int, ...]]) -> Iterator[list[Quantity]]:
    """The family as it is; and cut or stacked, for a gradient that loops where the loss does not, or the reverse."""
    yield family
    first, size = family[0], int(np.prod(shapes[0]))
    if len(family) == 1 and len(shapes) > 1 and first.array.size == size * len(shapes):
        pieces = np.reshape(first.array, (len(shapes), *shapes[0]))
        yield [Quantity(first.kind, piece, first.node, first.other) for piece in pieces]
    if len(family) > 1 and len(shapes) == 1 and shapes[0] == (len(family), *first.array.shape):
        if all(each.array.shape == first.array.shape for each in family):
            yield [Quantity(first.kind, np.stack([each.array for each in family]), first.node, first.other)]


def _alignments(family: list[Quantity], turns: int) -> Iterator[Sequence[Quantity | None]]:
    """Backwards or forwards, and perhaps with one more or one fewer at an end."""
    if len(family) == 1:
        yield family * turns
    if abs(len(family) - turns) > 1 or len(family) == turns == 1:
        return
    ordered: Sequence[Quantity | None]
    for ordered in (family[::-1], family):
        padded = [None, *ordered, None]
        for start in range(len(padded) - turns + 1):
            chosen = padded[start : start + turns]
            if sum(quantity is not None for quantity in chosen) >= max(1, turns - 1):
                yield chosen


def _shaped(chosen: Sequence[Quantity | None], shapes: list[tuple[int, ...]], transposed: bool) -> list[Array] | None:
    arrays = []
    for quantity, shape in zip(chosen, shapes, strict=True):
        array = np.zeros(shape) if quantity is None else quantity.array
        if quantity is not None and transposed:
            if array.ndim != 2 or 1 in array.shape:
                return None
            array = array.T
        if array.shape != shape and [n for n in array.shape if n > 1] != [n for n in shape if n > 1]:
            return None
        arrays.append(np.asarray(array, float).reshape(shape))
    return arrays

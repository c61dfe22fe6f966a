"""The backward pass in terms, so that constants fold and like terms meet before anything is written down."""

import ast
from collections import Counter, defaultdict
from dataclasses import replace

from gradparity.shared.autodiff import idioms
from gradparity.shared.autodiff.operations import fused
from gradparity.shared.autodiff.operations.linear_algebra import INNER
from gradparity.shared.autodiff.operations.moving import CAST, INDEX, RESHAPE
from gradparity.shared.autodiff.operations.reductions import LOGSUMEXP, MAX, MEAN, MIN, SUM
from gradparity.shared.autodiff.operations.smooth import EXPIT
from gradparity.shared.autodiff.program import Node, Program, find
from gradparity.shared.autodiff.splicing import filled, folded, names_in
from gradparity.teaching.derive import spelling
from gradparity.teaching.derive.board.dimensions import PRODUCTS, Dim, Dims, joined, reduced_axes, writes_a_number
from gradparity.teaching.derive.board.forward_lines import ForwardLines, Line
from gradparity.teaching.derive.board.known_forms import PICK
from gradparity.teaching.derive.board.terms import Factor, Term, added, simplified, term

VIEWS = ("np.reshape", "np.transpose", "np.moveaxis", "np.split", "np.flip")


class BackwardLines:
    def __init__(self, program: Program, forward: ForwardLines) -> None:
        self.program, self.forward, self.dims = program, forward, forward.dimensions.of
        self.lines: list[Line] = []
        self.adjoints: dict[str, str] = {}  # each variable here, and the value that it is the slope for
        self.complemented: set[str] = set()  # each y whose 1 - y has been multiplied out
        self._terms: dict[Node, list[Term]] = defaultdict(list)
        self._scattered: dict[Node, list[tuple[Node, Term]]] = defaultdict(list)  # from parts that were indexed out
        self._written: dict[Node, str] = {}
        self._one_hots: dict[tuple[Node, Dim], Factor] = {}
        self._uses = Counter(part for node in program.varying for part in find(node.args, Node))

    def gradients(self) -> dict[Node, str]:
        """Write the lines, and give each parameter's variable."""
        self._terms[self.program.output].append(Term())
        last_use: dict[Node, Node] = {}
        for node in reversed(self.program.varying):
            last_use |= dict.fromkeys(find(node.args, Node), node)
        ready: list[Node] = []  # parameters at which nothing more can arrive
        for node in reversed(self.program.varying):
            terms = self._adjoint(node)
            if terms and node.active:
                self._pass_back(node, terms)
            ready += [parameter for parameter in self.program.params if last_use.get(parameter) is node]
            while ready and not node.op.signs:  # a layer's b waits for its W
                self._finish(ready.pop())
        return {parameter: self._finish(parameter) for parameter in self.program.params}

    def _finish(self, parameter: Node) -> str:
        if parameter not in self._written:
            terms, dims = self._adjoint(parameter), self.dims(parameter)
            if parameter not in self._written:
                whole = self._whole(added(terms), dims) if terms else self._filled(dims, "np.zeros")
                # The caller may write to the result, so it must be no other array.
                is_shared = whole.lone is not None and (self._is_in_use(whole.lone.text) or not whole.lone.is_float)
                self._write(parameter, f"np.array({whole.text()}, float)" if is_shared and dims else whole.text())
        return self._written[parameter]

    def _is_in_use(self, source: str) -> bool:
        """Whether it is a variable, or a view of one that is more than a passing step."""
        passing = {line.target for line in self.lines if not line.keep}
        return source.isidentifier() or _viewed(source) not in (None, *passing)

    def _write(self, node: Node, source: str, keep: bool = True) -> Factor:
        name = self._written[node] = self.forward.inputs.names.fresh(f"d{self.forward.name(node)}")
        self.adjoints[name] = self.forward.name(node)
        self.lines.append(Line(name, source, keep))
        return Factor(name, self.dims(node), is_float=True)

    def _adjoint(self, node: Node) -> list[Term]:
        arrived = self._terms.pop(node, [])
        terms = simplified(arrived)
        opened = {f for each in arrived for f in each.above} - {f for each in terms for f in each.above}
        self.complemented |= {factor.complement.text for factor in opened if factor.complement and factor.dims}
        if node not in self._scattered:
            return terms
        total = self._write(node, self._filled(self.dims(node), "np.zeros").text())
        for part, share in self._scattered.pop(node):
            index = spelling.operands(replace(part, op=INDEX, args=(0, part.args[1])), self.forward.text)["index"]
            if _is_basic(part.args[1]):
                self.lines.append(Line("", f"{spelling.tidied(f'{total.text}[{index}]')} += {share.text()}"))
            else:  # += would count an entry that was picked twice only once
                self.lines.append(Line("", spelling.tidied(f"np.add.at({total.text}, {index}, {share.text()})")))
        if terms:
            self.lines.append(Line("", f"{total.text} += {added(terms).text()}"))
        return [term(total)]

    def _named(self, node: Node, terms: list[Term], keep: bool = True) -> Term:
        """As one variable, unless it is one already or just a number."""
        total = added(terms)
        if not total.dims or (total.lone is not None and total.lone.text.isidentifier()):
            return total
        return term(replace(self._write(node, total.text(), keep), dims=total.dims))

    def _pass_back(self, node: Node, terms: list[Term]) -> None:
        op, x = node.op, node.args[0]
        if op.elementwise or op is INNER:
            self._through_entries(node, terms)
        elif op is CAST or (op in (INDEX, RESHAPE) and self._is_one_number(node, terms)):
            self._terms[x] += terms
        elif writes_a_number(node):
            self._terms[x].append(self._overwritten(node, added(terms)))
        elif op in (MAX, MIN):
            self._terms[x].append(self._spread(node, added(terms)) * self._winners(node))
        elif op in (SUM, MEAN, LOGSUMEXP):
            self._terms[x] += [self._spread(node, each) for each in terms]
        elif op is PICK:
            self._terms[x] += [self._expanded(each, (1,), 2) * term(self._one_hot(node)) for each in terms]
        elif op is fused.LOG_SOFTMAX:  # z - logsumexp(z)
            kept = tuple(1 if i == node.args[1] else dim for i, dim in enumerate(self.dims(x)))
            p = self._softmax(x, node.args[1])
            self._terms[x] += terms + [self._summed(each, self.dims(x), kept).times(-1) * p for each in terms]
        elif op is INDEX and _only_adds_axes(node.args[1]):
            index = ", ".join("0" if part is None else ":" for part in _parts(node.args[1]))
            source = f"({self._whole(added(terms), self.dims(node)).text()})[{index}]"
            self._terms[x].append(term(Factor(spelling.tidied(source), self.dims(x), is_float=True)))
        elif op in (INDEX, fused.TAKE):
            self._scattered[x].append((node, added(terms)))
        else:
            self._by_the_table(node, self._named(node, [self._whole(added(terms), self.dims(node))], op in PRODUCTS))

    def _is_one_number(self, node: Node, terms: list[Term]) -> bool:
        """Such as J[0, 0] or np.squeeze(J), for a J of one entry."""
        is_once = node.op is RESHAPE or _is_basic(node.args[1])
        lengths = {*self.dims(node), *self.dims(node.args[0])}
        return is_once and lengths <= {1} and not any(each.dims for each in terms)

    def _overwritten(self, node: Node, g: Term) -> Term:
        """No slope goes back to the entries that were written over."""
        whole = self._whole(g, self.dims(node)).text()
        total = self._write(node, f"np.array({whole}, float)" if g.lone and g.dims == self.dims(node) else whole)
        index = spelling.operands(replace(node, args=(0, 0, node.args[2])), self.forward.text)["index"]
        self.lines.append(Line("", f"{spelling.tidied(f'{total.text}[{index}]')} = 0"))
        return term(total)

    def _winners(self, node: Node) -> Term:
        """1 at the largest or smallest entry. A tie shares the 1 equally."""
        x, name = self.forward.text(node.args[0]), self.forward.inputs.names.fresh("chosen")
        along = f"axis={_axes(reduced_axes(node))}, keepdims=True"
        self.lines.append(Line(name, spelling.tidied(f"({x}) == np.{node.op.name}({x}, {along})")))
        return term(Factor(f"{name} / np.sum({name}, {along})", self.dims(node.args[0]), is_float=True))

    def _through_entries(self, node: Node, terms: list[Term]) -> None:
        sloped = [(arg, rule) for arg, rule in zip(node.args, node.op.backward, strict=False) if _is_active(arg)]
        # Terms that may yet cancel, such as the two halves of a cross-entropy, are kept apart.
        arrays = [factor for each in terms for factor in each.above if factor.dims]
        may_cancel = any(factor.totals_one is not None or not factor.is_float for factor in arrays)
        may_cancel &= not any(factor.text in self.adjoints for factor in arrays)
        feeds_a_layer = any(arg.op in PRODUCTS and self._uses[arg] == 1 for arg, _ in sloped) and bool(node.op.signs)
        is_wanted = feeds_a_layer or (not may_cancel and (len(sloped) > 1 or node in self.forward.wishes))
        only_negates = [rule for _, rule in sloped] == ["-g"]
        if (is_wanted and not only_negates) or (len(terms) > 1 and not may_cancel):
            terms = [self._named(node, terms)]
        wide = self.dims(node.args[0]) if node.op is INNER else self.dims(node)
        for arg, rule in sloped:
            for each in terms:
                self._terms[arg].append(self._summed(self._times_slope(node, rule, each), wide, self.dims(arg)))

    def _times_slope(self, node: Node, rule: str, g: Term) -> Term:
        if node.op is fused.SOFTPLUS:
            return g * term(self.forward.factor(self.forward.rewriter.make(EXPIT, node.args[0])))
        operands = dict(zip(node.op.args.split(", "), node.args, strict=True)) | {"out": node}

        def of(tree: ast.expr) -> Term:
            if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Mult | ast.Div):
                return of(tree.left) * (of(tree.right) if isinstance(tree.op, ast.Mult) else of(tree.right).inverse())
            if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
                return of(tree.operand).times(-1)
            if isinstance(tree, ast.Constant):
                return self.forward.term(tree.value)
            if isinstance(tree, ast.Name):
                return g if tree.id == "g" else self.forward.term(operands[tree.id])
            template = ast.unparse(tree)
            used = {name: operands[name] for name in sorted(names_in(template) & operands.keys())}
            texts = {name: spelling.literal(arg, self.forward.text) for name, arg in used.items()}
            dims = [self.dims(arg) for arg in used.values()]
            if "g" in names_in(template):
                texts["g"], dims = f"1.0 * ({g.text()})" if _may_be_whole(g) else g.text(), [*dims, g.dims]
            is_float = not isinstance(tree, ast.Compare) and any(map(_is_active, used.values()))
            return term(Factor(folded(filled(template, texts)), joined(dims), is_float or "g" in texts))

        return of(ast.parse(rule, mode="eval").body)

    def _summed(self, share: Term, wide: Dims, target: Dims) -> Term:
        """Broadcasting made copies, whose slopes add up. Along an axis that the term lacks, they are all the same."""
        padded = (1,) * (len(wide) - len(target)) + target
        copied = [axis - len(wide) for axis in range(len(wide)) if padded[axis] == 1 and wide[axis] != 1]
        scalar, arrays = share.split()
        dims = arrays.dims
        axes = [axis for axis in copied if -axis <= len(dims) and dims[axis] != 1]
        for axis in copied:
            if axis not in axes:
                scalar = scalar * self._count(wide[axis])
        extra = max(0, len(dims) - len(target))
        if not axes and not extra:
            return scalar * arrays
        if not extra and arrays.lone and [arrays.lone.totals_one] == [axis + len(dims) for axis in axes]:
            return scalar
        source = arrays.text()
        kept = tuple(axis + len(target) for axis in axes if -axis <= len(target))
        if not target:
            source = f"({source}).sum()"
        elif extra:
            source = f"({source}).sum(axis={_axes(tuple(range(extra)))})"
        dims = tuple(1 if axis - len(dims) in axes else dim for axis, dim in enumerate(dims))[extra:]
        if kept:
            source = f"({source}).sum(axis={_axes(tuple(a - len(target) + len(dims) for a in kept))}, keepdims=True)"
        return scalar * term(Factor(spelling.tidied(source), dims, not _may_be_whole(arrays)))

    def _count(self, dim: Dim) -> Term:
        if isinstance(dim, int):
            return self.forward.term(dim)
        return term(Factor(self.forward.length(dim), (), is_float=False, is_python=True))

    def _spread(self, node: Node, g: Term) -> Term:
        x, axes = node.args[0], reduced_axes(node)
        share = g if node.args[2] else self._expanded(g, axes, len(self.dims(x)))
        if node.op is LOGSUMEXP:
            return share * self._softmax(x, axes[0] if len(axes) == 1 else axes)
        for axis in axes if node.op is MEAN else ():
            share = share * self._count(self.dims(x)[axis]).inverse()
        return share

    def _expanded(self, g: Term, axes: tuple[int, ...], rank: int) -> Term:
        """With axes of length 1 where a reduction removed some."""
        scalar, arrays = g.split()
        rest = list(arrays.dims)
        dims: list[Dim] = []
        index: list[str] = []
        for axis in reversed(range(rank)):
            if rest:
                dims.insert(0, 1 if axis in axes else rest.pop())
                index.insert(0, "None" if axis in axes else ":")
        if "None" not in index:
            return g
        source = spelling.tidied(f"({arrays.text()})[{', '.join(index)}]")
        return scalar * term(Factor(source, tuple(dims), not _may_be_whole(arrays)))

    def _softmax(self, z: Node, axis: int | tuple[int, ...]) -> Term:
        unshifted = idioms.unshifted(z, axis) if isinstance(axis, int) else z
        return term(self.forward.factor(self.forward.rewriter.make(fused.SOFTMAX, unshifted, axis)))

    def _one_hot(self, node: Node) -> Factor:
        labels, dims = node.args[1], self.dims(node.args[0])
        if (labels, dims[1]) not in self._one_hots:
            name = self.forward.inputs.names.fresh("onehot")
            self.lines.append(
                Line(name, spelling.tidied(f"np.eye({self.forward.length(dims[1])})[{self.forward.text(labels)}]"))
            )
            self._one_hots[labels, dims[1]] = Factor(name, dims, is_float=True, totals_one=1)
        return self._one_hots[labels, dims[1]]

    def _filled(self, dims: Dims, function: str, *more: str) -> Term:
        lengths = ", ".join(map(self.forward.length, dims))
        return term(Factor(spelling.tidied(f"{function}(({lengths}), {', '.join(more)})"), dims, is_float=True))

    def _whole(self, g: Term, dims: Dims) -> Term:
        if g.dims != dims:
            return self._filled(dims, "np.full", g.text(), "float")
        return term(Factor(f"1.0 * ({g.text()})", dims, True)) if _may_be_whole(g) else g

    def _by_the_table(self, node: Node, g: Term) -> None:
        for arg, rule in zip(node.args, node.op.backward, strict=False):
            for item, part in enumerate(arg) if type(arg) is list else [(None, arg)]:
                if not _is_active(part):
                    continue
                used = names_in(rule)
                args = tuple(
                    arg if name in used else 0 for name, arg in zip(node.op.args.split(", "), node.args, strict=True)
                )
                names = spelling.operands(replace(node, args=args), self.forward.text)
                out = self.forward.text(node) if "out" in used else "0"
                self._terms[part].append(
                    term(Factor(spelling.backward(rule, names, g.text(), out, item), self.dims(part), True))
                )


def _is_active(arg: object) -> bool:
    return type(arg) is Node and arg.active


def _may_be_whole(g: Term) -> bool:
    """A lone array of data, which may hold small integers or truth values. `text` makes floats of all else."""
    return g.lone is not None and bool(g.dims) and not g.lone.is_float


def _viewed(source: str) -> str | None:
    """B, for B.T or np.reshape(B, shape), through which a caller could write to B."""
    tree = ast.parse(source, mode="eval").body
    while True:
        if isinstance(tree, ast.Attribute | ast.Subscript):
            tree = tree.value
        elif isinstance(tree, ast.Call) and ast.unparse(tree.func) in VIEWS:
            tree = tree.args[0]
        else:
            return tree.id if isinstance(tree, ast.Name) else None


def _parts(index: object) -> tuple[object, ...]:
    return index if type(index) is tuple else (index,)


def _is_basic(index: object) -> bool:
    return all(part is None or part is ... or type(part) in (int, slice) for part in _parts(index))


def _only_adds_axes(index: object) -> bool:
    """Such as [:, None]."""
    parts = _parts(index)
    return bool(parts) and all(part is None or (type(part) is slice and part == slice(None)) for part in parts)


def _axes(axes: tuple[int, ...]) -> str:
    return str(axes[0] if len(axes) == 1 else axes)

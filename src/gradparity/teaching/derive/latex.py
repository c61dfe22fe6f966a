"""Derived source as formulas."""

import ast
import re
import unicodedata
from collections.abc import Mapping, Set

GREEK = {
    "alpha", "beta", "gamma", "delta", "epsilon", "eta", "theta", "kappa", "lambda", "mu", "nu", "xi", "pi", "rho",
    "sigma", "tau", "phi", "chi", "psi", "omega", "Gamma", "Delta", "Theta", "Lambda", "Sigma", "Phi", "Omega",
}  # fmt: skip
SHORT = {"lam": "lambda", "lamda": "lambda", "lambda_": "lambda", "eps": "epsilon"}
FUNCTIONS = {
    **{name: rf"\{name}" for name in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "max", "min")},
    **{"maximum": r"\max", "minimum": r"\min", "expit": r"\sigma"},
}
COMPARISONS = {ast.Gt: ">", ast.Lt: "<", ast.GtE: r"\ge", ast.LtE: r"\le", ast.Eq: "=", ast.NotEq: r"\ne"}
SUM, PRODUCT, SIGN, ATOM = range(4)  # how tightly each binds


def formulas(function: str, adjoints: Mapping[str, str], scalars: Set[str]) -> list[str]:
    """One for each line that works something out. Tests of the arguments and their lengths are left out."""
    typesetter, found = _Typesetter(adjoints, scalars), []
    (definition,) = ast.parse(function).body
    assert isinstance(definition, ast.FunctionDef)
    for line in definition.body:
        if isinstance(line, ast.AugAssign):
            found.append(rf"{typesetter.at(line.target)} &\mathrel{{+}}= {typesetter.at(line.value)}")
        elif isinstance(line, ast.Assign) and not isinstance(line.targets[0], ast.Tuple):
            if _called(line.value) not in ("as_parameter", "len", "size"):
                found.append(f"{typesetter.at(line.targets[0])} &= {typesetter.at(line.value)}")
        elif isinstance(line, ast.Expr) and isinstance(line.value, ast.Call) and _called(line.value) == "at":
            total, index, share = line.value.args
            found.append(rf"{typesetter.at(ast.Subscript(total, index))} &\mathrel{{+}}= {typesetter.at(share)}")
    return found


def _called(tree: ast.expr) -> str:
    return ast.unparse(tree.func).rpartition(".")[2] if isinstance(tree, ast.Call) else ""


def _plain(text: str) -> str:
    """Anything else, with nothing left in it that TeX would obey."""
    return re.sub(r"([_%#&{}])", r"\\\1", re.sub(r"[\\$^~`<>]", " ", text))


def symbol(name: str) -> str:
    """W1 as W_1, theta and θ as Greek, y_hat and ŷ with a hat."""
    parts = unicodedata.normalize("NFD", name)
    hatted = re.fullmatch(r"(\w+?)(_?hat|\u0302)", parts)
    if hatted:
        return rf"\hat{{{symbol(hatted[1])}}}"
    numbered = re.fullmatch(r"([^\W\d_]+)_?(\d+)", name)
    if numbered:
        return f"{symbol(numbered[1])}_{{{numbered[2]}}}"
    if len(name) == 1 and "GREEK" in unicodedata.name(name, ""):
        letter = unicodedata.name(name).split()[-1]
        name = letter.capitalize() if name.isupper() else letter.lower()
    name = SHORT.get(name, name)
    if name in GREEK:
        return rf"\{name} "
    return name if len(name) == 1 and name.isascii() and name != "_" else rf"\mathrm{{{_plain(name)}}}"


class _Typesetter:
    def __init__(self, adjoints: Mapping[str, str], scalars: Set[str]) -> None:
        self.adjoints, self.scalars = adjoints, scalars

    def at(self, tree: ast.expr, needed: int = SUM) -> str:
        text, binding = self._set(tree)
        return text if binding >= needed else rf"\left({text}\right)"

    def _is_number(self, tree: ast.expr) -> bool:
        return all(part.id in self.scalars for part in ast.walk(tree) if isinstance(part, ast.Name))

    def _set(self, tree: ast.expr) -> tuple[str, int]:
        if isinstance(tree, ast.Name):
            if tree.id in self.adjoints:
                return rf"\frac{{\partial L}}{{\partial {symbol(self.adjoints[tree.id])}}}", SIGN
            return symbol(tree.id), ATOM
        if isinstance(tree, ast.Constant) and type(tree.value) in (int, float):
            digits, _, exponent = repr(tree.value).removesuffix(".0").partition("e")
            if not exponent:
                return digits, ATOM
            power = f"10^{{{int(exponent)}}}"
            return (power, SIGN) if digits == "1" else (rf"{digits} \cdot {power}", PRODUCT)
        if isinstance(tree, ast.Tuple):
            return rf"\left({', '.join(map(self.at, tree.elts))}\right)", ATOM
        if isinstance(tree, ast.Slice):
            bounds = ["" if bound is None else self.at(bound) for bound in (tree.lower, tree.upper, tree.step)]
            return "{:}".join(bounds).removesuffix("{:}"), SUM
        if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
            return f"-{self.at(tree.operand, PRODUCT)}", SUM
        if isinstance(tree, ast.BinOp):
            return self._binary(tree)
        if isinstance(tree, ast.Compare) and type(tree.ops[0]) in COMPARISONS:
            sign = COMPARISONS[type(tree.ops[0])]
            return rf"\left[{self.at(tree.left)} {sign} {self.at(tree.comparators[0])}\right]", ATOM
        if isinstance(tree, ast.Attribute) and tree.attr in ("T", "mT"):
            return rf"{{{self.at(tree.value, ATOM)}}}^\top", SIGN
        if isinstance(tree, ast.Call):
            return self._call(tree)
        if isinstance(tree, ast.Subscript):
            if _called(tree.value) == "eye":
                return rf"\operatorname{{onehot}}\left({self.at(tree.slice)}\right)", ATOM
            parts = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
            return f"{{{self.at(tree.value, ATOM)}}}_{{{', '.join(map(self.at, parts))}}}", SIGN
        return rf"\texttt{{{_plain(ast.unparse(tree))}}}", ATOM

    def _binary(self, tree: ast.BinOp) -> tuple[str, int]:
        left, op, right = tree.left, tree.op, tree.right
        if isinstance(op, ast.Add | ast.Sub):
            return f"{self.at(left)} {'+' if isinstance(op, ast.Add) else '-'} {self.at(right, PRODUCT)}", SUM
        if isinstance(op, ast.Div):
            return rf"\frac{{{self.at(left)}}}{{{self.at(right)}}}", SIGN
        if isinstance(op, ast.Pow):
            return f"{{{self.at(left, ATOM)}}}^{{{self.at(right)}}}", SIGN
        if not isinstance(op, ast.Mult | ast.MatMult):
            return rf"\texttt{{{_plain(ast.unparse(tree))}}}", SUM
        # A matrix product is written by standing side by side, so an entrywise one beside it needs brackets.
        is_entrywise = isinstance(op, ast.Mult) and not (self._is_number(left) or self._is_number(right))
        is_mixed = (
            isinstance(left, ast.BinOp)
            and type(left.op) is not type(op)
            and isinstance(left.op, ast.Mult | ast.MatMult)
        )
        between = r" \cdot " if isinstance(right, ast.Constant) else r" \, "
        between = r" \odot " if is_entrywise else between
        return self.at(left, SIGN if is_mixed else PRODUCT) + between + self.at(right, SIGN), PRODUCT

    def _call(self, tree: ast.Call) -> tuple[str, int]:
        name, args = _called(tree), list(tree.args)
        options = {keyword.arg: keyword.value for keyword in tree.keywords}
        owner = tree.func.value if isinstance(tree.func, ast.Attribute) else None
        if owner is not None and not re.fullmatch(r"(np|special|scipy)[.\w]*", ast.unparse(owner)):  # a method
            args.insert(0, owner)
        axis = rf"_{{\text{{axis {_plain(ast.unparse(options['axis']))}}}}}" if "axis" in options else ""
        if name == "sum":
            return rf"\sum{axis} {self.at(args[0], PRODUCT)}", SUM
        if name == "sqrt":
            return rf"\sqrt{{{self.at(args[0])}}}", ATOM
        if name == "abs":
            return rf"\left|{self.at(args[0])}\right|", ATOM
        if name == "outer":
            return rf"{self.at(args[0], SIGN)} \, {{{self.at(args[1], ATOM)}}}^\top", PRODUCT
        function = FUNCTIONS.get(name, rf"\operatorname{{{_plain(name)}}}")
        shown = [self.at(arg) for arg in args if ast.unparse(arg) != "float"]
        return rf"{function}{axis}\left({', '.join(shown)}\right)", ATOM

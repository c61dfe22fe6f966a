"""No verdict depends on the names of variables, on how an expression is written, or on two sizes being equal."""

import ast
import importlib.util
import os
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest

import gradparity as gp
from tests.support.rewriting import inline, rename, reorder


@dataclass
class Program:
    kind: str
    wrt: str
    shapes: str  # of f's arguments, in the sizes n, m and k; a dash is a plain number
    source: str
    slips: list[tuple[str, str]]


PROGRAMS = {
    "least squares": Program("gradient", "w", "m nm n", """
        def function(w, X, y):
            r = X @ w - y
            return np.mean(r**2) / 2
        def derivative(w, X, y):
            r = X @ w - y
            dw = X.T @ r / len(y)
            return dw
        """, [("X.T @ r / len(y)", "X.T @ r"), ("dw = X.T", "dw = -X.T")]),
    "data first": Program("gradient", "w b", "nm n m -", """
        def function(X, y, w, b):
            return np.sum((X @ w + b - y) ** 2)
        def derivative(X, y, w, b):
            r = 2 * (X @ w + b - y)
            dw = X.T @ r
            db = r.sum()
            return dw, db
        """, [("r.sum()", "r.mean()"), ("r.sum()", "r"), ("r.sum()", "None")]),
    "product": Program("gradient", "x y", "- -", """
        def function(x, y):
            return x * y
        def derivative(x, y):
            dx = y * 1
            dy = x * 1
            return dx, dy
        """, [("dx = y * 1\n    dy = x", "dx = x * 1\n    dy = y")]),
    "cost": Program("gradient", "a", "n n", """
        def function(a, y):
            return 0.5 * np.sum((a - y) ** 2)
        def derivative(a, y):
            da = a - y
            return da
        """, [("da = a - y", "da = y - a"), ("da = a - y", "da = 2 * (a - y)")]),
    "ridge": Program("gradient", "W", "mk nm -", """
        def function(W, X, reg):
            return np.sum(np.tanh(X @ W)) + reg * np.sum(W**2)
        def derivative(W, X, reg):
            dW = X.T @ (1 - np.tanh(X @ W) ** 2) + 2 * reg * W
            return dW
        """, [("2 * reg", "reg")]),
    "both at once": Program("gradient", "w b", "m - nm", """
        def function(w, b, X):
            z = X @ w + b
            loss = np.sum(np.sin(z))
            dw = X.T @ np.cos(z)
            db = np.cos(z).sum()
            return loss, dw, db
        """, [("X.T @ np.cos(z)", "X.T @ np.sin(z)")]),
    "two numbers": Program("gradient", "x", "-", """
        def function(x):
            value = x**3
            dx = 3 * x**2
            return value, dx
        """, [("3 * x**2", "x**4 / 4")]),
    "activation": Program("elementwise", "z", "nm", """
        def function(z):
            return np.tanh(z)
        def derivative(z):
            dz = 1 - np.tanh(z) ** 2
            return dz
        """, [("1 - np.tanh(z) ** 2", "1 - np.tanh(z)")]),
    "residuals": Program("jacobian", "w", "m nm n", """
        def function(w, X, y):
            return np.sin(X @ w) - y
        def derivative(w, X, y):
            J = np.cos(X @ w)[:, None] * X
            return J
        """, [("return J", "return J.T"), ("np.cos", "np.sin")]),
    "affine": Program("vjp", "x w b", "nm mk k", """
        def function(x, w, b):
            return x @ w + b, (x, w)
        def derivative(dout, cache):
            dx = dout @ cache[1].T
            dw = cache[0].T @ dout
            db = dout.sum(0)
            return dx, dw, db
        """, [("dout.sum(0)", "dout.sum(1)"), ("cache[0].T @ dout", "dout.T @ cache[0]")]),
    "relu": Program("vjp", "x", "nm", """
        def function(x):
            return np.maximum(x, 0), x
        def derivative(dout, cache):
            dx = dout * (cache > 0)
            return dx
        """, [("dout * (cache > 0)", "cache * (dout > 0)")]),
    "cell": Program("vjp", "x c", "nm nm", """
        def function(x, c):
            kept = 0.5 * c + x
            return np.tanh(kept), kept, 1 / np.cosh(kept) ** 2
        def derivative(dh, dc, cache):
            total = dh * cache + dc
            return total, 0.5 * total
        """, [(" + dc", ""), ("0.5 * total", "total")]),
    "layer": Program("vjp", "x y", "n n", """
        class Layer:
            def forward(self, x, y):
                self.first, self.second = x, y
                return x * y
            def backward(self, dout):
                dx = dout * self.second
                dy = dout * self.first
                return dx, dy
        function = Layer()
        """, [("dout * self.first", "self.first * 1"), ("dout * self.second", "dout * self.first")]),
    "reverse product": Program("vjp", "x", "m nm", """
        def function(x, A):
            return A @ np.sin(x)
        def derivative(x, A, v):
            dx = np.cos(x) * (A.T @ v)
            return dx
        """, [("np.cos(x)", "np.sin(x)")]),
    "forward product": Program("jvp", "x", "m nm", """
        def function(x, A):
            return A @ np.sin(x)
        def derivative(x, A, v):
            moved = np.cos(x) * v
            return A @ moved
        """, [("np.cos(x) * v", "np.cos(x) * np.abs(v)"), ("np.cos(x) * v", "v * 1")]),
    "curvature": Program("hessian", "w", "m nm", """
        def function(w, X):
            return np.sum(np.sin(X @ w))
        def derivative(w, X):
            H = -X.T @ (np.sin(X @ w)[:, None] * X)
            return H
        """, [("H = -X.T", "H = X.T"), ("return H", "return np.triu(H)")]),
    "curvature product": Program("hvp", "w", "m nm", """
        def function(w, X):
            return np.sum(np.sin(X @ w))
        def derivative(w, X, v):
            inner = np.sin(X @ w) * (X @ v)
            return -X.T @ inner
        """, [("np.sin(X @ w) *", "np.cos(X @ w) *")]),
    "update": Program("step", "w b", "m - nm n", """
        def function(w, b, X, y):
            return np.sum((X @ w + b - y) ** 2)
        def derivative(w, b, X, y, lr):
            r = 2 * (X @ w + b - y)
            return w - lr * X.T @ r, b - lr * r.sum()
        """, [("b - lr", "b + lr")]),
}  # fmt: skip
SEEDS = range(int(os.environ.get("GRADPARITY_SEEDS", 8)))


def verdicts(program, slip, seed, folder):
    """The verdict on a rewritten program with nothing stated, and with wrt and derivative stated."""
    rng = np.random.default_rng([seed, len(program.source), len(str(slip))])
    source = textwrap.dedent(program.source)
    if slip:
        assert slip[0] in source
        source = source.replace(*slip)
    tree, names = ast.parse(source), {}
    for rewrite in (inline, reorder):
        rewrite(tree, rng)
    if rng.random() < 0.8:
        names = rename(tree, rng)
    path = folder / f"program{len(list(folder.iterdir()))}.py"
    path.write_text(f"import numpy as np\n{ast.unparse(tree)}")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    sizes = dict.fromkeys("nmk", 3) if rng.random() < 0.4 else {"n": 5, "m": 3, "k": 2}
    args = [rng.normal() if s == "-" else rng.normal(size=[sizes[c] for c in s]) for s in program.shapes.split()]
    found = []
    for stated in ({}, {"wrt": [names.get(name, name) for name in program.wrt.split()], "derivative": program.kind}):
        try:
            found.append(
                gp.check(module.function, getattr(module, "derivative", None), *args, fix=False, **stated).verdict
            )
        except gp.InputError as error:
            found.append("question" if "more than one way" in str(error) else str(error))
    return (*found, path.read_text(), sizes)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return {
        name: [
            ("wrong" if slip else "correct", *verdicts(program, slip, seed, folder))
            for seed in SEEDS
            for slip in (None, program.slips[seed % len(program.slips)])
        ]
        for name, program in PROGRAMS.items()
    }


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_verdict_never_flips(outcomes, name):
    for truth, inferred, stated, source, sizes in outcomes[name]:
        assert stated == truth, f"{source}\n{sizes}"
        assert inferred in (truth, "question"), f"{source}\n{sizes}"


def test_at_most_one_call_in_five_is_a_question(outcomes):
    inferred = [outcome[1] for each in outcomes.values() for outcome in each]
    print({name: sum(o[1] == "question" for o in each) / len(each) for name, each in outcomes.items()})
    assert inferred.count("question") <= len(inferred) / 5

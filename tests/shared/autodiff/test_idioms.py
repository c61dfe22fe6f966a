"""A trace in fused operations has the same value and gradient, and what only looks like an idiom is left alone."""

import numpy as np
import pytest
from scipy import special

from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.idioms import idiomatic
from gradparity.shared.tracing.trace import trace

rng = np.random.default_rng(0)
Z, WEIGHTS, Y = rng.normal(size=(4, 4)), rng.normal(size=(4, 4)), np.array([2, 0, -1, 2])  # square, to hide wrong axes
NAMES = """
rows, e, m = np.arange(len(y)), np.exp(z), z.max(axis=1, keepdims=True)
"""
CASES = {
    "np.log((e / e.sum(1, keepdims=True))[rows, y])": "cross_entropy negative",
    "-np.log(special.softmax(z, 1))[rows, y]": "cross_entropy",
    "np.log(np.exp(z - m).sum(1)) + m[:, 0] - z[rows, y]": "cross_entropy",
    "(z - m)[rows, y] - np.log(np.sum(np.exp(z - m), axis=-1))": "cross_entropy negative",
    "np.exp(z - m) / np.exp(z - m).sum(1).reshape(-1, 1)": "softmax",
    "e / e.sum(0)": "softmax",
    "z - special.logsumexp(z, 1)[:, None]": "log_softmax",
    "1 / (np.exp(-z) + 1)": "expit",
    "np.maximum(0, z @ z + z[0])": "index affine relu",
    "np.logaddexp(0, z @ z[0] + 1)": "index affine_column softplus",
    "z[y]": "take",
    "np.split(z, 2, axis=1)[1].repeat(1, 0)[:, :1]": "index index index",
    "np.swapaxes(z, 0, 1)": "permute",
    "e / e.sum(1)": "exp sum divide",
    "e / np.exp(2 * z).sum(1, keepdims=True)": "exp multiply exp sum divide",
    "special.softmax(z - z.max(1), 1)": "max subtract softmax",
    "np.log(special.softmax(z, 0)[rows, y])": "softmax index log",
    "np.log(special.softmax(z, 1)[y, rows])": "softmax index log",
    "np.log(special.softmax(z, 1)[np.arange(3, -1, -1), y])": "softmax index log",
    "special.logsumexp(z - m, 1) + m": "max subtract logsumexp add",
    "special.logsumexp(z, 0) - z[rows, y]": "logsumexp index subtract",
    "special.logsumexp(z, 1, keepdims=True) - z[rows, y]": "logsumexp index subtract",
    "z.sum(1)[::-1]": "sum index",
    "2 / (1 + np.exp(-z))": "negative exp add divide",
    "np.maximum(z, 0.1) @ z + z[:, :1]": "maximum matmul index add",
    "np.flip(z, 0)": "reshape take",
}


@pytest.mark.parametrize(("expression", "steps"), CASES.items())
def test_spellings(expression, steps):
    scope = {"np": np, "special": special, "weights": WEIGHTS}
    exec(f"def loss(z, y):\n    {NAMES.strip()}\n    return np.sum(np.sin({expression}) * weights)", scope)
    program = trace(lambda copy: copy(scope["loss"])(copy(Z), copy(Y, "y")), {"z": Z})
    fused = idiomatic(program, set())
    assert " ".join(node.op.name for node in fused.varying) == f"{steps} sin multiply sum"
    elsewhere = [rng.normal(size=Z.shape)]
    plain, quick = (each.run(elsewhere) for each in (program, fused))
    assert quick[fused.output] == pytest.approx(plain[program.output], rel=1e-12)
    np.testing.assert_allclose(reverse.gradient(fused, quick), reverse.gradient(program, plain), atol=1e-12)

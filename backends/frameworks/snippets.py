"""A quirk as a short program in one framework. The text that is shown is the text that is run."""

import re
import warnings
from typing import Any

import numpy as np

from gradparity.backends.frameworks.quirks import OPTIMIZER_STEPS, Quirk
from gradparity.shared.types import Array

IMPORTS = {
    "np": "import numpy as np",
    "torch": "import torch",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "optax": "import optax",
    "tf": "import tensorflow as tf",
    "keras": "import keras",
}
FORMS = {
    "torch": {
        "value": "x = torch.tensor({x}, dtype=torch.float64)\nresult = {code}",
        "slope": "x = torch.tensor({x}, dtype=torch.float64, requires_grad=True)\n"
        "({code}).sum().backward()\nresult = x.grad",
        "optimizer": """\
w = torch.tensor({x}, dtype=torch.float64)
optimizer = {code}
for t in range({steps}):
{each}    w.grad = 2 * w
    optimizer.step()
result = w""",
    },
    "jax": {
        "value": "with jax.enable_x64(True):\n    x = jnp.array({x})\n    result = {code}",
        "slope": "with jax.enable_x64(True):\n    result = jax.grad(lambda x: jnp.sum({code}))(jnp.array({x}))",
        "optimizer": """\
with jax.enable_x64(True):
    w = jnp.array({x})
    optimizer = {code}
    state = optimizer.init(w)
    for t in range({steps}):
        update, state = optimizer.update(2 * w, state, w)
        w = w + update
result = w""",
    },
    "tensorflow": {
        "value": "x = tf.constant({x}, tf.float64)\nresult = {code}",
        "slope": "x = tf.Variable({x}, dtype=tf.float64)\nwith tf.GradientTape() as tape:\n    y = {code}\n"
        "result = tf.convert_to_tensor(tape.gradient(y, x))",
        "optimizer": """\
w, t = keras.Variable(np.array({x}), dtype="float64"), 0
optimizer = {code}
for t in range({steps}):
{each}    optimizer.apply([2 * w], [w])
result = w.numpy()""",
    },
}


def write(framework: str, quirk: Quirk, code: str) -> str:
    """For an optimiser, any lines of `code` after the first run before each step."""
    code, _, each = code.partition("\n")
    template = "result = {code}" if quirk.form == "default" else FORMS[framework][quirk.form]
    each = "".join(f"    {line}\n" for line in each.splitlines())
    body = template.format(x=quirk.x, code=code, steps=OPTIMIZER_STEPS, each=each)
    imports = [line for name, line in IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", body)]
    return "\n".join([*imports, "", body, "print(result)"])


def run(snippet: str) -> Array:
    scope: dict[str, Any] = {"print": lambda result: None}
    with warnings.catch_warnings(action="ignore"):
        exec(snippet, scope)
    result = scope["result"]
    return np.asarray(result.tolist() if hasattr(result, "tolist") else result, float)

"""A quirk as a short program in one framework. The text that is shown is the text that is run."""

import random
import re
import textwrap
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from gradparity.backends.frameworks.quirk_entry import Quirk
from gradparity.shared.types import Array

OPTIMIZER_STEPS = 10
IMPORTS = {
    "np": "import numpy as np",
    "torch": "import torch",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "stax": "from jax.example_libraries import stax",
    "optax": "import optax",
    "tf": "import tensorflow as tf",
    "keras": "import keras",
}
FORMS = {
    "torch": {
        "value": "x = torch.tensor({x}, dtype=torch.float64)\n{lines}result = {code}",
        "slope": "x = torch.tensor({x}, dtype=torch.float64, requires_grad=True)\n"
        "({code}).sum().backward()\nresult = x.grad",
        "optimizer": """\
w = torch.tensor({x}, dtype=torch.float64)
optimizer = {code}
for t in range({steps}):
{indented}    w.grad = 2 * w
    optimizer.step()
result = w""",
    },
    "jax": {
        "value": "with jax.enable_x64(True):\n    x = jnp.array({x})\n{indented}    result = {code}",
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
        "value": "x = tf.constant({x}, tf.float64)\n{lines}result = {code}",
        "slope": "x = tf.Variable({x}, dtype=tf.float64)\nwith tf.GradientTape() as tape:\n    y = {code}\n"
        "result = tf.convert_to_tensor(tape.gradient(y, x))",
        "optimizer": """\
w, t = keras.Variable(np.array({x}), dtype="float64"), 0
optimizer = {code}
for t in range({steps}):
{indented}    optimizer.apply([2 * w], [w])
result = w.numpy()""",
    },
}
# As a list, because a tensor prints too few digits to show some of the differences.
PRINTS = {
    "torch": "print(result.tolist())",
    "jax": "print(result.tolist())",
    "tensorflow": "print(np.array(result).tolist())",
}


def write(framework: str, quirk: Quirk, code: str) -> str:
    """An optimiser comes first in `code`, and the other lines run before each step. Any other expression comes last."""
    lines = code.splitlines()
    expression = lines.pop(0 if quirk.form == "optimizer" else -1)
    others = "".join(f"{line}\n" for line in lines)
    template = "{lines}result = {code}" if quirk.form == "default" else FORMS[framework][quirk.form]
    indented = textwrap.indent(others, "    ")
    body = template.format(x=quirk.x, code=expression, steps=OPTIMIZER_STEPS, lines=others, indented=indented)
    body += f"\n{PRINTS[framework]}"
    imports = [line for name, line in IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", body)]
    return "\n".join([*imports, "", body])


def run(snippet: str) -> Array:
    """The snippet's result. The caller's random state and settings are left as they were."""
    imports, _, body = snippet.partition("\n\n")
    scope: dict[str, Any] = {"print": lambda result: None}
    with warnings.catch_warnings(action="ignore"), _seeded(imports):
        exec(imports, scope)
        # Much of a framework's state belongs to a thread: no_grad, an open tape, Keras's numbering of its layers.
        # In a thread of its own, the snippet neither sees the caller's nor changes it.
        with ThreadPoolExecutor(max_workers=1) as thread:
            thread.submit(exec, body, scope).result()
    result = scope["result"]
    return np.asarray(result.tolist() if hasattr(result, "tolist") else result, float)


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Put Python's and NumPy's generators back afterwards. Merely importing a framework can draw from them."""
    pythons, numpys = random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)  # noqa: NPY002


@contextmanager
def _seeded(imports: str) -> Iterator[None]:
    """Seed the generators that a new layer draws from, and put them back afterwards. Keras draws from Python's."""
    with random_state_kept(), ExitStack() as afterwards:
        random.seed(0)
        if IMPORTS["torch"] in imports:
            import torch

            afterwards.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(0)  # torch.manual_seed would seed the GPUs too
        yield

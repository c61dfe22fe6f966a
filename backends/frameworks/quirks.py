"""Where the frameworks disagree with each other or with the mathematics.

Each entry declares what to compute and what the mathematics says. What a framework gives is never
written here: `gradparity quirks` runs it, and the checker takes its explanations from the same list.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.shared.training.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop
from gradparity.shared.training.schedules import StepLR


@dataclass(frozen=True)
class Quirk:
    """`form` says how the expressions are run.

    slope      the gradient of the expression's sum at `x`, in float64
    value      the expression itself, at `x`
    default    the expression with the framework's default precision
    optimizer  the expression is an optimiser; the result is w after ten steps on w**2 from `x`
    """

    name: str
    topic: str
    form: str
    x: Any
    truth: Any  # a number or a list; a (low, high) range of valid slopes; or the optimiser with the textbook formula
    reason: str
    fix: str
    code: Mapping[str, str]
    fixed: Mapping[str, str]  # code that gives the truth, which is run too
    operations: tuple[str, ...]  # the traced operations that can run into it


QUIRKS: list[Quirk] = []


def _each(code: str | tuple[str, str, str] | None) -> dict[str, str]:
    """One expression for each of torch, JAX and TensorFlow. In a single one, `np.` stands for the framework."""
    if isinstance(code, str):
        code = (code.replace("np.", "torch."), code.replace("np.", "jnp."), code.replace("np.", "tf."))
    return {name: text for name, text in zip(("torch", "jax", "tensorflow"), code or (), strict=False) if text}


def _topic(topic: str, usual_form: str) -> Any:
    def declare(
        name: str, x: Any, truth: Any, code: Any, reason: str, fix: str, fixed: Any = None, on: str = "", form: str = ""
    ) -> None:
        QUIRKS.append(
            Quirk(name, topic, form or usual_form, x, truth, reason, fix, _each(code), _each(fixed), tuple(on.split()))
        )

    return declare


# fmt: off
_ANY = "Any of them is a valid subgradient. To make them match, "
kink = _topic("Kinks and ties", "slope")
kink("abs at 0", 0.0, (-1, 1), "np.abs(x)",
     "For abs(0), torch and TensorFlow take the slope 0 and JAX takes 1.",
     _ANY + "write x * sign(x).", "x * np.sign(x)", on="abs")
kink("maximum(x, 0) at 0", 0.0, (0, 1), "np.maximum(x, np.zeros_like(x))",
     "At a tie in maximum, torch and JAX split the slope evenly and TensorFlow gives it all to the first argument.",
     _ANY + "use relu, which takes 0 everywhere.", ("torch.relu(x)", "jax.nn.relu(x)", "tf.nn.relu(x)"), on="maximum")
kink("minimum(0, x) at 0", 0.0, (0, 1), "np.minimum(np.zeros_like(x), x)",
     "At a tie in minimum, TensorFlow gives the second argument nothing, so the order of the arguments matters.",
     _ANY + "say which side wins with where.", "np.where(x < 0, x, np.zeros_like(x))", on="minimum")
kink("leaky ReLU at 0", 0.0, (0.25, 1),
     ("torch.nn.functional.leaky_relu(x, 0.25)", "jax.nn.leaky_relu(x, 0.25)", "tf.nn.leaky_relu(x, 0.25)"),
     "JAX tests x >= 0, and the others test x > 0.",
     _ANY + "write the test out.", "np.where(x > 0, x, 0.25 * x)")
kink("clip at a bound", 1.0, (0, 1), ("torch.clamp(x, 0, 1)", "jnp.clip(x, 0, 1)", "tf.clip_by_value(x, 0, 1)"),
     "JAX's clip is a minimum of a maximum, and so splits the tie. The others count the bound as inside.",
     _ANY + "write the test out.", "np.where(x <= 1, x, np.ones_like(x))")
kink("max with a tie", [1.0, 1.0], (0, 1), ("x.max(dim=0).values", "x.max()", "tf.reduce_max(x)"),
     "Tied maxima share the slope, except in torch's max(dim), which gives it all to the first.",
     _ANY + "use amax in torch.", ("x.amax(dim=0)", "", ""), on="max min")
kink("stable logistic loss at 0", 0.0, -0.5,
     ("x.clamp(min=0) - x + torch.log1p(torch.exp(-x.abs()))",
      "jnp.maximum(x, 0) - x + jnp.log1p(jnp.exp(-jnp.abs(x)))",
      "tf.maximum(x, 0) - x + tf.math.log1p(tf.exp(-tf.abs(x)))"),
     "Where two kinks cancel, as in max(z, 0) + log1p(exp(-abs(z))), the function is smooth, but each kink gets its "
     "own convention and the sum can be wrong.",
     "Use softplus or the framework's loss from logits.",
     ("torch.nn.functional.softplus(-x)", "jax.nn.softplus(-x)", "tf.nn.softplus(-x)"), on="abs")
kink("relu(x) - relu(-x) at 0", 0.0, 1,
     ("torch.relu(x) - torch.relu(-x)", "jax.nn.relu(x) - jax.nn.relu(-x)", "tf.nn.relu(x) - tf.nn.relu(-x)"),
     "This is x itself, but the chain rule sees two kinks with slope 0.",
     "Simplify before differentiating.", "1 * x")
kink("a special case at one point", 0.0, 1, "np.where(x == 0, np.zeros_like(x), x)",
     "Autodiff differentiates the branch that ran, even one that holds at a single point.",
     "Give the special case the right slope as well as the right value.", "np.where(x == 0, x, x)",
     on="equal not_equal less less_equal greater greater_equal")

nan = _topic("NaN traps", "slope")
nan("norm at 0", [0.0, 0.0], (-1, 1), ("torch.linalg.norm(x)", "jnp.linalg.norm(x)", "tf.sqrt(tf.reduce_sum(x * x))"),
    "The slope of sqrt at 0 is infinite, and the chain rule multiplies it by 0. Some norms treat 0 as a special case.",
    "Put a small constant inside the root.",
    ("torch.sqrt((x * x).sum() + 1e-30)", "jnp.sqrt((x * x).sum() + 1e-30)", "tf.sqrt(tf.reduce_sum(x * x) + 1e-30)"),
    on="sqrt")
nan("squared norm at 0", [0.0, 0.0], [0, 0], ("torch.linalg.norm(x) ** 2", "jnp.linalg.norm(x) ** 2",
     "tf.norm(x) ** 2"),
    "The square is smooth, but it is reached through the norm's root.",
    "Sum the squares directly.", "x * x")
nan("x**0.0 at 0", 0.0, 0, "x ** 0.0",
    "The power rule gives 0 * x**-1, which is 0 times infinity.",
    "Leave the constant term of a polynomial out of the powers.", "1 + 0 * x")
nan("where around sqrt", -1.0, 0, "np.where(x > 0, np.sqrt(x), np.zeros_like(x))",
    "A branch of where that is not chosen is still differentiated, and 0 times NaN is NaN.",
    "Make the input safe too, with a second where.",
    "np.where(x > 0, np.sqrt(np.where(x > 0, x, np.ones_like(x))), np.zeros_like(x))", on="where")
nan("std of a constant", [2.0, 2.0], (-0.5, 0.5), ("x.std(correction=0)", "x.std()", "tf.math.reduce_std(x)"),
    "The deviation is the root of a variance of 0.",
    "Add an epsilon to the variance.",
    ("torch.sqrt(x.var(correction=0) + 1e-30)", "jnp.sqrt(x.var() + 1e-30)",
     "tf.sqrt(tf.math.reduce_variance(x) + 1e-30)"))
nan("log(1 + exp(x)) far out", 800.0, 1,
    ("torch.log(1 + torch.exp(x))", "jnp.log(1 + jnp.exp(x))", "tf.math.log(1 + tf.exp(x))"),
    "exp overflows, and the chain rule divides infinity by infinity.",
    "Use softplus.", ("torch.nn.functional.softplus(x)", "jax.nn.softplus(x)", "tf.nn.softplus(x)"))
nan("log of softmax far out", [0.0, 800.0], [1, -1],
    ("torch.log(x.softmax(0))[0]", "jnp.log(jax.nn.softmax(x))[0]", "tf.math.log(tf.nn.softmax(x))[0]"),
    "The small probability rounds to 0 before the logarithm sees it.",
    "Use log_softmax.", ("x.log_softmax(0)[0]", "jax.nn.log_softmax(x)[0]", "tf.nn.log_softmax(x)[0]"))

loss = _topic("Loss conventions", "value")
loss("cross-entropy, labels not summing to 1", [0.0, 0.0], [-1, 1],
     ("torch.nn.functional.cross_entropy(x, torch.tensor([2.0, 0.0], dtype=x.dtype))",
      "optax.softmax_cross_entropy(x, jnp.array([2.0, 0.0]))",
      "tf.nn.softmax_cross_entropy_with_logits(tf.constant([2.0, 0.0], x.dtype), x)"),
     "TensorFlow's fused gradient is softmax - labels, which holds only if the labels sum to 1.",
     "Multiply the labels by log_softmax yourself.",
     ("", "", "-tf.constant([2.0, 0.0], x.dtype) * tf.nn.log_softmax(x)"), form="slope")
loss("variance", [1.0, 2.0, 3.0, 6.0], 3.5, ("x.var()", "x.var()", "tf.math.reduce_variance(x)"),
     "torch divides by n - 1, and NumPy and the others by n.",
     "Pass correction=0 in torch.", ("x.var(correction=0)", "", ""))
loss("mean squared error", [[1.0, 2.0], [3.0, 4.0]], 7.5,
     ("torch.nn.functional.mse_loss(x, 0 * x)", "optax.l2_loss(x).mean()", "tf.nn.l2_loss(x)"),
     "optax's l2_loss halves each square. tf.nn.l2_loss halves and sums.",
     "Write the mean of the squares out.", ("", "optax.squared_error(x).mean()", "tf.reduce_mean(x * x)"))
loss("median of an even count", [1.0, 2.0, 3.0, 6.0], 2.5, ("x.median()", "jnp.median(x)", "keras.ops.median(x)"),
     "torch returns the lower of the two middle values.",
     "Use quantile in torch.", ("x.quantile(0.5)", "", ""))
loss("GELU", 1.0, 0.8413447460685429, ("torch.nn.functional.gelu(x)", "jax.nn.gelu(x)", "tf.nn.gelu(x)"),
     "JAX's default is the tanh approximation. TensorFlow's is exact but for a constant that passes through float32.",
     "Pass approximate=False in JAX. In TensorFlow, write the formula out.",
     ("", "jax.nn.gelu(x, approximate=False)", "x * (1 + tf.math.erf(x / 2**0.5)) / 2"))

precision = _topic("Default precision", "default")
precision("a Python 0.1", None, 0.1, ("torch.tensor(0.1)", "jnp.array(0.1)", "tf.constant(0.1)"),
          "All three make float32 from a Python float.",
          "Give the dtype. JAX also needs 64-bit mode.",
          ("torch.tensor(0.1, dtype=torch.float64)", "jax.enable_x64(True)(jnp.array)(0.1)",
           "tf.constant(0.1, tf.float64)"))
precision("a float64 array", None, 0.1,
          ("torch.tensor(np.array(0.1))", "jnp.array(np.array(0.1))", "tf.constant(np.array(0.1))"),
          "Without 64-bit mode, JAX turns float64 into float32 in silence.",
          "Wrap the outermost call in jax.enable_x64(True).", ("", "jax.enable_x64(True)(jnp.array)(np.array(0.1))",
           ""))
precision("casting 0.1 to float64", None, 0.1,
          ("torch.as_tensor(0.1, dtype=torch.float64)", "", "tf.cast(0.1, tf.float64)"),
          "tf.cast first makes a float32 tensor, and then widens it.",
          "Use tf.constant with the dtype.", ("", "", "tf.constant(0.1, tf.float64)"))

_RATE = "lambda: tf.constant(0.1, tf.float64)"
_KERAS = "keras.optimizers."
optimizer = _topic("Optimisers", "optimizer")
optimizer("SGD", 1.0, SGD(0.1), ("torch.optim.SGD([w], 0.1)", "optax.sgd(0.1)", _KERAS + "SGD(0.1)"),
          "Keras keeps its rate in float32, even for float64 weights.",
          "Give the rate as a function that returns a float64 tensor.", ("", "", f"{_KERAS}SGD({_RATE})"))
optimizer("momentum under a schedule", 1.0, SGD(0.1, momentum=0.5, schedule=StepLR(5, 0.5)),
          ("torch.optim.SGD([w], 0.1, momentum=0.5)\noptimizer.param_groups[0]['lr'] = 0.1 if t < 5 else 0.05",
           "optax.sgd(lambda t: jnp.where(t < 5, 0.1, 0.05), momentum=0.5)",
           _KERAS + "SGD(lambda: tf.constant(0.1 if t < 5 else 0.05, tf.float64), momentum=0.5)"),
          "Keras's momentum buffer holds the rate times the gradient, so old rates linger in it.",
          "No setting mends it: rescale the buffer by new rate / old rate whenever the rate changes.")
optimizer("Adam", 1e-6, Adam(0.1), ("torch.optim.Adam([w], 0.1)", "optax.adam(0.1)", _KERAS + "Adam(0.1)"),
          "Keras's epsilon is 1e-7, not 1e-8, and is added before the bias correction.",
          "Use float64 hyperparameters, and scale epsilon by sqrt(1 - beta2**t) at each step.",
          ("", "", f"{_KERAS}Adam({_RATE}, np.float64(0.9), np.float64(0.999))\n"
                   "optimizer.epsilon = 1e-8 * np.sqrt(1 - 0.999 ** (t + 1))"))
optimizer("AdamW", 1.0, AdamW(0.1), ("torch.optim.AdamW([w], 0.1)", "optax.adamw(0.1)", _KERAS + "AdamW(0.1)"),
          "The default decay is 1e-2 in torch, 1e-4 in optax and 4e-3 in Keras.",
          "Give weight_decay, and in Keras the settings for Adam.",
          ("", "optax.adamw(0.1, weight_decay=1e-2)",
           f"{_KERAS}AdamW({_RATE}, np.float64(1e-2), np.float64(0.9), np.float64(0.999))\n"
           "optimizer.epsilon = 1e-8 * np.sqrt(1 - 0.999 ** (t + 1))"))
optimizer("RMSprop", 1.0, RMSprop(0.01),
          ("torch.optim.RMSprop([w], 0.01)", "optax.rmsprop(0.01)", _KERAS + "RMSprop(0.01)"),
          "The default decay is 0.99 in torch and 0.9 elsewhere, and the others put epsilon inside the root.",
          "Give the decay, and eps_in_sqrt=False in optax. Keras has no such switch.",
          ("", "optax.rmsprop(0.01, decay=0.99, eps_in_sqrt=False)", ""))
optimizer("Adagrad", 1.0, Adagrad(0.1, eps=1e-30),
          ("torch.optim.Adagrad([w], 0.1, eps=1e-30)", "optax.adagrad(0.1)", _KERAS + "Adagrad(0.1)"),
          "torch's sum of squares starts at 0. The others' starts at 0.1, with epsilon inside the root.",
          "Start it at 0, and make epsilon too small to matter.",
          ("", "optax.adagrad(0.1, initial_accumulator_value=0.0, eps=1e-30)", f"{_KERAS}Adagrad({_RATE}, 0.0, 1e-30)"))
# fmt: on

OPTIMIZER_STEPS = 10


def textbook(optimizer: Optimizer, w: float) -> float:
    """w after ten steps on w**2, by this project's formulas."""
    update, memory = optimizer.formula()
    for c in optimizer.coefficients(np.arange(OPTIMIZER_STEPS)):
        w, memory = update(w, 2 * w, memory, c)
    return float(w)


def conventions(operations: Iterable[str]) -> list[str]:
    """The reasons that apply to these traced operations."""
    met = set(operations)
    return [quirk.reason for quirk in QUIRKS if met & set(quirk.operations)]

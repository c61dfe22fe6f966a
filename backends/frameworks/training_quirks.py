"""Quirks of losses, of the default precision, and of the frameworks' own optimisers."""

import math

from gradparity.backends.frameworks.quirk_entry import Topic
from gradparity.shared.training.optimizers import SGD, Adagrad, Adam, AdamW, RMSprop
from gradparity.shared.training.schedules import StepLR

# fmt: off
losses = Topic("Loss conventions", "value")
losses.add(
    "cross-entropy, labels not summing to 1",
    "The slope of the loss with respect to each score, at the scores [0, 0] with the labels [2, 0].",
    [0.0, 0.0], [-1, 1],
    ("torch.nn.functional.cross_entropy(x, torch.tensor([2.0, 0.0], dtype=x.dtype))",
     "optax.softmax_cross_entropy(x, jnp.array([2.0, 0.0]))",
     "tf.nn.softmax_cross_entropy_with_logits(tf.constant([2.0, 0.0], x.dtype), x)"),
    "A fused loss may take its gradient to be softmax - labels, which holds only if the labels sum to 1.",
    "Multiply the labels by log_softmax yourself.",
    ("", "", "-tf.constant([2.0, 0.0], x.dtype) * tf.nn.log_softmax(x)"),
    form="slope", variants={"softmax - labels": [0.5 - 2, 0.5 - 0]},
    related="CrossEntropyLoss CategoricalCrossentropy")
losses.add(
    "variance", "The variance of 1, 2, 3 and 6.",
    [1.0, 2.0, 3.0, 6.0], 14 / 4, ("x.var()", "x.var()", "tf.math.reduce_variance(x)"),
    "A variance or standard deviation may divide by n, or by n - 1 (Bessel's correction).",
    "Pass correction=0 in torch.", ("x.var(correction=0)", "", ""),
    convention="dividing by n", variants={"dividing by n - 1": 14 / 3}, related="ddof unbiased std reduce_std moments")
losses.add(
    "mean squared error", "The loss for the errors [[1, 2], [3, 4]], whose squares sum to 30.",
    [[1.0, 2.0], [3.0, 4.0]], 30 / 4,
    ("torch.nn.functional.mse_loss(x, 0 * x)", "optax.l2_loss(x).mean()", "tf.nn.l2_loss(x)"),
    "An L2 loss may halve each square, which is a factor of 2, and may sum the squares in place of averaging them.",
    "Write the mean of the squares out.", ("", "optax.squared_error(x).mean()", "tf.reduce_mean(x * x)"),
    convention="the mean of the squares", variants={"half their mean": 30 / 4 / 2, "half their sum": 30 / 2})
losses.add(
    "median of an even count", "The median of 1, 2, 3 and 6.",
    [1.0, 2.0, 3.0, 6.0], 2.5, ("x.median()", "jnp.median(x)", "keras.ops.median(x)"),
    "An even count has two middle values, and any number from one to the other is a median.",
    "Use quantile in torch.", ("x.quantile(0.5)", "", ""),
    convention="the mean of the two middle values", variants={"the lower middle value": 2}, related="percentile")
losses.add(
    "GELU", "The value of GELU at x = 1.",
    1.0, (1 + math.erf(1 / math.sqrt(2))) / 2,
    ("torch.nn.functional.gelu(x)", "jax.nn.gelu(x)", "tf.nn.gelu(x)"),
    "This activation is defined by erf. A default may be the tanh approximation, or round a constant to float32.",
    "Pass approximate=False in JAX. In TensorFlow, write the formula out.",
    ("", "jax.nn.gelu(x, approximate=False)", "x * (1 + tf.math.erf(x / 2**0.5)) / 2"),
    variants={"the tanh approximation": (1 + math.tanh(math.sqrt(2 / math.pi) * (1 + 0.044715))) / 2})

precision = Topic("Default precision", "default", about="dtype rounding accuracy")
precision.add(
    "a Python 0.1", "The number in a tensor that is made from the Python float 0.1.",
    None, 0.1, ("torch.tensor(0.1)", "jnp.array(0.1)", "tf.constant(0.1)"),
    "A Python float has double precision, and is rounded where the default dtype is float32.",
    "Give the dtype. In JAX, turn on 64-bit mode.",
    ("torch.tensor(0.1, dtype=torch.float64)", "jax.enable_x64(True)(jnp.array)(0.1)", "tf.constant(0.1, tf.float64)"),
    related="float32 set_default_dtype set_floatx")
precision.add(
    "a float64 array", "The number in a tensor that is made from a float64 array holding 0.1.",
    None, 0.1,
    ("torch.tensor(np.array(0.1))", "jnp.array(np.array(0.1))", "tf.constant(np.array(0.1))"),
    "Where double precision has to be turned on, float64 may become float32 in silence.",
    "Wrap the outermost call in jax.enable_x64(True).", ("", "jax.enable_x64(True)(jnp.array)(np.array(0.1))", ""),
    related="float32 jax_enable_x64 asarray from_numpy")
precision.add(
    "casting 0.1 to float64", "The number in a tensor that is made by casting the Python float 0.1 to float64.",
    None, 0.1, ("torch.as_tensor(0.1, dtype=torch.float64)", "", "tf.cast(0.1, tf.float64)"),
    "A cast may first make a float32 tensor, and then widen it.",
    "Use tf.constant with the dtype.", ("", "", "tf.constant(0.1, tf.float64)"),
    related="float32 astype")

_RATE = "lambda: tf.constant(0.1, tf.float64)"
_KERAS = "keras.optimizers."
optimizers = Topic("Optimisers", "optimizer", about="training step update")
optimizers.add(
    "SGD", "The weight w after ten steps down w**2 from w = 1, at a rate of 0.1.",
    1.0, SGD(0.1), ("torch.optim.SGD([w], 0.1)", "optax.sgd(0.1)", _KERAS + "SGD(0.1)"),
    "An optimiser may keep its learning rate in float32, even for float64 weights.",
    "In Keras, give the rate as a function that returns a float64 tensor.", ("", "", f"{_KERAS}SGD({_RATE})"),
    convention="the textbook update in float64", related="lr learning_rate")
optimizers.add(
    "momentum under a schedule",
    "The weight w after ten steps down w**2 from w = 1, with momentum 0.5: five at a rate of 0.1, five at 0.05.",
    1.0, SGD(0.1, momentum=0.5, schedule=StepLR(5, 0.5)),
    ("torch.optim.SGD([w], 0.1, momentum=0.5)\noptimizer.param_groups[0]['lr'] = 0.1 if t < 5 else 0.05",
     "optax.sgd(lambda t: jnp.where(t < 5, 0.1, 0.05), momentum=0.5)",
     _KERAS + "SGD(lambda: tf.constant(0.1 if t < 5 else 0.05, tf.float64), momentum=0.5)"),
    "The momentum buffer may hold gradients, or the learning rate times the gradients, and then old rates linger.",
    "Where the buffer holds the rate, rescale it by new rate / old rate whenever the rate changes.",
    convention="a buffer of gradients", related="learning_rate lr_scheduler StepLR LearningRateSchedule")
optimizers.add(
    "Adam",
    "The weight w after ten steps down w**2 from w = 1e-6, at a rate of 0.1. So small a start lets epsilon show.",
    1e-6, Adam(0.1), ("torch.optim.Adam([w], 0.1)", "optax.adam(0.1)", _KERAS + "Adam(0.1)"),
    "Epsilon may be 1e-8 or 1e-7 by default, and may be added after the bias correction or before it.",
    "In Keras, use float64 hyperparameters, and set epsilon to 1e-8 * sqrt(1 - beta2**t) at each step.",
    ("", "", f"{_KERAS}Adam({_RATE}, np.float64(0.9), np.float64(0.999))\n"
             "optimizer.epsilon = 1e-8 * np.sqrt(1 - 0.999 ** (t + 1))"),
    convention="an epsilon of 1e-8, added after the bias correction", related="eps betas")
optimizers.add(
    "AdamW", "The weight w after ten steps down w**2 from w = 1, at a rate of 0.1.",
    1.0, AdamW(0.1), ("torch.optim.AdamW([w], 0.1)", "optax.adamw(0.1)", _KERAS + "AdamW(0.1)"),
    "The weight decay has no standard default.",
    "Give weight_decay, and in Keras the settings for Adam.",
    ("", "optax.adamw(0.1, weight_decay=1e-2)",
     f"{_KERAS}AdamW({_RATE}, np.float64(1e-2), np.float64(0.9), np.float64(0.999))\n"
     "optimizer.epsilon = 1e-8 * np.sqrt(1 - 0.999 ** (t + 1))"),
    convention="a decay of 1e-2",
    variants={"a decay of 1e-4": AdamW(0.1, weight_decay=1e-4), "a decay of 4e-3": AdamW(0.1, weight_decay=4e-3)},
    related="regularizers.L2")
optimizers.add(
    "RMSprop", "The weight w after ten steps down w**2 from w = 1, at a rate of 0.01.",
    1.0, RMSprop(0.01), ("torch.optim.RMSprop([w], 0.01)", "optax.rmsprop(0.01)", _KERAS + "RMSprop(0.01)"),
    "The decay of the mean square has no standard default, and epsilon may be outside the root or inside it.",
    "Give the decay, and eps_in_sqrt=False in optax.",
    ("", "optax.rmsprop(0.01, decay=0.99, eps_in_sqrt=False)", ""),
    convention="a decay of 0.99, with epsilon outside the root", variants={"a decay of 0.9": RMSprop(0.01, alpha=0.9)},
    related="rho alpha")
optimizers.add(
    "Adagrad", "The weight w after ten steps down w**2 from w = 1, at a rate of 0.1.",
    1.0, Adagrad(0.1, eps=1e-30),
    ("torch.optim.Adagrad([w], 0.1, eps=1e-30)", "optax.adagrad(0.1)", _KERAS + "Adagrad(0.1)"),
    "The sum of squares may start at 0 or at 0.1, and epsilon may be outside the root or inside it.",
    "Start it at 0, and make epsilon too small to matter.",
    ("", "optax.adagrad(0.1, initial_accumulator_value=0.0, eps=1e-30)", f"{_KERAS}Adagrad({_RATE}, 0.0, 1e-30)"),
    convention="a sum that starts at 0")
# fmt: on

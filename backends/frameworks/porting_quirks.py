"""Traps in porting a model: layers and losses that have the same name and other conventions.

JAX has no running statistics and no default initialiser of its own, so those entries have no code for it.
"""

import math

import numpy as np

from gradparity.backends.frameworks.quirk_entry import Topic


def _first_normalised(values: list[float], epsilon: float) -> float:
    """(x - mean) / sqrt(variance + epsilon), for the first of these values."""
    return float((values[0] - np.mean(values)) / np.sqrt(np.var(values) + epsilon))


porting = Topic("Porting a model", "value", about="migrating translating")

porting.add(
    "batch norm's momentum",
    x=[[8.0], [12.0]],
    measured="The running mean after one batch of 8 and 12, from a start of 0: by default, and with momentum=0.1.",
    truth=[0.1 * 10, 0.1 * 10],
    convention="a momentum that weights the new batch, and is 0.1 by default",
    variants={"a momentum that weights the old average, and is 0.99 by default": [0.01 * 10, 0.9 * 10]},
    code=(
        "usual = torch.nn.BatchNorm1d(1, dtype=x.dtype)\n"
        "given = torch.nn.BatchNorm1d(1, momentum=0.1, dtype=x.dtype)\n"
        "usual(x)\n"
        "given(x)\n"
        "torch.cat([usual.running_mean, given.running_mean])",
        "",
        "usual = keras.layers.BatchNormalization(dtype='float64')\n"
        "given = keras.layers.BatchNormalization(momentum=0.1, dtype='float64')\n"
        "usual(x, training=True)\n"
        "given(x, training=True)\n"
        "tf.concat([usual.moving_mean, given.moving_mean], 0)",
    ),
    reason="Momentum may be the weight of the new batch or of the old average, so one number can mean opposite "
    "things. Training is the same, and the difference shows in evaluation mode, at inference.",
    fix="Give Keras 1 minus the momentum that you give torch.",
    fixed=(
        "",
        "",
        "usual = keras.layers.BatchNormalization(momentum=0.9, dtype='float64')  # the default of torch\n"
        "given = keras.layers.BatchNormalization(momentum=1 - 0.1, dtype='float64')\n"
        "usual(x, training=True)\n"
        "given(x, training=True)\n"
        "tf.concat([usual.moving_mean, given.moving_mean], 0)",
    ),
    related="eval running_var moving_variance",
)

_CLOSE = [0.001, -0.001]  # their variance is so small that epsilon shows
_EPSILONS = {f"an epsilon of {text}": _first_normalised(_CLOSE, float(text)) for text in ("1e-3", "1e-6")}

porting.add(
    "batch norm's epsilon",
    x=[[value] for value in _CLOSE],
    measured="The first normalised output for a batch of 0.001 and -0.001.",
    truth=_first_normalised(_CLOSE, 1e-5),
    convention="an epsilon of 1e-5",
    variants=_EPSILONS,
    code=(
        "torch.nn.BatchNorm1d(1, dtype=x.dtype)(x)[0]",
        "jax.nn.standardize(x, axis=0)[0]",
        "keras.layers.BatchNormalization(dtype='float64')(x, training=True)[0]",
    ),
    reason="The epsilon that is added to the batch's variance has no standard default. It matters most where the "
    "variance is small.",
    fix="Give epsilon on both sides.",
    fixed=(
        "torch.nn.BatchNorm1d(1, eps=1e-5, dtype=x.dtype)(x)[0]",
        "jax.nn.standardize(x, axis=0, epsilon=1e-5)[0]",
        "keras.layers.BatchNormalization(epsilon=1e-5, dtype='float64')(x, training=True)[0]",
    ),
)

porting.add(
    "layer norm's epsilon",
    x=[_CLOSE],
    measured="The first normalised output for a row of 0.001 and -0.001.",
    truth=_first_normalised(_CLOSE, 1e-5),
    convention="an epsilon of 1e-5",
    variants=_EPSILONS,
    code=(
        "torch.nn.LayerNorm(2, dtype=x.dtype)(x)[0, 0]",
        "jax.nn.standardize(x)[0, 0]",
        "keras.layers.LayerNormalization(dtype='float64')(x)[0, 0]",
    ),
    reason="The epsilon that is added to each row's variance has no standard default. It matters most where the "
    "variance is small.",
    fix="Give epsilon on both sides.",
    fixed=(
        "torch.nn.LayerNorm(2, eps=1e-5, dtype=x.dtype)(x)[0, 0]",
        "jax.nn.standardize(x, epsilon=1e-5)[0, 0]",
        "keras.layers.LayerNormalization(epsilon=1e-5, dtype='float64')(x)[0, 0]",
    ),
    related="GroupNorm GroupNormalization InstanceNorm RMSNorm",
)

porting.add(
    "Keras's clip of probabilities",
    x=[1e-12],
    measured="The binary cross-entropy when the true class gets a probability of 1e-12.",
    truth=-math.log(1e-12),
    variants={"a probability clipped at 1e-7": -math.log(1e-7)},
    code=(
        "torch.nn.functional.binary_cross_entropy(x, torch.ones_like(x))",
        "-jax.scipy.special.xlogy(jnp.ones_like(x), x)",
        "keras.losses.binary_crossentropy(tf.ones_like(x), x)",
    ),
    reason="A loss that takes probabilities may clip them to stay away from log(0). That caps the loss of a "
    "confident mistake, and makes its gradient zero.",
    fix="Leave out the last sigmoid or softmax, and give the loss logits: from_logits=True in Keras.",
    fixed=(
        "torch.nn.functional.binary_cross_entropy_with_logits(torch.logit(x), torch.ones_like(x))",
        "optax.sigmoid_binary_cross_entropy(jax.scipy.special.logit(x), jnp.ones_like(x))",
        "logits = tf.math.log(x / (1 - x))\n"
        "keras.losses.binary_crossentropy(tf.ones_like(x), logits, from_logits=True)",
    ),
    related="BCELoss BinaryCrossentropy CategoricalCrossentropy SparseCategoricalCrossentropy",
)

porting.add(
    "what MSELoss averages",
    x=[[1.0, 2.0], [3.0, 4.0]],
    measured="The loss for the errors [[1, 2], [3, 4]], whose squares sum to 30: as a mean, and as a sum.",
    truth=[30 / 4, 30],
    convention="the mean and the sum of every entry",
    variants={"a mean along each row before the reduction": [30 / 4, 30 / 2]},
    code=(
        "mean = torch.nn.MSELoss()(x, 0 * x)\n"
        "total = torch.nn.MSELoss(reduction='sum')(x, 0 * x)\n"
        "torch.stack([mean, total])",
        "squares = optax.squared_error(x, 0 * x)\njnp.stack([squares.mean(), squares.sum()])",
        "mean = keras.losses.MeanSquaredError()(0 * x, x)\n"
        "total = keras.losses.MeanSquaredError(reduction='sum')(0 * x, x)\n"
        "tf.stack([mean, total])",
    ),
    reason="With n rows and k outputs, a mean over every entry divides by n * k, so a gradient derived for the batch "
    "size n is a factor of k too large. A loss may also average each row before it sums.",
    fix="Write the reduction out.",
    fixed=(
        "torch.stack([(x * x).mean(), (x * x).sum()])",
        "",
        "tf.stack([tf.reduce_mean(x * x), tf.reduce_sum(x * x)])",
    ),
    related="sum_over_batch_size",
)

porting.add(
    "a mean over other axes",
    x=[[[0.0, 1.0], [2.0, 3.0]], [[4.0, 5.0], [6.0, 7.0]]],
    measured="The first output when the numbers 0 to 7, in the shape (2, 2, 2), are normalised.",
    truth=_first_normalised([0, 1, 4, 5], 1e-5),
    convention="channels first, on axis 1",
    variants={
        "channels last": _first_normalised([0, 2, 4, 6], 1e-5),
        "a mean over the last axis alone": _first_normalised([0, 1], 1e-5),
    },
    code=(
        "torch.nn.BatchNorm1d(2, eps=1e-5, dtype=x.dtype)(x)[0, 0, 0]",
        "jax.nn.standardize(x, epsilon=1e-5)[0, 0, 0]",
        "keras.layers.BatchNormalization(epsilon=1e-5, dtype='float64')(x, training=True)[0, 0, 0]",
    ),
    reason="Batch normalisation averages over every axis but the channels', which may be axis 1 or the last. An "
    "axis argument may name the dimension to keep or those to average over. Where the lengths fit, nothing fails.",
    fix="Give the axis, or transpose the input.",
    fixed=(
        "",
        "jax.nn.standardize(x, axis=(0, 2), epsilon=1e-5)[0, 0, 0]",
        "keras.layers.BatchNormalization(axis=1, epsilon=1e-5, dtype='float64')(x, training=True)[0, 0, 0]",
    ),
    related="data_format channels_first channels_last NCHW NHWC dim permute",
)

porting.add(
    "(n, 1) against (n,)",
    x=[1.0, 2.0, 3.0],
    measured="The mean squared error of the predictions 1, 2, 3 as a column, against the flat targets 1, 2, 3.",
    truth=0,
    convention="pairing each prediction with its own target",
    variants={"broadcasting to every pair": 2 * (1**2 + 1**2 + 2**2) / 9},
    code=(
        "torch.nn.functional.mse_loss(x[:, None], x)",
        "jnp.mean((x[:, None] - x) ** 2)",
        "keras.losses.MeanSquaredError()(x, x[:, None])",
    ),
    reason="The shapes (n, 1) and (n,) broadcast to (n, n), which compares every prediction with every target. A "
    "loss may do that, drop the extra axis, warn, or refuse the mismatch.",
    fix="Squeeze the predictions, so that both have one shape.",
    fixed=(
        "torch.nn.functional.mse_loss(x[:, None].squeeze(1), x)",
        "jnp.mean((x[:, None].squeeze(1) - x) ** 2)",
        "keras.losses.MeanSquaredError()(x, tf.squeeze(x[:, None], 1))",
    ),
    related="unsqueeze expand_dims reshape keepdims",
)

porting.add(
    "same padding with a stride",
    x=[1.0, 2.0, 3.0, 4.0],
    measured="The two outputs of a convolution of 1, 2, 3, 4 with three ones, at a stride of 2.",
    truth=[1 + 2 + 3, 3 + 4 + 0],
    convention="the least padding, with the odd zero at the end",
    variants={"one zero on each side": [0 + 1 + 2, 2 + 3 + 4]},
    code=(
        "kernel = torch.ones(1, 1, 3, dtype=x.dtype)\n"
        "torch.nn.functional.conv1d(x[None, None], kernel, stride=2, padding=1)",
        "jax.lax.conv(x[None, None], jnp.ones((1, 1, 3)), window_strides=[2], padding='SAME')",
        "tf.nn.conv1d(x[None, :, None], tf.ones((3, 1, 1), x.dtype), stride=2, padding='SAME')",
    ),
    reason='With a stride, "same" may pad one side more than the other. Its usual stand-in, half the kernel on each '
    "side, gives the same shape from shifted windows.",
    fix="Pad the input yourself, with the odd zero at the end, and convolve without padding.",
    fixed=(
        "kernel = torch.ones(1, 1, 3, dtype=x.dtype)\n"
        "padded = torch.nn.functional.pad(x, (0, 1))\n"
        "torch.nn.functional.conv1d(padded[None, None], kernel, stride=2)",
        "",
        "",
    ),
    related="conv_general_dilated ZeroPadding MaxPool MaxPooling AvgPool AveragePooling",
)

_TORCH_LAYER = "layer = torch.nn.Linear(2, 2, bias=False, dtype=x.dtype)\n"
_TORCH_OUTPUT = "layer(torch.tensor([[1.0, 0.0]], dtype=x.dtype))"

porting.add(
    "weight layouts",
    x=[[1.0, 2.0], [3.0, 4.0]],
    measured="A dense layer's output for the input (1, 0), once it is loaded with the weights [[1, 2], [3, 4]].",
    truth=[1, 2],
    convention="weights stored as (inputs, outputs)",
    variants={"weights stored as (outputs, inputs)": [1, 3]},
    code=(
        _TORCH_LAYER + "layer.load_state_dict({'weight': x})\n" + _TORCH_OUTPUT,
        "_, layer = stax.Dense(2)\nlayer((x, jnp.zeros(2)), jnp.array([[1.0, 0.0]]))",
        "layer = keras.layers.Dense(2, use_bias=False, dtype='float64')\n"
        "layer.build((None, 2))\n"
        "layer.set_weights([x])\n"
        "layer(tf.constant([[1.0, 0.0]], x.dtype))",
    ),
    reason="A layer may store its matrix as (inputs, outputs) or as (outputs, inputs), and a square one loads either "
    "way without an error. A convolution's kernel may have its channels first or last in the same way.",
    fix="Transpose the weights when you copy or convert them. Do not reshape them.",
    fixed=(_TORCH_LAYER + "layer.load_state_dict({'weight': x.T})\n" + _TORCH_OUTPUT, "", ""),
    related="Conv get_weights load_weights checkpoint permute",
)

_KERAS_SPREAD = "layer.build((None, 400))\nnp.round(float(layer.kernel.numpy().std()), 3)"

porting.add(
    "default initialisers",
    x=None,
    form="default",
    # So many weights, and so few digits, that the answer does not depend on the seed.
    measured="The standard deviation of a new dense layer's weights, for 400 inputs and 850 outputs, to three places.",
    truth=round(math.sqrt(2 / (400 + 850)), 3),
    convention="Glorot's variance, 2 / (inputs + outputs)",
    variants={
        "a uniform draw within 1 / sqrt(inputs)": round(math.sqrt(1 / (3 * 400)), 3),
        "LeCun's variance, 1 / inputs": round(math.sqrt(1 / 400), 3),
        "He's variance, 2 / inputs": round(math.sqrt(2 / 400), 3),
    },
    code=(
        "layer = torch.nn.Linear(400, 850)\nnp.round(layer.weight.std().item(), 3)",
        "",
        "layer = keras.layers.Dense(850)\n" + _KERAS_SPREAD,
    ),
    reason="A new layer's random weights have no standard scale, and its bias may be random or zero. A correct port "
    "can thus train differently, and the same seed does not help.",
    fix="Choose the initialiser on both sides. To compare step by step, copy the weights.",
    fixed=(
        "layer = torch.nn.Linear(400, 850)\n"
        "torch.nn.init.xavier_uniform_(layer.weight)\n"
        "np.round(layer.weight.std().item(), 3)",
        "",
        "layer = keras.layers.Dense(850, kernel_initializer='glorot_uniform')\n" + _KERAS_SPREAD,
    ),
    related="kaiming_uniform_ kaiming_normal_ xavier_normal_ he_normal lecun_normal reset_parameters manual_seed",
)

porting.add(
    "leaky ReLU's default slope",
    x=[-1.0],
    measured="The output at -1: of the function, and of the layer where there is one.",
    truth=-0.01,
    tolerance=1e-7,  # the slope may be kept in float32, which is not this entry's point
    convention="a slope of 0.01",
    variants={"a slope of 0.2 in the function and 0.3 in the layer": [-0.2, -0.3]},
    code=(
        "torch.cat([torch.nn.functional.leaky_relu(x), torch.nn.LeakyReLU()(x)])",
        "jax.nn.leaky_relu(x)",
        "tf.concat([tf.nn.leaky_relu(x), keras.layers.LeakyReLU(dtype='float64')(x)], 0)",
    ),
    reason="This activation's slope below 0 has no standard default, and a function and a layer need not share one.",
    fix="Give the slope on both sides.",
    fixed=(
        "layer = torch.nn.LeakyReLU(negative_slope=0.01)\n"
        "torch.cat([torch.nn.functional.leaky_relu(x, negative_slope=0.01), layer(x)])",
        "jax.nn.leaky_relu(x, negative_slope=0.01)",
        "layer = keras.layers.LeakyReLU(negative_slope=0.01, dtype='float64')\n"
        "tf.concat([tf.nn.leaky_relu(x, alpha=0.01), layer(x)], 0)",
    ),
    related="alpha",
)

"""Quirks of automatic differentiation: kinks, ties, and slopes that come out as NaN."""

from gradparity.backends.frameworks.quirk_entry import Topic

# fmt: off
_MATCH = "Any slope in that range is valid. To get one slope everywhere, "
kinks = Topic("Kinks and ties", "slope", about="subgradient nondifferentiable nonsmooth corner")
kinks.add(
    "abs at 0", "The slope of |x| at x = 0.",
    0.0, (-1, 1), "np.abs(x)",
    "At 0, abs has no single slope, and a framework may pick any from -1 to 1.",
    _MATCH + "write x * sign(x).", "x * np.sign(x)",
    on="abs", related="absolute L1Loss MeanAbsoluteError mae lasso")
kinks.add(
    "maximum(x, 0) at 0", "The slope of the larger of x and 0, at x = 0.",
    0.0, (0, 1), "np.maximum(x, np.zeros_like(x))",
    "At a tie in maximum, a framework may split the slope evenly or give it all to one argument.",
    _MATCH + "use relu.", ("torch.relu(x)", "jax.nn.relu(x)", "tf.nn.relu(x)"),
    on="maximum", related="hinge")
kinks.add(
    "minimum(0, x) at 0", "The slope of the smaller of 0 and x, at x = 0.",
    0.0, (0, 1), "np.minimum(np.zeros_like(x), x)",
    "At a tie in minimum, a framework may give the whole slope to one argument, and then their order matters.",
    _MATCH + "say which side wins with where.", "np.where(x < 0, x, np.zeros_like(x))",
    on="minimum")
kinks.add(
    "leaky ReLU at 0", "The slope at x = 0 of a function that is x above 0, and 0.25 x below.",
    0.0, (0.25, 1),
    ("torch.nn.functional.leaky_relu(x, 0.25)", "jax.nn.leaky_relu(x, 0.25)", "tf.nn.leaky_relu(x, 0.25)"),
    "The slope of this activation at 0 depends on how its two sides are told apart.",
    _MATCH + "write the test out.", "np.where(x > 0, x, 0.25 * x)",
    variants={"the test x >= 0": 1, "the test x > 0": 0.25})
kinks.add(
    "clip at a bound", "The slope at x = 1 of x clipped to the range from 0 to 1.",
    1.0, (0, 1), ("torch.clamp(x, 0, 1)", "jnp.clip(x, 0, 1)", "tf.clip_by_value(x, 0, 1)"),
    "The boundary may count as inside, as outside, or as a tie, and the choice can change between versions.",
    _MATCH + "write the test out.", "np.where(x <= 1, x, np.ones_like(x))",
    variants={"a bound that counts as inside": 1, "a bound that counts as outside": 0, "a tie split evenly": 0.5},
    related="clamp_min clamp_max hardtanh relu6")
kinks.add(
    "max with a tie", "The slope of the largest entry of x with respect to each entry, at x = [1, 1].",
    [1.0, 1.0], (0, 1), ("x.max(dim=0).values", "x.max()", "tf.reduce_max(x)"),
    "Tied maxima or minima may share the slope, or one of them may get it all.",
    _MATCH + "use amax in torch.", ("x.amax(dim=0)", "", ""),
    on="max min", variants={"a shared slope": [0.5, 0.5], "all of it going to the first": [1, 0]},
    related="min amin reduce_min argmax MaxPool MaxPooling")
kinks.add(
    "stable logistic loss at 0", "The slope at x = 0 of log(1 + exp(-x)), written as max(x, 0) - x + log1p(exp(-|x|)).",
    0.0, -0.5,
    ("x.clamp(min=0) - x + torch.log1p(torch.exp(-x.abs()))",
     "jnp.maximum(x, 0) - x + jnp.log1p(jnp.exp(-jnp.abs(x)))",
     "tf.maximum(x, 0) - x + tf.math.log1p(tf.exp(-tf.abs(x)))"),
    "Where two kinks cancel, as in max(z, 0) + log1p(exp(-abs(z))), the function is smooth, but each kink gets its "
    "own convention and the sum can be wrong.",
    "Use softplus or the framework's loss from logits.",
    ("torch.nn.functional.softplus(-x)", "jax.nn.softplus(-x)", "tf.nn.softplus(-x)"),
    on="abs", related="BCEWithLogitsLoss binary_cross_entropy_with_logits sigmoid_cross_entropy_with_logits")
kinks.add(
    "relu(x) - relu(-x) at 0", "The slope of relu(x) - relu(-x) at x = 0.",
    0.0, 1,
    ("torch.relu(x) - torch.relu(-x)", "jax.nn.relu(x) - jax.nn.relu(-x)", "tf.nn.relu(x) - tf.nn.relu(-x)"),
    "This is x itself, but the chain rule sees two kinks and picks a slope for each.",
    "Simplify before differentiating.", "1 * x")
kinks.add(
    "a special case at one point", "The slope at x = 0 of a function that returns 0 if x is 0, and x otherwise.",
    0.0, 1, "np.where(x == 0, np.zeros_like(x), x)",
    "Autodiff differentiates the branch that ran, even one that holds at a single point.",
    "Give the special case the right slope as well as the right value.", "np.where(x == 0, x, x)",
    on="equal not_equal less less_equal greater greater_equal", related="cond")

nans = Topic("NaN traps", "slope", about="inf finite exploding loss numerical stability instability unstable")
nans.add(
    "norm at 0", "The slope of the length of x with respect to each entry, at x = [0, 0].",
    [0.0, 0.0], (-1, 1),
    ("torch.linalg.norm(x)", "jnp.linalg.norm(x)", "tf.sqrt(tf.reduce_sum(x * x))"),
    "The slope of sqrt at 0 is infinite, and the chain rule multiplies it by 0, unless 0 is made a special case.",
    "Put a small constant inside the square root.",
    ("torch.sqrt((x * x).sum() + 1e-30)", "jnp.sqrt((x * x).sum() + 1e-30)", "tf.sqrt(tf.reduce_sum(x * x) + 1e-30)"),
    on="sqrt", related="vector_norm l2_normalize cosine_similarity euclidean_distance cdist rmse")
nans.add(
    "squared norm at 0", "The slope of the squared length of x with respect to each entry, at x = [0, 0].",
    [0.0, 0.0], [0, 0],
    ("torch.linalg.norm(x) ** 2", "jnp.linalg.norm(x) ** 2", "tf.norm(x) ** 2"),
    "The square is smooth, but it is reached through the norm's root.",
    "Sum the squares directly.", "x * x")
nans.add(
    "x**0.0 at 0", "The slope of x**0.0, which is the constant 1, at x = 0.",
    0.0, 0, "x ** 0.0",
    "The power rule gives 0 * x**-1, which is 0 times infinity, unless the exponent 0 is made a special case.",
    "Leave the constant term of a polynomial out of the powers.", "1 + 0 * x",
    related="pow")
nans.add(
    "where around sqrt", "The slope at x = -1 of a function that is sqrt(x) above 0, and 0 elsewhere.",
    -1.0, 0, "np.where(x > 0, np.sqrt(x), np.zeros_like(x))",
    "A branch of where that is not chosen may still be differentiated, and 0 times NaN is NaN.",
    "Make the input safe too, with a second where.",
    "np.where(x > 0, np.sqrt(np.where(x > 0, x, np.ones_like(x))), np.zeros_like(x))",
    on="where", related="select masked_fill")
nans.add(
    "std of a constant", "The slope of the standard deviation of x with respect to each entry, at x = [2, 2].",
    [2.0, 2.0], (-0.5, 0.5), ("x.std(correction=0)", "x.std()", "tf.math.reduce_std(x)"),
    "The standard deviation is the root of a variance of 0.",
    "Add an epsilon to the variance.",
    ("torch.sqrt(x.var(correction=0) + 1e-30)", "jnp.sqrt(x.var() + 1e-30)",
     "tf.sqrt(tf.math.reduce_variance(x) + 1e-30)"))
nans.add(
    "log(1 + exp(x)) far out", "The slope of log(1 + exp(x)) at x = 800.",
    800.0, 1,
    ("torch.log(1 + torch.exp(x))", "jnp.log(1 + jnp.exp(x))", "tf.math.log(1 + tf.exp(x))"),
    "On large logits exp overflows, and the chain rule divides infinity by infinity.",
    "Use softplus.", ("torch.nn.functional.softplus(x)", "jax.nn.softplus(x)", "tf.nn.softplus(x)"),
    related="logaddexp log_sigmoid")
nans.add(
    "log of softmax far out", "The slope of log(softmax(x)[0]) with respect to each entry, at x = [0, 800].",
    [0.0, 800.0], [1, -1],
    ("torch.log(x.softmax(0))[0]", "jnp.log(jax.nn.softmax(x))[0]", "tf.math.log(tf.nn.softmax(x))[0]"),
    "With logits far apart, the small probability underflows to 0 before the logarithm sees it.",
    "Use log_softmax.", ("x.log_softmax(0)[0]", "jax.nn.log_softmax(x)[0]", "tf.nn.log_softmax(x)[0]"),
    related="logsumexp NLLLoss")
# fmt: on

"""Functions with kinks and steps."""

from gradparity.shared.autodiff.operations.operation import Operation, binary, unary

# fmt: off
# On a kink, these rules take the middle of the two slopes.
ABS = unary("abs", "g * np.sign(x)", r"\bar u \, \mathrm{sign}(x)",
            noun="size", kink="x == 0", evenly="x * np.sign(x)", fork=True, exact=True, keeps_zero=True)
MAXIMUM = binary("maximum", "np.maximum(x, y)", "g * np.heaviside(x - y, 0.5)", "g * np.heaviside(y - x, 0.5)",
                 tex=r"\bar x = \bar u \, [x > y], \quad \bar y = \bar u \, [y > x]",
                 kink="x == y", evenly="(np.maximum(x, y) + np.maximum(y, x)) / 2", fork=True, exact=True,
                 bound="lower")
MINIMUM = binary("minimum", "np.minimum(x, y)", "g * np.heaviside(y - x, 0.5)", "g * np.heaviside(x - y, 0.5)",
                 tex=r"\bar x = \bar u \, [x < y], \quad \bar y = \bar u \, [y < x]",
                 kink="x == y", evenly="(np.minimum(x, y) + np.minimum(y, x)) / 2", fork=True, exact=True,
                 bound="upper")
WHERE = Operation("where", "x, y, condition", "np.where(condition, x, y)",
                  ("np.where(condition, g, 0)", "np.where(condition, 0, g)"),
                  r"\bar x = \bar u \, [c], \quad \bar y = \bar u \, [\neg c]",
                  torch="torch.where(condition != 0, x, y)", tensorflow="tf.where(condition != 0, x, y)",
                  elementwise=True, exact=True, selects=True)
NAN_TO_NUM = Operation("nan_to_num", "x, nan, posinf, neginf",
                       "np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)",
                       ("np.where(np.isfinite(x), g, 0)",), r"\bar x = \bar u \, [x \text{ is finite}]",
                       tensorflow="nan_to_num(x, nan, posinf, neginf)", finds_gaps=True,
                       tangents=("np.where(np.isfinite(x), g, 0)",))

# Steps are flat, so nothing flows back through them. In a framework, true and false are 1.0 and 0.0.
LESS = binary("less", "x < y", kink="x == y", fork=True)
LESS_EQUAL = binary("less_equal", "x <= y", kink="x == y", fork=True)
GREATER = binary("greater", "x > y", kink="x == y", fork=True)
GREATER_EQUAL = binary("greater_equal", "x >= y", kink="x == y", fork=True)
EQUAL = binary("equal", "x == y", kink="x == y")
NOT_EQUAL = binary("not_equal", "x != y", kink="x == y")
AND = binary("logical_and", "np.logical_and(x, y)", frameworks="(x != 0) & (y != 0)")
OR = binary("logical_or", "np.logical_or(x, y)", frameworks="(x != 0) | (y != 0)")
NOT = Operation("logical_not", "x", "np.logical_not(x)", elementwise=True, frameworks="x == 0")
ISNAN = Operation("isnan", "x", "np.isnan(x)", elementwise=True, tensorflow="tf.math.is_nan(x)", finds_gaps=True)
SIGN = Operation("sign", "x", "np.sign(x)", elementwise=True, kink="x == 0", fork=True)
FLOOR = Operation("floor", "x", "np.floor(x)", elementwise=True, kink="x == out")

"""Sums, products and powers, entry by entry."""

from gradparity.shared.autodiff.operations.operation import binary, unary

# fmt: off
ADD = binary("add", "x + y", "g", "g", tex=r"\bar x = \bar u, \quad \bar y = \bar u",
             noun="added", signs=(1, 1), straight=True)
SUBTRACT = binary("subtract", "x - y", "g", "-g", tex=r"\bar x = \bar u, \quad \bar y = -\bar u",
                  noun="gap", signs=(1, -1), straight=True)
MULTIPLY = binary("multiply", "x * y", "g * y", "g * x", tex=r"\bar x = \bar u \, y, \quad \bar y = \bar u \, x",
                  noun="product", straight=True, keeps_zero=True)
DIVIDE = binary("divide", "x / y", "g / y", "-g * out / y", noun="ratio", singular=1,
                tex=r"\bar x = \frac{\bar u}{y}, \quad \bar y = -\frac{\bar u \, u}{y}")
POWER = binary("power", "x ** y", "g * y * x ** (y - 1 + (y == 0))", "g * out * np.log(np.where(x == 0, 1.0, x))",
               tex=r"\bar x = \bar u \, y \, x^{y - 1}, \quad \bar y = \bar u \, u \log x", singular=0)
NEGATIVE = unary("negative", "-g", r"-\bar u", "-x", noun="negated", straight=True, exact=True, keeps_zero=True)
SQUARE = unary("square", "2 * g * x", r"2 \, \bar u \, x", "x ** 2", tensorflow="tf.square(x)")
SQRT = unary("sqrt", "g / (2 * out)", r"\frac{\bar u}{2 u}", kink="x == 0", singular=0, keeps_zero=True)

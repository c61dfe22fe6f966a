"""Smooth functions, entry by entry."""

from gradparity.shared.autodiff.operations.operation import binary, unary

# fmt: off
EXP = unary("exp", "g * out", r"\bar u \, u", overflows=True)
EXPM1 = unary("expm1", "g * np.exp(x)", r"\bar u \, e^x")
LOG = unary("log", "g / x", r"\frac{\bar u}{x}", singular=0)
LOG1P = unary("log1p", "g / (1 + x)", r"\frac{\bar u}{1 + x}")
SIN = unary("sin", "g * np.cos(x)", r"\bar u \cos x")
COS = unary("cos", "-g * np.sin(x)", r"-\bar u \sin x")
TAN = unary("tan", "g * (1 + out ** 2)", r"\bar u \, (1 + u^2)")
SINH = unary("sinh", "g * np.cosh(x)", r"\bar u \cosh x")
COSH = unary("cosh", "g * np.sinh(x)", r"\bar u \sinh x")
TANH = unary("tanh", "g * (1 - out ** 2)", r"\bar u \, (1 - u^2)")
ARCSIN = unary("arcsin", "g / np.sqrt(1 - x ** 2)", r"\frac{\bar u}{\sqrt{1 - x^2}}", tensorflow="tf.asin(x)")
ARCCOS = unary("arccos", "-g / np.sqrt(1 - x ** 2)", r"-\frac{\bar u}{\sqrt{1 - x^2}}", tensorflow="tf.acos(x)")
ARCTAN = unary("arctan", "g / (1 + x ** 2)", r"\frac{\bar u}{1 + x^2}", tensorflow="tf.atan(x)")
EXPIT = unary("expit", "g * out * (1 - out)", r"\bar u \, u \, (1 - u)", "special.expit(x)",
              tensorflow="tf.sigmoid(x)", overflows=True)
ERF = unary("erf", "g * 2 / np.sqrt(np.pi) * np.exp(-x ** 2)", r"\bar u \, \frac{2}{\sqrt\pi} e^{-x^2}",
            "special.erf(x)")
NDTR = unary("ndtr", "g * np.exp(-x ** 2 / 2) / np.sqrt(2 * np.pi)", r"\bar u \, \frac{e^{-x^2 / 2}}{\sqrt{2 \pi}}",
             "special.ndtr(x)", frameworks="special.erfc(-x / 2 ** 0.5) / 2")  # 1 + erf would cancel in the left tail
LOG_NDTR = unary("log_ndtr", "g * np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2))",
                 r"\bar u \, \frac{\varphi(x)}{\Phi(x)}", "special.log_ndtr(x)", frameworks="log_ndtr(x)")
DIGAMMA = unary("digamma", "g * special.polygamma(1, x)", r"\bar u \, \psi'(x)", "special.digamma(x)",
                torch="digamma(x)")
GAMMALN = unary("gammaln", "g * special.digamma(x)", r"\bar u \, \psi(x)", "special.gammaln(x)",
                tensorflow="tf.math.lgamma(x)")
LOGADDEXP = binary("logaddexp", "np.logaddexp(x, y)", "g * np.exp(x - out)", "g * np.exp(y - out)",
                   tex=r"\bar x = \bar u \, e^{x - u}, \quad \bar y = \bar u \, e^{y - u}",
                   tensorflow="logaddexp(x, y)")

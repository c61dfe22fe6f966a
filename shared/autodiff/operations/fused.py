"""Operations that NumPy spells in several steps, and a framework in one. The tracer never records them.

`idioms.py` puts them into a trace. Their rules are the ones that a textbook gives.
"""

from gradparity.shared.autodiff.operations.operation import Operation, unary

# fmt: off
AFFINE = Operation("affine", "x, y, b", "x @ y + b", ("g @ y.T", "x.T @ g", "np.sum(g, axis=0)"),
                   torch="torch.addmm(b, x, y)")
AFFINE_COLUMN = Operation("affine_column", "x, y, b", "x @ y + b", ("np.outer(g, y)", "x.T @ g", "np.sum(g)"),
                          torch="torch.addmv(b, x, y)", tensorflow="tf.linalg.matvec(x, y) + b")
RELU = unary("relu", "g * (x > 0)", r"\bar u \, [x > 0]", "np.maximum(x, 0)", frameworks="nn.relu(x)", kink="x == 0")
SOFTPLUS = unary("softplus", "g * np.exp(x - out)", r"\bar u \, \sigma(x)", "np.logaddexp(0, x)",
                 frameworks="nn.softplus(x)", torch="nn.softplus(x, threshold=40)")  # from 20 on, it would give x
SOFTMAX = Operation("softmax", "x, axis", "special.softmax(x, axis=axis)",
                    ("out * (g - np.sum(g * out, axis=axis, keepdims=True))",), frameworks="nn.softmax(x, axis)",
                    tangents=("out * (g - np.sum(g * out, axis=axis, keepdims=True))",),
                    tex=r"\bar x_i = u_i \left(\bar u_i - \sum_j \bar u_j u_j\right)")
LOG_SOFTMAX = Operation("log_softmax", "x, axis", "special.log_softmax(x, axis=axis)",
                        ("g - np.exp(out) * np.sum(g, axis=axis, keepdims=True)",),
                        tangents=("g - np.sum(g * np.exp(out), axis=axis, keepdims=True)",),
                        frameworks="nn.log_softmax(x, axis)", tex=r"\bar x_i = \bar u_i - e^{u_i} \sum_j \bar u_j")
CROSS_ENTROPY = Operation("cross_entropy", "x, labels", "special.logsumexp(x, 1) - x[np.arange(len(x)), labels]",
                          ("g[:, None] * (special.softmax(x, 1) - np.eye(x.shape[1])[labels])",),
                          tangents=("np.sum(g * special.softmax(x, 1), axis=1) - g[np.arange(len(x)), labels]",),
                          frameworks="-np.take_along_axis(nn.log_softmax(x), labels[:, None], 1)[:, 0]",
                          torch="nn.cross_entropy(x, labels, reduction='none')",
                          tensorflow="nn.sparse_softmax_cross_entropy_with_logits(labels, x)", indexes=1,
                          tex=r"\bar x = \bar u \, (\mathrm{softmax}(x) - \mathrm{onehot})")
TAKE = Operation("take", "x, rows", "x[rows]", ("scatter(g, x, rows)",), tensorflow="tf.gather(x, rows)", indexes=0)

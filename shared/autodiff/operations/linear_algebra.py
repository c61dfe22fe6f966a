"""Products and inverses. `@` has a row for each pair of ranks, so that each rule reads as it does on paper."""

from gradparity.shared.autodiff.operations.operation import Operation

PRODUCT_RULE = ("g @ y", "x @ g")

# fmt: off
INNER = Operation("inner", "x, y", "x @ y", ("g * y", "g * x"), r"\bar x = \bar u \, y, \quad \bar y = \bar u \, x",
                  tensorflow="tf.tensordot(x, y, 1)", noun="product", totals=True, tangents=PRODUCT_RULE)
MATVEC = Operation("matvec", "x, y", "x @ y", ("np.outer(g, y)", "x.T @ g"),
                   r"\bar x = \bar u \, y^\top, \quad \bar y = x^\top \bar u",
                   tensorflow="tf.linalg.matvec(x, y)", noun="product", tangents=PRODUCT_RULE)
VECMAT = Operation("vecmat", "x, y", "x @ y", ("y @ g", "np.outer(x, g)"),
                   r"\bar x = y \, \bar u, \quad \bar y = x \, \bar u^\top",
                   tensorflow="tf.linalg.matvec(y, x, transpose_a=True)", noun="product", totals=True,
                   tangents=PRODUCT_RULE)
MATMUL = Operation("matmul", "x, y", "x @ y", ("g @ y.T", "x.T @ g"),
                   r"\bar x = \bar u \, y^\top, \quad \bar y = x^\top \bar u", noun="product", totals=True,
                   tangents=PRODUCT_RULE)
EINSUM = Operation("einsum", "x, y, to_out, to_x, to_y", "np.einsum(to_out, x, y)",
                   ("fitted(np.einsum(to_x, g, y), x)", "fitted(np.einsum(to_y, g, x), y)"),
                   r"\bar x = \sum \bar u \, y, \quad \bar y = \sum \bar u \, x", tensorflow="einsum(to_out, x, y)",
                   tangents=("np.einsum(to_out, g, y)", "np.einsum(to_out, x, g)"))
INV = Operation("inv", "x", "np.linalg.inv(x)", ("-out.mT @ g @ out.mT",), r"\bar x = -u^\top \bar u \, u^\top",
                tensorflow="tf.linalg.inv(x)", singular=0, tangents=("-out @ g @ out",))
LOGDET = Operation("logdet", "x", "np.linalg.slogdet(x)[1]", ("np.expand_dims(g, (-1, -2)) * np.linalg.inv(x).mT",),
                   r"\bar x = \bar u \, x^{-\top}", tensorflow="tf.linalg.slogdet(x)[1]", singular=0,
                   tangents=("np.sum(np.linalg.inv(x).mT * g, axis=(-1, -2))",))
DET = Operation("det", "x", "np.linalg.det(x)", ("np.expand_dims(g, (-1, -2)) * cofactors(x)",),
                r"\bar x = \bar u \, \mathrm{adj}(x)^\top", tensorflow="tf.linalg.det(x)",
                tangents=("np.sum(cofactors(x) * g, axis=(-1, -2))",))

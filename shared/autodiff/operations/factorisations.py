"""Factors and functions of a matrix. A symmetric matrix is read from one triangle, so `mirror` comes first."""

from gradparity.shared.autodiff.operations.operation import Operation

# fmt: off
MIRROR = Operation("mirror", "x", "np.tril(x) + np.tril(x, -1).mT", ("np.tril(g) + np.triu(g, 1).mT",),
                   r"\bar x_{ij} = \bar u_{ij} \, [i \ge j] + \bar u_{ji} \, [i > j]",
                   tensorflow="mirror(x)", noun="symmetric", exact=True, keeps_zero=True, linear=True)
CHOLESKY = Operation("cholesky", "x", "np.linalg.cholesky(x)", ("cholesky_slopes(g, out)",),
                     r"\bar x = \frac{1}{2} u^{-\top} \mathrm{mirror}(u^\top \bar u) \, u^{-1}",
                     tensorflow="tf.linalg.cholesky(x)", noun="factor", singular=0,
                     tangents=("cholesky_tangent(g, out)",))
SOLVE_TRIANGULAR = Operation(
    "solve_triangular", "x, y, lower", "scipy.linalg.solve_triangular(x, y, lower=lower, check_finite=False)",
    ("-triangle(scipy.linalg.solve_triangular(x, g, 'T', lower, check_finite=False) @ out.T, lower)",
     "scipy.linalg.solve_triangular(x, g, 'T', lower, check_finite=False)"),
    r"\bar y = x^{-\top} \bar u, \quad \bar x = -\bar y \, u^\top \text{, in the triangle}",
    torch="torch.linalg.solve_triangular(x, y, upper=not lower)", tensorflow="tf.linalg.triangular_solve(x, y, lower)",
    noun="solved",
    tangents=("-scipy.linalg.solve_triangular(x, triangle(g, lower) @ out, lower=lower, check_finite=False)",
              "scipy.linalg.solve_triangular(x, g, lower=lower, check_finite=False)"))
EIGENVALUES = Operation("eigenvalues", "x", "np.linalg.eigvalsh(x)", ("eigenvalue_slopes(g, x)",),
                        r"\bar x = V \, \mathrm{diag}(\bar u) \, V^\top",
                        tensorflow="tf.linalg.eigh(x)[0]", kink="repeated(out)", tangents=("eigenvalue_tangent(g, x)",))
EIGENVECTORS = Operation("eigenvectors", "x, like", "eigenvectors_like(x, like)", ("eigenvector_slopes(g, out, x)",),
                         r"\bar x = u \, F \, u^\top, \quad "
                         r"F_{ij} = \frac{(u^\top \bar u - \bar u^\top u)_{ij}}{2 (\lambda_j - \lambda_i)}",
                         frameworks="turned(np.linalg.eigh(x)[1], like)",
                         tensorflow="turned(tf.linalg.eigh(x)[1], like)", tangents=("eigenvector_tangent(g, out, x)",))
EXPM = Operation("expm", "x", "scipy.linalg.expm(x)",
                 ("scipy.linalg.expm_frechet(x.T, g, compute_expm=False, check_finite=False)",),
                 r"\bar x = \int_0^1 e^{s x^\top} \bar u \, e^{(1 - s) x^\top} ds",
                 frameworks="expm(x)", noun="exponential",
                 tangents=("scipy.linalg.expm_frechet(x, g, compute_expm=False, check_finite=False)",))

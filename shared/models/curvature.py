"""How sharply the objective of a model of z = X @ W + b can bend."""

import numpy as np

from gradparity.shared.errors import InputError
from gradparity.shared.models.problem import Problem


def curvature(problem: Problem, batch_size: int | None = None) -> float:
    """A bound on the Hessian's largest eigenvalue, for any batch. Exact for the linear model on all rows."""
    n, d = problem.X.shape
    A = np.ones((n, d + problem.intercept))
    A[:, :d] = problem.X
    with np.errstate(over="ignore"):
        lengths = np.einsum("ij,ij->i", A, A)
        if not np.isfinite(lengths.sum()):
            raise InputError("The features are too large: their squares overflow. Scale them down.")
    bend = problem.kind.bend
    if batch_size is not None and batch_size < n:
        return float(bend * lengths.max() * batch_size * problem.row_weight(batch_size) + problem.l2)
    bend *= problem.row_weight(n)
    penalty = problem.l2 * (np.arange(A.shape[1]) < d)  # the intercept has none
    if d <= 500:
        return float(np.linalg.eigvalsh(bend * (A.T @ A) + np.diag(penalty))[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh  # too wide to write the Hessian out

    hessian = LinearOperator((A.shape[1],) * 2, lambda v: bend * (A.T @ (A @ v)) + penalty * v, dtype=float)
    start = np.random.default_rng(0).standard_normal(A.shape[1])
    return float(eigsh(hessian, 1, v0=start, tol=1e-8)[0][0]) if A.any() else problem.l2

"""A Gaussian mixture with full covariances and a Wishart prior: the objective of ADBench (Srajer et al., 2018).

It is negated and divided by the rows, so that descent fits it, and its constant terms are left out.
Each component's precision is Q.T @ Q. A row of `factors` has the logarithms of Q's diagonal, then the entries below it.
"""

import numpy as np
from scipy.special import logsumexp

GAMMA, M = 1.0, 0  # the prior's scale, and its degrees of freedom beyond d + 1


def loss(params, X):
    alphas, means, factors = params["alphas"], params["means"], params["factors"]
    n, d = X.shape
    log_diagonal = factors[:, :d]
    Q = factors[:, positions_below(d)] * np.tri(d, k=-1) + np.exp(log_diagonal)[:, None, :] * np.eye(d)
    log_determinants = log_diagonal.sum(axis=1)

    whitened = (X - means[:, None, :]) @ Q.transpose(0, 2, 1)  # by component, row and dimension
    log_densities = alphas + log_determinants - np.sum(whitened**2, axis=2).T / 2
    log_likelihood = np.sum(logsumexp(log_densities, axis=1)) - n * logsumexp(alphas)
    log_prior = M * np.sum(log_determinants) - GAMMA**2 / 2 * np.sum(Q**2)
    return -(log_likelihood + log_prior) / n


def positions_below(d):
    """Where a row of `factors` keeps each entry below Q's diagonal. They go column by column."""
    positions = np.zeros((d, d), int)
    positions[np.triu_indices(d, 1)] = np.arange(d, d * (d + 1) // 2)
    return positions.T


def example(rows=1000, dimensions=10, components=25):
    rng = np.random.default_rng(0)
    centres = 2 * rng.normal(size=(components, dimensions))
    X = centres[rng.integers(components, size=rows)] + rng.normal(size=(rows, dimensions))
    params = {
        "alphas": rng.normal(size=components),
        "means": rng.normal(size=(components, dimensions)),
        "factors": 0.1 * rng.normal(size=(components, dimensions * (dimensions + 1) // 2)),
    }
    return params, X


params, X = example()

"""The few helpers that the rules in operations.py call. `gradparity derive` copies them into its output."""

from typing import Any

import numpy as np


def unbroadcast(g: Any, x: Any) -> Any:
    """Broadcasting copies x, so the slopes of the copies add up."""
    g = np.sum(g, axis=tuple(range(np.ndim(g) - np.ndim(x))))
    return np.sum(g, axis=tuple(i for i, n in enumerate(np.shape(x)) if n == 1), keepdims=True)


def fitted(g: Any, x: Any) -> Any:
    """g in the shape of x, where either may have an axis of 1 that was broadcast against the other."""
    return np.broadcast_to(unbroadcast(g, x), np.shape(x))


def spread(g: Any, x: Any, axis: Any) -> Any:
    """Hand each entry of a reduction's result back to all the entries of x that went into it."""
    if axis is not None and np.ndim(g) < np.ndim(x):
        g = np.expand_dims(g, axis)
    return np.broadcast_to(g, np.shape(x))


def winners(x: Any, best: Any, axis: Any) -> Any:
    """1 where x is the max (or min). A tie shares the 1 equally."""
    hit = x == spread(best, x, axis)
    return hit / np.sum(hit, axis=axis, keepdims=True)


def product_of_others(x: Any, axis: Any) -> Any:
    """For each entry, the product of all the others. Dividing the whole product by it would fail at a zero."""
    zero = x == 0
    nonzero = np.where(zero, 1, x)
    other_zeros = np.sum(zero, axis=axis, keepdims=True) - zero
    return np.where(other_zeros, 0, np.prod(nonzero, axis=axis, keepdims=True) / nonzero)


def cofactors(x: Any) -> Any:
    """The slopes of det(x). A singular matrix has no inverse, so its cofactors come from its singular values."""
    det = np.linalg.det(x)
    if np.all(det != 0):
        return np.expand_dims(det, (-1, -2)) * np.linalg.inv(x).mT
    u, s, vt = np.linalg.svd(x)
    sign = np.expand_dims(np.sign(np.linalg.det(u @ vt)), (-1, -2))
    return sign * (u * np.expand_dims(product_of_others(s, -1), -2)) @ vt


def determinant_sign(x: Any) -> Any:
    """As an integer, since it has no slope."""
    return np.linalg.slogdet(x)[0].astype(int)


def scatter(g: Any, x: Any, index: Any) -> Any:
    """Zeros shaped like x, with g added at index. An entry picked twice gets both slopes."""
    total = np.zeros(np.shape(x))
    np.add.at(total, index, g)
    return total


def added_at(x: Any, index: Any, y: Any) -> Any:
    """A copy of x after np.add.at(x, index, y)."""
    x = np.array(x)
    np.add.at(x, index, y)
    return x


def assign(x: Any, index: Any, y: Any) -> Any:
    """A copy of x after x[index] = y."""
    x = np.array(x)
    x[index] = y
    return x


def assigned(g: Any, index: Any, y: Any) -> Any:
    """The slopes of y after x[index] = y. Where an index repeats, only the last write counts."""
    source = assign(np.full(np.shape(g), -1), index, positions(y))
    return np.bincount(source[source >= 0], g[source >= 0], np.size(y)).reshape(np.shape(y))


def positions(x: Any) -> Any:
    """Each entry's position in the flattened x."""
    return np.arange(np.size(x)).reshape(np.shape(x))


def row_totals(x: Any, rows: Any, count: int) -> Any:
    """`count` rows of zeros, with each x[i] added to the row rows[i]."""
    return added_at(np.zeros((count, *np.shape(x)[1:]), x.dtype), rows, x)


def pair_numbers(count: int) -> Any:
    """The symmetric table that numbers this many pairs from 1, with 0 on its diagonal."""
    n = round((1 + np.sqrt(1 + 8 * count)) / 2)
    upper = assign(np.zeros((n, n), int), np.triu_indices(n, 1), np.arange(1, count + 1))
    return upper + upper.T


def triangle(x: Any, lower: bool) -> Any:
    return np.tril(x) if lower else np.triu(x)


def cholesky_slopes(g: Any, factor: Any) -> Any:
    """The slopes of the symmetric matrix factor @ factor.T, from those of its factor."""
    inner = factor.mT @ np.tril(g)
    inner = np.tril(inner) + np.tril(inner, -1).mT
    return np.linalg.solve(factor.mT, np.linalg.solve(factor.mT, inner).mT) / 2


def repeated(eigenvalues: Any) -> Any:
    """True for each of the sorted eigenvalues that only rounding tells from a neighbour."""
    noise = 1e3 * np.finfo(eigenvalues.dtype).eps * np.max(np.abs(eigenvalues), axis=-1, keepdims=True)
    gaps = np.diff(eigenvalues, prepend=-np.inf, append=np.inf)
    return np.minimum(gaps[..., :-1], gaps[..., 1:]) <= noise


def eigenvalue_slopes(g: Any, x: Any) -> Any:
    """An eigenvalue with the eigenvector v has the slopes outer(v, v)."""
    vectors = np.linalg.eigh(x)[1]
    return (vectors * np.expand_dims(g, -2)) @ vectors.mT


def eigenvectors_like(x: Any, like: Any) -> Any:
    """The eigenvectors, each pointing the way of its column in `like`. A repeated eigenvalue has no single one: NaN."""
    eigenvalues, vectors = np.linalg.eigh(x)
    vectors = np.where(np.sum(vectors * like, axis=-2, keepdims=True) < 0, -vectors, vectors)
    return np.where(np.expand_dims(repeated(eigenvalues), -2), np.nan, vectors)


def eigenvector_slopes(g: Any, vectors: Any, x: Any) -> Any:
    """Each eigenvector turns towards each other one, the faster the closer their eigenvalues are."""
    eigenvalues, basis = np.linalg.eigh(x)
    is_repeated = np.isnan(vectors)
    basis = np.where(is_repeated, basis, vectors)  # any basis of their space serves the others
    turns = basis.mT @ np.where(is_repeated & (g != 0), np.nan, g)
    gaps = np.expand_dims(eigenvalues, -2) - np.expand_dims(eigenvalues, -1)
    return basis @ ((turns - turns.mT) / np.where(gaps == 0, np.inf, 2 * gaps)) @ basis.mT


def cholesky_tangent(g: Any, factor: Any) -> Any:
    """How the factor moves when the symmetric matrix factor @ factor.T moves by g."""
    inner = np.linalg.solve(factor, np.linalg.solve(factor, g).mT)
    return factor @ (np.tril(inner) + np.tril(inner, -1)) / 2


def eigenvalue_tangent(g: Any, x: Any) -> Any:
    """An eigenvalue with the eigenvector v moves by v @ g @ v."""
    vectors = np.linalg.eigh(x)[1]
    return np.sum(vectors * (g @ vectors), axis=-2)


def eigenvector_tangent(g: Any, vectors: Any, x: Any) -> Any:
    eigenvalues, basis = np.linalg.eigh(x)
    basis = np.where(np.isnan(vectors), basis, vectors)
    gaps = np.expand_dims(eigenvalues, -2) - np.expand_dims(eigenvalues, -1)
    return np.where(np.isnan(vectors), np.nan, basis @ (basis.mT @ g @ basis / np.where(gaps == 0, np.inf, gaps)))


def numpy_eigenvectors(x: Any, triangle_read: Any) -> Any:
    return np.linalg.eigh(x, triangle_read)[1]


def scipy_eigenvectors(x: Any, lower: bool, subset: Any, driver: Any) -> Any:
    """With zeros for those outside the subset."""
    from scipy.linalg import eigh

    first, last = subset or (0, np.shape(x)[-1] - 1)
    vectors = eigh(x, lower=lower, subset_by_index=subset, driver=driver)[1]
    return assign(np.zeros(np.shape(x)), (..., slice(first, last + 1)), vectors)

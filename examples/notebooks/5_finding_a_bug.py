# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Finding a gradient bug
#
# A wrong gradient rarely raises an error. Often the loss even falls, only to the wrong place.

# %%
import numpy as np

import gradparity as gp

rng = np.random.default_rng(0)
X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
w = np.zeros(3)


def ridge(w):
    return np.mean((X @ w - y) ** 2) + 0.5 * np.sum(w**2)


def suspect(w):
    return 2 * X.T @ (X @ w - y) / len(y) + 0.5 * w


trained = w.copy()
for _ in range(200):
    trained -= 0.1 * suspect(trained)
print(f"the loss fell from {ridge(w):.4f} to {ridge(trained):.4f}")

# %% [markdown]
# ## The usual test, and where it is blind
#
# A central difference, $(L(w + h e_j) - L(w - h e_j)) / 2h$, needs no calculus. But it tests one point.

# %%
for name, point in (("zero", w), ("a random point", rng.normal(size=3))):
    differences = [(ridge(point + step) - ridge(point - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    print(f"at {name}, the largest gap is {np.abs(differences - suspect(point)).max():.0e}")

# %% [markdown]
# At zero the penalty has no slope, so a mistake in it is hidden. `gp.check` tries other points too, and fits the
# error to the terms of the loss.
#
# ## Exercise 1
#
# Read the report, and mend `suspect`.

# %% tags=["exercise"]
gp.check(ridge, suspect, w)

# %% [markdown]
# The page marks the operation that the checker blames.

# %%
gp.explain(ridge, suspect, w, backends=[])

# %% [markdown]
# ## Exercise 2
#
# Here the calculus is right and the NumPy is not. Try to see it before you run the cell.

# %% tags=["exercise"]
users, ratings = np.array([0, 1, 2, 2, 3]), rng.normal(size=5)


def rating_loss(taste):
    return np.sum((taste[users] - ratings) ** 2)


def rating_gradient(taste):
    g = np.zeros(4)
    g[users] += 2 * (taste[users] - ratings)
    return g


gp.check(rating_loss, rating_gradient, np.zeros(4))

# %% [markdown]
# ## Exercise 3
#
# And sometimes the gradient is right.


# %% tags=["exercise"]
def column_loss(w):
    return np.mean((X @ w - y) ** 2)


def column_gradient(w):
    return 2 * X.T @ (X @ w - y[:, None]) / len(y)


gp.check(column_loss, column_gradient, np.zeros((3, 1)))

# %% [markdown]
# ## Solutions

# %% tags=["solution"]
gp.assert_gradient(ridge, lambda w: 2 * X.T @ (X @ w - y) / len(y) + w, w)


# %% tags=["solution"]
def rating_gradient_solved(taste):
    g = np.zeros(4)
    np.add.at(g, users, 2 * (taste[users] - ratings))
    return g


gp.assert_gradient(rating_loss, rating_gradient_solved, np.zeros(4))

# %% tags=["solution"]
gp.assert_gradient(lambda w: np.mean((X @ w - y[:, None]) ** 2), column_gradient, np.zeros((3, 1)))

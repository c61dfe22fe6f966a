# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Finding a gradient bug
#
# Most bugs announce themselves with an error. A wrong gradient rarely does. It has the right shape, training runs,
# and often the loss even falls, only to the wrong place. This notebook is about how to find out.
#
# ## A bug that trains
#
# Here is least squares with a penalty, which is called *ridge regression*, and a gradient with a slip in it. We train
# with it, and compare the result with the true minimum. For this loss, that can be found by solving linear equations.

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
best = np.linalg.solve(X.T @ X / len(y) + 0.5 * np.eye(3), X.T @ y / len(y))
print(f"the loss fell from {ridge(w):.4f} to {ridge(trained):.4f}, and its minimum is {ridge(best):.4f}")
print("trained:", trained.round(3))
print("best:   ", best.round(3))

# %% [markdown]
# The loss fell nearly to its minimum, so a plot of it would look healthy. Yet every weight is too far from zero. In a
# real model there is no `best` to compare with, so we must test the gradient itself.
#
# ## The usual test
#
# A derivative is the limit of a rise over a run. So move one weight by a small $h$ each way, and see what the loss
# does:
#
# $$\frac{\partial L}{\partial w_j} \approx \frac{L(w + h e_j) - L(w - h e_j)}{2h}$$
#
# Here $e_j$ is 1 in place $j$ and 0 elsewhere. This *central difference* needs no calculus, so it cannot share a
# mistake with yours. How small should $h$ be? We try it on $\sin$ at 1, whose slope we know.

# %%
for h in (1e-1, 1e-3, 1e-5, 1e-9, 1e-13):
    estimate = (np.sin(1 + h) - np.sin(1 - h)) / (2 * h)
    print(f"h = {h:.0e}: off by {abs(estimate - np.cos(1)):.0e}")

# %% [markdown]
# The error falls, and then rises again. With a large $h$, the curve bends between the two points. With a tiny one,
# the two values share nearly all of their 16 digits, and subtracting them leaves mostly rounding. Of these five,
# $10^{-5}$ does best.
#
# ## Where it is blind
#
# Now we hold `suspect` against central differences, at two points.


# %%
def differences(loss, w, h=1e-5):
    return np.array([(loss(w + step) - loss(w - step)) / (2 * h) for step in h * np.eye(len(w))])


for name, point in (("zero", w), ("a random point", rng.normal(size=3))):
    gap = np.abs(differences(ridge, point) - suspect(point)).max()
    print(f"at {name}, the largest gap is {gap:.0e}")

# %% [markdown]
# At zero the gap is mere rounding, and the gradient passes. At the random point it plainly fails. The penalty has no
# slope at zero, so a mistake in it is hidden at just the point where training starts. Always test at several points.
#
# ## Reading a report
#
# `gp.check` does that, and then looks for the cause. It is `gp.hint` with nothing held back, and the one to use on
# your own work.

# %%
gp.check(ridge, suspect, w)

# %% [markdown]
# Read it from the top: the verdict, the line, the cause, and then an edit that has been tested. A name like
# `123.py:15` means line 15 of a cell. The derivative of $0.5 w^2$ is $w$, and we wrote $0.5 w$. Below the edit, a
# note says that the mistake is hidden at our point, and gives one where it shows.
#
# Given a wrong gradient, `gp.explain` marks the operation in the loss that the checker blames.

# %%
gp.explain(ridge, suspect, w, backends=[])

# %% [markdown]
# The next three bugs are yours to find. Try to see each before you run its cell.
#
# ## Exercise 1
#
# A linear model has a sigmoid on its output, and a squared error. Go through the backward pass line by line, and ask
# of each: is this the slope of its operation, *at the right value*?


# %% tags=["exercise"]
def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def squashed_loss(w):
    p = sigmoid(X @ w)
    return np.sum((p - y) ** 2)


def squashed_gradient(w):
    z = X @ w
    p = sigmoid(z)
    dp = 2 * (p - y)
    dz = dp * z * (1 - z)
    return X.T @ dz


gp.hint(squashed_loss, squashed_gradient, w)

# %% [markdown]
# ## Exercise 2
#
# Four users have given five ratings, and we fit one number for each user's taste. Here the calculus is right and the
# NumPy is not. Work out by hand what each user's slope should be, and compare. If a line puzzles you, try it on a
# tiny array.

# %% tags=["exercise"]
users, ratings = np.array([0, 1, 2, 2, 3]), np.array([4.0, 2.0, 5.0, 3.0, 1.0])


def rating_loss(taste):
    return np.sum((taste[users] - ratings) ** 2)


def rating_gradient(taste):
    g = np.zeros(4)
    g[users] += 2 * (taste[users] - ratings)
    return g


gp.hint(rating_loss, rating_gradient, np.zeros(4))

# %% [markdown]
# ## Exercise 3
#
# A check says that two functions disagree, and either could be the wrong one. Here the weights are a column, of shape
# `(3, 1)`. Print the shape of every array in both functions.


# %% tags=["exercise"]
def column_loss(w):
    return np.mean((X @ w - y) ** 2)


def column_gradient(w):
    return 2 * X.T @ (X @ w - y[:, None]) / len(y)


gp.hint(column_loss, column_gradient, np.zeros((3, 1)))

# %% [markdown]
# ## Summing up
#
# - A falling loss does not show that a gradient is right.
# - Central differences test it with no calculus, if the step is neither too large nor too small.
# - Zeros hide mistakes, so test at other points too.
# - In a test suite, `gp.assert_gradient` takes the same arguments as `gp.check`, and raises unless the gradient
#   passes.

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** The sigmoid's slope is $p (1 - p)$, written in its output. The code put in its input.


# %% tags=["solution"]
def squashed_gradient_solved(w):
    p = sigmoid(X @ w)
    dp = 2 * (p - y)
    dz = dp * p * (1 - p)
    return X.T @ dz


gp.assert_gradient(squashed_loss, squashed_gradient_solved, w)

# %% [markdown] tags=["solution"]
# **Exercise 2.** User 2 has two ratings, and should get the sum of two shares. But `g[users] += ...` reads all the
# old values, adds, and then writes, so the second write replaces the first. `np.add.at` adds each in turn.


# %% tags=["solution"]
def rating_gradient_solved(taste):
    g = np.zeros(4)
    np.add.at(g, users, 2 * (taste[users] - ratings))
    return g


gp.assert_gradient(rating_loss, rating_gradient_solved, np.zeros(4))

# %% [markdown] tags=["solution"]
# **Exercise 3.** The gradient was right. In the loss, `X @ w` has the shape `(20, 1)` and `y` has `(20,)`. NumPy
# *broadcasts* them to `(20, 20)`, which holds every prediction against every target.


# %% tags=["solution"]
def column_loss_solved(w):
    return np.mean((X @ w - y[:, None]) ** 2)


gp.assert_gradient(column_loss_solved, column_gradient, np.zeros((3, 1)))

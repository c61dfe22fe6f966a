# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # The matrix form, and regularisation
#
# With $d$ features, the predictions for all $n$ rows are one product, $Xw + b$:
#
# $$L = \frac{1}{n} \lVert Xw + b - y \rVert^2$$
#
# Shapes are the best guide to a matrix gradient. It must be shaped like $w$, and there is only one way to get
# a $(d,)$ from $X$, which is $(n, d)$, and the residual, which is $(n,)$.

# %%
# %matplotlib inline
import numpy as np

import gradparity as gp

data = gp.load_dataset("diabetes")
X, y = gp.standardize(gp.Problem("linear", data.X, data.y)).X, data.y
w, b = np.zeros(X.shape[1]), 0.0


def loss(w, b):
    return np.mean((X @ w + b - y) ** 2)


# %% [markdown]
# ## Exercise 1
#
# Write the gradient with no loop.


# %% tags=["exercise"]
def gradient(w, b):
    return np.zeros_like(w), 0.0  # yours


gp.check(loss, gradient, w, b)

# %% [markdown]
# ## A penalty
#
# Adding $\frac{\lambda}{2} \lVert w \rVert^2$ pulls the weights towards zero. The intercept is left out: otherwise,
# adding 100 to every target would change the fit.

# %%
for l2 in (0, 1, 10):
    problem = gp.Problem("linear", X, y, l2=l2)
    run = gp.get_trainer("numpy", problem).fit(gp.SGD(gp.safe_rate(problem)), steps=2000)
    print(f"l2 = {l2:2}: |w| = {np.linalg.norm(run.params['W']):5.1f}, b = {run.params['b']:.1f}")

gp.figures(gp.compare(gp.Problem("linear", X, y, l2=1), backends=[]))["fit"]

# %% [markdown]
# ## Exercise 2
#
# The elastic net adds $\alpha \lVert w \rVert_1$ as well. The cell has the data term; add the penalties. At $w_j = 0$
# the absolute value has a kink, and any slope from -1 to 1 is valid. Notice that at $w = 0$ the unfinished gradient
# is right, and that the checker is not fooled.


# %% tags=["exercise"]
def elastic_net(w, l2, alpha):
    return loss(w, y.mean()) + l2 / 2 * np.sum(w**2) + alpha * np.sum(np.abs(w))


def elastic_gradient(w, l2, alpha):
    return 2 * X.T @ (X @ w + y.mean() - y) / len(y)  # and yours


gp.check(elastic_net, elastic_gradient, w, 0.5, 0.1)

# %% [markdown]
# ## Solutions


# %% tags=["solution"]
def gradient_solved(w, b):
    residual = X @ w + b - y
    return 2 * X.T @ residual / len(y), 2 * residual.mean()


gp.assert_gradient(loss, gradient_solved, w, b)


# %% tags=["solution"]
def elastic_gradient_solved(w, l2, alpha):
    return gradient_solved(w, y.mean())[0] + l2 * w + alpha * np.sign(w)


gp.assert_gradient(elastic_net, elastic_gradient_solved, w, 0.5, 0.1)

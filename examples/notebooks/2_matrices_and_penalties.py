# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # The matrix form, and regularisation
#
# A line has one input. Real data has many, called *features*, and nobody wants to write a derivative for each. In
# this notebook we get them all from one matrix product. Then we add a penalty to the loss, and see what it does to
# the weights.
#
# The data is on 442 patients with diabetes. Each has ten features, such as age and blood pressure, and a target $y$
# that measures how far the disease had gone a year later. We *standardise* each feature to a mean of 0 and a spread
# of 1, so that one learning rate suits them all.
#
# ## The model
#
# Put the data in a matrix $X$, with $n$ rows for the patients and $d$ columns for the features. Each feature has a
# weight $w_j$. The residual for patient $i$ is the prediction minus the target:
#
# $$r_i = \sum_j X_{ij} w_j + b - y_i$$
#
# That sum is just what a matrix product does, so all the residuals at once are `X @ w + b - y`. The loss is the mean
# of their squares, $L = \frac{1}{n} \sum_i r_i^2$. With a mean in place of a sum, more rows do not make the slopes
# steeper.

# %%
# %matplotlib inline
import numpy as np

import gradparity as gp

data = gp.load_dataset("diabetes")
X, y = gp.standardize(gp.Problem("linear", data.X, data.y)).X, data.y
w, b = np.zeros(X.shape[1]), 0.0


def loss(w, b):
    return np.mean((X @ w + b - y) ** 2)


print("X:", X.shape, " w:", w.shape, " residuals:", (X @ w + b - y).shape)

# %% [markdown]
# ## From one slope to all of them
#
# When a matrix derivative looks hard, take one entry at a time.
#
# 1. $w_j$ appears once in $r_i$, multiplied by $X_{ij}$. So $\partial r_i / \partial w_j = X_{ij}$.
# 2. $r_i$ appears once in the loss, as $r_i^2 / n$. So $\partial L / \partial r_i = 2 r_i / n$.
# 3. $w_j$ reaches the loss through every residual, so we multiply the two and add over the rows.
#
# $$\frac{\partial L}{\partial w_j} = \sum_i X_{ij} \frac{\partial L}{\partial r_i}$$
#
# This sum runs down a *column* of $X$, where the prediction ran along a row. The transpose $X^\top$, or `X.T`, turns
# columns into rows. So the slopes for all the weights are $X^\top$ times the vector of the slopes
# $\partial L / \partial r_i$.
#
# Shapes confirm it. A gradient is shaped like its parameter, here $(d,)$, and the product of a $(d, n)$ and an $(n,)$
# has that shape. But shapes cannot show a missing constant.
#
# ## Exercise 1
#
# The shapes below are right, and the numbers are not. Mend the gradient, with no loop. Note that $b$ is added to
# every residual. As before, `level=2` and then `level=3` tell you more.


# %% tags=["exercise"]
def gradient(w, b):
    residual = X @ w + b - y
    dw = X.T @ residual  # yours to change
    db = np.mean(residual)  # yours to change
    return dw, db


gp.hint(loss, gradient, w, b, wrt=["w", "b"])

# %% [markdown]
# ## A penalty
#
# With many features and few rows, a model can fit the noise in its data, often with large weights that nearly cancel.
# It then does badly on new rows. *Regularisation* makes large weights cost something:
#
# $$L + \frac{\lambda}{2} \sum_j w_j^2$$
#
# This is the *L2 penalty*, and $\lambda$, which is `l2` in the code, sets its strength. The intercept $b$ is left
# out. If it were not, adding 100 to every target would do more than add 100 to every prediction.
#
# The cell trains with three strengths. Watch the length of $w$, the intercept, and the mean squared error.

# %%
for l2 in (0, 1, 10):
    problem = gp.Problem("linear", X, y, l2=l2)
    run = gp.get_trainer("numpy", problem).fit(gp.SGD(gp.safe_rate(problem)), steps=2000)
    weights, intercept = run.params["W"], run.params["b"]
    error = loss(weights, intercept)
    print(f"l2 = {l2:2}: |w| = {np.linalg.norm(weights):5.1f}, b = {intercept:.1f}, mean squared error = {error:.0f}")
print(f"the mean of y is {y.mean():.1f}")

gp.figures(gp.compare(gp.Problem("linear", X, y, l2=1), backends=[]))["fit"]

# %% [markdown]
# A stronger penalty gives shorter weights, and a larger error on these rows. That is its price. Whether it is worth
# paying can be judged only on rows that the model was not trained on, which the next notebook sets aside. The
# intercept stays at the mean of $y$, because every feature has a mean of 0.
#
# The picture holds the predictions against the targets, for `l2=1`. A perfect model would put every point on the
# line. This one follows the trend, but its predictions span a narrower range than the targets do.
#
# ## Exercise 2
#
# The *elastic net* adds a second penalty, $\alpha \sum_j |w_j|$. It pulls on a small weight as hard as on a large
# one, so the best fit can have weights of exactly zero.
#
# The derivative of a sum is the sum of the derivatives, so each penalty adds a term of its own to the gradient. For
# $|w_j|$, think of positive and negative $w_j$ separately. At 0 it has a corner, or *kink*, and any slope from $-1$
# to 1 is accepted there.
#
# The cell has the term for the data. Add the two for the penalties. We check at $w = 0$, where the unfinished
# gradient happens to be right. It is still called wrong, because other points are tried too.


# %% tags=["exercise"]
def elastic_net(w, l2, alpha):
    return loss(w, y.mean()) + l2 / 2 * np.sum(w**2) + alpha * np.sum(np.abs(w))


def elastic_gradient(w, l2, alpha):
    return 2 * X.T @ (X @ w + y.mean() - y) / len(y)  # yours to change


gp.hint(elastic_net, elastic_gradient, w, 0.5, 0.1)

# %% [markdown]
# ## Summing up
#
# - To find a matrix gradient, work out one entry, and then read the sum as a product.
# - Where the loss multiplies by $X$, the gradient multiplies by $X^\top$.
# - A gradient has its parameter's shape. That catches many mistakes, but not a lost constant.
# - A penalty adds a term to the loss, and so adds a term to the gradient.

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** The square gives a 2 and the mean a $1 / n$. Since $\partial r_i / \partial b = 1$ for every row,
# $b$ gets the sum of the residuals' slopes.


# %% tags=["solution"]
def gradient_solved(w, b):
    residual = X @ w + b - y
    dresidual = 2 * residual / len(y)
    dw = X.T @ dresidual
    db = np.sum(dresidual)
    return dw, db


gp.assert_gradient(loss, gradient_solved, w, b)

# %% [markdown] tags=["solution"]
# **Exercise 2.** The slope of $\frac{\lambda}{2} w_j^2$ is $\lambda w_j$. That of $|w_j|$ is the sign of $w_j$, and
# `np.sign` gives 0 on the kink.


# %% tags=["solution"]
def elastic_gradient_solved(w, l2, alpha):
    from_data = 2 * X.T @ (X @ w + y.mean() - y) / len(y)
    return from_data + l2 * w + alpha * np.sign(w)


gp.assert_gradient(elastic_net, elastic_gradient_solved, w, 0.5, 0.1)

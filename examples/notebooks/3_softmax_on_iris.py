# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Softmax on iris
#
# So far we have predicted a number. Now we predict a class: which of three species an iris belongs to, from the
# length and the width of its petals. The share of right answers is no use as a loss. A tiny change in the weights
# almost never changes an answer, so its slope is zero nearly everywhere. We need something smooth, and probabilities
# give us that.
#
# ## From scores to probabilities
#
# Each class $k$ gets a score $z_k$ from a linear model of its own. With a column of `W` for each class, all the
# scores are `X @ W + b`. Scores can be any numbers, while probabilities must be positive and add up to 1. *Softmax*
# makes them positive with $\exp$, and then divides by the total:
#
# $$p_k = \frac{e^{z_k}}{\sum_m e^{z_m}}$$

# %%
# %matplotlib inline
import numpy as np

import gradparity as gp


def softmax(z):
    exps = np.exp(z - z.max(axis=1, keepdims=True))  # the shift cancels, and stops overflow
    return exps / exps.sum(axis=1, keepdims=True)


scores = np.array([[0.0, 0.0, 0.0], [1.0, 2.0, 3.0], [1001.0, 1002.0, 1003.0]])
print(softmax(scores).round(3))

# %% [markdown]
# Equal scores give equal probabilities, and the highest score gets the most. The last two rows are the same: adding a
# constant to every score multiplies the top and the bottom of the fraction alike. The code uses that to subtract the
# largest score first, since $e^{1003}$ is too large for a float.
#
# ## The loss
#
# If the true class is $y$, we charge $-\log p_y$. That is 0 for a right answer given with certainty, and grows
# without limit as $p_y$ falls to 0. Its mean over the $n$ rows is the *cross-entropy*.
#
# In code, the classes are *one-hot* rows: class 1 of three is `[0, 1, 0]`. Multiplying by that row picks out the true
# class.

# %%
iris = gp.load_dataset("iris")
X, Y = iris.X[:, 2:], np.eye(3)[iris.y]  # petal length and width; one-hot classes
W, b = np.zeros((2, 3)), np.zeros(3)


def loss(W, b):
    return -np.sum(Y * np.log(softmax(X @ W + b))) / len(X)


print(f"the loss at zero weights is {loss(W, b):.4f}, and log 3 is {np.log(3):.4f}")

# %% [markdown]
# Zero weights give each class a third, so the loss starts at $\log 3$. That is a quick test for any classifier that
# you write.
#
# ## The slope of a score
#
# The logarithm turns the fraction into a difference, which is easier to differentiate. For one row,
#
# $$-\log p_y = \log \sum_m e^{z_m} - z_y$$
#
# 1. Call the sum $S$. The derivative of $\log S$ with respect to $S$ is $1 / S$.
# 2. Only one term of $S$ holds $z_k$, so $\partial S / \partial z_k = e^{z_k}$.
# 3. By the chain rule, the first part has the slope $e^{z_k} / S$. That is $p_k$ itself.
#
# From the scores back to `W` and `b`, it is the linear model again: `X.T @ dz`, and a sum over the rows.
#
# ## Exercise 1
#
# The cell has the slope of the first part. Add that of the second, $-z_y$. What is it when $k$ is the true class, and
# when it is not? Which array already holds those numbers?


# %% tags=["exercise"]
def gradient(W, b):
    p = softmax(X @ W + b)
    dz = p / len(X)  # yours to change
    return X.T @ dz, dz.sum(axis=0)


gp.hint(loss, gradient, W, b, wrt=["W", "b"])

# %% [markdown]
# ## Training
#
# A model's accuracy on the rows that it was trained on can flatter it. So we train on 60% of the rows and set the
# rest aside: a *validation* part, for choosing settings such as the rate, and a *test* part, for the final figure.

# %%
parts = gp.split(gp.Problem("softmax", X, iris.y), (60, 20, 20), seed=1)
result = gp.compare(parts.pop("train"), gp.SGD(lr=0.1), steps=3000, backends=[], held_out=parts)
for part, accuracy in result.backends["numpy"].scores.items():
    print(f"{part}: {accuracy:.1%}")
gp.figures(result, iris.features[2:], class_names=iris.class_names)["decision regions"]

# %% [markdown]
# All three accuracies are 90% or more, where guessing would give about a third. The two small parts have 30 flowers
# each, so one flower moves their figures by over three points. Do not read much into the differences.
#
# The picture shades each place by the class with the highest score. The borders are straight, because a border is
# where two linear scores are equal. Setosa, with its small petals, stands well apart. The other two species meet, and
# the mistakes, marked with crosses, are made there.
#
# ## Two classes
#
# With two classes, divide the top and the bottom of softmax by $e^{z_1}$:
#
# $$p_1 = \frac{e^{z_1}}{e^{z_0} + e^{z_1}} = \frac{1}{1 + e^{-(z_1 - z_0)}}$$
#
# Only the difference $z = z_1 - z_0$ matters, so one column of weights is enough. The function $1 / (1 + e^{-z})$ is
# the *sigmoid*, and this model is *logistic regression*. To test that, we give a softmax model two arbitrary columns
# of weights, and a logistic model their difference.

# %%
rows, y = X[50:], iris.y[50:] - 1  # the two species that meet, as 0 and 1
two = {"W": np.array([[0.3, 0.9], [-0.5, 1.2]]), "b": np.array([2.0, -4.0])}
one = {"W": two["W"][:, 1] - two["W"][:, 0], "b": two["b"][1] - two["b"][0]}
for model, params in (("softmax", two), ("logistic", one)):
    trainer = gp.get_trainer("numpy", gp.Problem(model, rows, y))
    print(f"{model:8}", trainer.predict_proba(params, rows[0]))

# %% [markdown]
# Both give the first flower the same two probabilities.
#
# ## Exercise 2
#
# With the scores 0 and $z$, and a class $y$ that is 0 or 1, a row's loss becomes $\log(1 + e^z) - y z$.
# `np.logaddexp(0, z)` is the first term, computed without overflow. Differentiate both terms with respect to $z$. The
# result should look very like your answer to exercise 1.


# %% tags=["exercise"]
def logistic_loss(w, b):
    z = rows @ w + b
    return np.mean(np.logaddexp(0, z) - y * z)


def logistic_gradient(w, b):
    z = rows @ w + b
    dz = (z - y) / len(y)  # yours to change
    return rows.T @ dz, dz.sum()


gp.hint(logistic_loss, logistic_gradient, one["W"], one["b"], wrt=["w", "b"])

# %% [markdown]
# ## Summing up
#
# - Softmax turns scores into probabilities, and only the differences between scores matter.
# - Cross-entropy is smooth, so descent can use it where it cannot use accuracy.
# - Simplify before you differentiate: the logarithm undoes most of softmax.
# - Logistic regression is softmax with two classes.

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** The slope of $-z_y$ is $-1$ for the true class and 0 for the others, which is minus the one-hot row.
# So a score's slope is the prediction minus the truth, much as it was for the line.


# %% tags=["solution"]
def gradient_solved(W, b):
    p = softmax(X @ W + b)
    dz = (p - Y) / len(X)
    return X.T @ dz, dz.sum(axis=0)


gp.assert_gradient(loss, gradient_solved, W, b)

# %% [markdown] tags=["solution"]
# **Exercise 2.** The slope of $\log(1 + e^z)$ is $e^z / (1 + e^z)$, which is the sigmoid. Again we get the prediction
# minus the truth.


# %% tags=["solution"]
def logistic_gradient_solved(w, b):
    z = rows @ w + b
    p = 1 / (1 + np.exp(-z))
    dz = (p - y) / len(y)
    return rows.T @ dz, dz.sum()


gp.assert_gradient(logistic_loss, logistic_gradient_solved, one["W"], one["b"])

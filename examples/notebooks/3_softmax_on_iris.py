# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Softmax on iris
#
# Each class gets a score $z_k$, and softmax turns scores into probabilities. The loss is the mean surprise at
# the true class:
#
# $$p_k = \frac{e^{z_k}}{\sum_m e^{z_m}} \qquad L = -\frac{1}{n} \sum_i \log p_{i, y_i}$$

# %%
# %matplotlib inline
import numpy as np

import gradparity as gp

iris = gp.load_dataset("iris")
X, Y = iris.X[:, 2:], np.eye(3)[iris.y]  # petal length and width; one-hot classes
W, b = np.zeros((2, 3)), np.zeros(3)


def softmax(z):
    exps = np.exp(z - z.max(axis=1, keepdims=True))  # the shift cancels, and stops overflow
    return exps / exps.sum(axis=1, keepdims=True)


def loss(W, b):
    return -np.sum(Y * np.log(softmax(X @ W + b))) / len(X)


# %% [markdown]
# ## Exercise 1
#
# Write $-\log p_y$ as $\log \sum_m e^{z_m} - z_y$, and differentiate by $z_k$. Then carry that back to `W` and `b`.


# %% tags=["exercise"]
def gradient(W, b):
    dz = np.zeros_like(Y)  # yours
    return X.T @ dz, dz.sum(axis=0)


gp.check(loss, gradient, W, b)

# %% [markdown]
# ## Training
#
# Accuracy on the training rows flatters a model, so we hold some rows out.

# %%
parts = gp.split(gp.Problem("softmax", X, iris.y), (60, 20, 20), seed=1)
result = gp.compare(parts.pop("train"), gp.SGD(lr=0.1), steps=3000, backends=[], held_out=parts)
print(result.backends["numpy"].scores)
gp.figures(result, iris.features[2:])["decision regions"]

# %% [markdown]
# ## Two classes
#
# With two classes, $p_1 = 1 / (1 + e^{-(z_1 - z_0)})$. Only the difference of the scores matters, and that is
# logistic regression.

# %%
rows, y = X[50:], iris.y[50:] - 1
two = {"W": np.array([[0.3, 0.9], [-0.5, 1.2]]), "b": np.array([2.0, -4.0])}
one = {name: value[..., 1] - value[..., 0] for name, value in two.items()}
for model, params in (("softmax", two), ("logistic", one)):
    print(model, gp.get_trainer("numpy", gp.Problem(model, rows, y)).predict_proba(params, rows[0]))

# %% [markdown]
# ## Exercise 2
#
# Write the logistic gradient. It should look very like your answer to exercise 1.


# %% tags=["exercise"]
def logistic_loss(w, b):
    z = rows @ w + b
    return np.mean(np.logaddexp(0, z) - y * z)


def logistic_gradient(w, b):
    return np.zeros(2), 0.0  # yours


gp.check(logistic_loss, logistic_gradient, one["W"], one["b"])

# %% [markdown]
# ## Solutions


# %% tags=["solution"]
def gradient_solved(W, b):
    dz = (softmax(X @ W + b) - Y) / len(X)
    return X.T @ dz, dz.sum(axis=0)


gp.assert_gradient(loss, gradient_solved, W, b)


# %% tags=["solution"]
def logistic_gradient_solved(w, b):
    dz = (1 / (1 + np.exp(-(rows @ w + b))) - y) / len(y)
    return rows.T @ dz, dz.sum()


gp.assert_gradient(logistic_loss, logistic_gradient_solved, one["W"], one["b"])

# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Backpropagation through a hidden layer
#
# The classifiers of notebook 3 draw straight borders, and some data has none. Below, points are scattered about the
# four corners of a square, and opposite corners share a class. This is the *exclusive or* problem. No line has both
# corners of one class on one side, and both of the other class on the other.

# %%
# %matplotlib inline
import numpy as np

import gradparity as gp

rng = np.random.default_rng(0)
corners = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
X = np.repeat(corners, 15, axis=0) + 0.3 * rng.normal(size=(60, 2))
y = np.repeat([0, 1, 1, 0], 15)

straight = gp.compare(gp.Problem("logistic", X, y), gp.SGD(lr=0.5), steps=500, backends=[])
print(f"logistic regression: accuracy {straight.backends['numpy'].scores['train']:.0%}")

# %% [markdown]
# That is little better than tossing a coin.
#
# ## The forward pass
#
# The cure is to let the model make features of its own. A *hidden layer* computes several linear scores, here four,
# and bends each with $\tanh$. Logistic regression then works on those four numbers, in place of the two inputs.
#
# | step | shape | what it is |
# |---|---|---|
# | $A = X W + b$ | (60, 4) | four linear scores for each row |
# | $H = \tanh A$ | (60, 4) | the hidden *units* |
# | $z = H v + c$ | (60,) | one score for each row |
# | $L$, the mean of $\log(1 + e^z) - y z$ | a number | the logistic loss |
#
# The bend is essential. Without it, $z = X (W v) + (b \cdot v + c)$, which is a linear model again.

# %%
W, b = rng.normal(size=(2, 4)), np.zeros(4)
v, c = rng.normal(size=4), 0.0


def sigmoid(z):
    return np.exp(-np.logaddexp(0, -z))  # 1 / (1 + exp(-z)), without overflow


def loss(W, b, v, c):
    A = X @ W + b
    H = np.tanh(A)
    z = H @ v + c
    return np.mean(np.logaddexp(0, z) - y * z)


# %% [markdown]
# ## The backward pass
#
# We go up the table from the bottom. As in notebook 4, a bar marks an adjoint: $\bar z$ holds the slopes of $L$ with
# respect to $z$, and has its shape.
#
# **The loss.** From notebook 3, $\bar z_i = (p_i - y_i) / n$, where $p_i$ is the sigmoid of $z_i$.
#
# **The output layer.** It is a linear model whose data is $H$. So $\bar v = H^\top \bar z$ and
# $\bar c = \sum_i \bar z_i$.
#
# **Into the hidden layer.** This step is new. $H$ is not fixed data: it depends on $W$, so we need its adjoint too.
# The entry $H_{ij}$ is used only in $z_i$, where it is multiplied by $v_j$. So
#
# $$\bar H_{ij} = \bar z_i v_j$$
#
# Each unit is blamed for a row's error in proportion to its say in that row's score. A table of all such products is
# an *outer product*, `np.outer`.
#
# **Through the bend.** $H_{ij}$ depends only on $A_{ij}$. So each adjoint is multiplied by the slope of $\tanh$ at
# its own entry, and the derivative of $\tanh a$ is $1 - \tanh^2 a$.
#
# **The first layer.** It is linear again, with a column for each unit: $\bar W = X^\top \bar A$. The bias $b$ was
# added to every row, so $\bar b$ is the sum of the rows of $\bar A$.
#
# ## Exercise 1
#
# The output layer is done. Carry the adjoint through the bend. Notice that `dv` and `dc` are right whatever you write
# there: a slip spoils only what comes after it in the backward pass.


# %% tags=["exercise"]
def gradient(W, b, v, c):
    A = X @ W + b
    H = np.tanh(A)
    z = H @ v + c

    dz = (sigmoid(z) - y) / len(y)
    dv = H.T @ dz
    dc = np.sum(dz)
    dH = np.outer(dz, v)
    dA = dH  # yours to change
    dW = X.T @ dA
    db = np.sum(dA, axis=0)
    return dW, db, dv, dc


gp.hint(loss, gradient, W, b, v, c, wrt=["W", "b", "v", "c"])

# %% [markdown]
# ## Training
#
# gradparity has this network built in, as `"mlp"`, for *multilayer perceptron*. We train it with the rate and the
# number of steps that logistic regression had.

# %%
problem = gp.Problem("mlp", X, y, hidden=(4,), activation="tanh", output="logistic")
result = gp.compare(problem, gp.SGD(lr=0.5), steps=500, backends=[])
print(f"one hidden layer: accuracy {result.backends['numpy'].scores['train']:.0%}")
gp.figures(result)["decision regions"]

# %% [markdown]
# Now every training point is on its own side. The borders are no longer one straight line: each unit is a soft step
# across some line, and the output layer adds those steps up.
#
# ## Why the weights start at random
#
# Our linear models started from zeros. Look at what the backward pass does with those. If $v = 0$, then $\bar H = 0$,
# and nothing reaches $W$. If $W$ and $b$ are 0, then $H = 0$, and so $\bar v = 0$. Neither layer can move until the
# other has.
#
# Starting every weight at the same other value is little better. The cell trains from both starts, and prints the
# first layer's weights, with a column for each unit.

# %%
trainer = gp.get_trainer("numpy", problem)
for value in (0.0, 0.5):
    start = {name: np.full(shape, value) for name, shape in problem.shapes.items()}
    run = trainer.fit(gp.SGD(lr=0.5), steps=500, params=start)
    accuracy = gp.score(problem, trainer.predict(run.params, X))
    print(f"from {value}: accuracy {accuracy:.0%}")
    print(run.params["W1"].round(3))

# %% [markdown]
# From zeros, the weights have not moved. From 0.5 they have, but the four columns are the same. Equal units get equal
# gradients, so they stay equal, and four of them can do no more than one. Random weights break that tie.
#
# ## Exercise 2
#
# Now the network has three outputs, the units are *ReLUs*, $H = \max(A, 0)$, and the loss is a squared error. Two
# lines are yours.
#
# - `V` is a matrix, so $H_{ij}$ is used in every output of row $i$, and gets a share from each:
#   $\bar H_{ij} = \sum_k \bar Z_{ik} V_{jk}$. Write that as a matrix product. There are three units too, so shapes
#   will not warn you of a slip.
# - What is the slope of $\max(a, 0)$ where $a$ is positive, and where it is negative?

# %% tags=["exercise"]
U, V, targets = rng.normal(size=(2, 3)), rng.normal(size=(3, 3)), rng.normal(size=(60, 3))


def relu_loss(U, V):
    A = X @ U
    H = np.maximum(A, 0)
    Z = H @ V
    return np.sum((Z - targets) ** 2)


def relu_gradient(U, V):
    A = X @ U
    H = np.maximum(A, 0)
    Z = H @ V

    dZ = 2 * (Z - targets)
    dV = H.T @ dZ
    dH = dZ @ V  # yours to change
    dA = dH  # yours to change
    dU = X.T @ dA
    return dU, dV


gp.hint(relu_loss, relu_gradient, U, V, wrt=["U", "V"])

# %% [markdown]
# ## Summing up
#
# - A hidden layer is a linear step and a bend. It lets the model learn its own features.
# - Going back, a linear step gives two things: the gradient of its weights, and the adjoint of its input, which is
#   passed on.
# - A bend multiplies the adjoint by its slope, entry by entry.
# - A deeper network only repeats those two steps. Its weights must start out different from each other.

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** The forward pass has already computed $\tanh A$, so the slope is `1 - H**2`.


# %% tags=["solution"]
def gradient_solved(W, b, v, c):
    A = X @ W + b
    H = np.tanh(A)
    z = H @ v + c

    dz = (sigmoid(z) - y) / len(y)
    dv = H.T @ dz
    dc = np.sum(dz)
    dH = np.outer(dz, v)
    dA = dH * (1 - H**2)
    dW = X.T @ dA
    db = np.sum(dA, axis=0)
    return dW, db, dv, dc


gp.assert_gradient(loss, gradient_solved, W, b, v, c)

# %% [markdown] tags=["solution"]
# **Exercise 2.** The sum runs over the second index of `V`, so it needs `V.T`. A ReLU passes the adjoint on where its
# input was positive, and stops it elsewhere.


# %% tags=["solution"]
def relu_gradient_solved(U, V):
    A = X @ U
    H = np.maximum(A, 0)
    Z = H @ V

    dZ = 2 * (Z - targets)
    dV = H.T @ dZ
    dH = dZ @ V.T
    dA = dH * (A > 0)
    dU = X.T @ dA
    return dU, dV


gp.assert_gradient(relu_loss, relu_gradient_solved, U, V)

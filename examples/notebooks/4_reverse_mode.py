# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Reverse mode, by hand and in three frameworks
#
# Until now, each new loss needed a new derivation. That will not do for a model with hundreds of steps. *Reverse
# mode*, also called *backpropagation*, is a way of laying out the chain rule so that it takes no ingenuity. PyTorch,
# JAX and TensorFlow all use it, and here we do it by hand first.
#
# ## The idea, on single numbers
#
# Split the loss into single operations, and run them, keeping every value. This is the *forward pass*. For
# $L = (ab + 1)^2$ at $a = 2$ and $b = 3$:
#
# $$u = ab = 6 \qquad v = u + 1 = 7 \qquad L = v^2 = 49$$
#
# Now ask of each value: if it grew by a little, how much would $L$ grow? That slope is the value's *adjoint*, written
# with a bar: $\bar v = \partial L / \partial v$. In code it is `dv`. The *backward pass* finds the adjoints from last
# to first:
#
# 1. $\bar L = 1$, since $L$ grows just as fast as itself.
# 2. $L = v^2$, so $\bar v = \bar L \cdot 2v = 14$.
# 3. $v = u + 1$, so $\bar u = \bar v \cdot 1 = 14$.
# 4. $u = ab$, so $\bar a = \bar u \cdot b = 42$ and $\bar b = \bar u \cdot a = 28$.
#
# Each step looks at one operation only. It takes the adjoint of the result, and multiplies by that operation's own
# slope. And one pass gave the slopes for both inputs.
#
# ## The rules
#
# So all that we need is a rule for each kind of operation. For arrays, the first four work entry by entry.
#
# | forward | backward |
# |---|---|
# | $u = x + y$ | $\bar x = \bar u$, $\bar y = \bar u$ |
# | $u = x y$ | $\bar x = \bar u y$, $\bar y = \bar u x$ |
# | $u = x^2$ | $\bar x = 2 x \bar u$ |
# | $u = \tanh x$ | $\bar x = \bar u (1 - u^2)$ |
# | $u = X w$ | $\bar w = X^\top \bar u$ |
# | $u = \sum_i x_i$ | $\bar x_i = \bar u$ |
#
# $\tanh$ is an S-shaped curve from $-1$ to 1, and its derivative is $1 - \tanh^2 x$. The loss below is a linear model
# with $\tanh$ on its output.

# %%
import numpy as np
from IPython.display import display

import gradparity as gp

X = np.array([[1.0, 2.0], [0.5, -1.0], [2.0, 0.0]])
y = np.array([0.5, -0.5, 1.0])
w = np.array([0.1, 0.2])


def loss(w):
    z = X @ w
    h = np.tanh(z)
    residual = h - y
    return np.sum(residual**2)


# %% [markdown]
# ## Exercise 1
#
# The backward pass has one line for each line of the loss, from the last to the first. One of them does not follow
# its rule. Find it and mend it.


# %% tags=["exercise"]
def gradient(w):
    z = X @ w
    h = np.tanh(z)
    residual = h - y

    dresidual = 2 * residual
    dh = dresidual
    dz = dh * (1 - h)
    return X.T @ dz


gp.hint(loss, gradient, w)

# %% [markdown]
# ## The same in each framework
#
# A framework holds such a table of rules, and applies it for you. This is *automatic differentiation*. It takes no
# small nudges, so its slopes are exact but for rounding. The three differ in how they learn which operations you ran:
#
# - **PyTorch** records every operation on a tensor that has `requires_grad=True`. `backward()` walks the record, and
#   leaves the answer in `.grad`.
# - **JAX** turns a function into another: `jax.grad(f)` is the function that gives the gradient of `f`.
# - **TensorFlow** records what happens inside a `GradientTape`, and you then ask the tape.
#
# The first line of the output comes from nudging each weight. There is one more for each framework that you have
# installed. TensorFlow may also log some messages as it starts.

# %%
nudged = [(loss(w + step) - loss(w - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
print("nudging   ", np.array(nudged))

if "torch" in gp.installed_backends():
    import torch

    leaf = torch.tensor(w, requires_grad=True)
    value = torch.sum((torch.tanh(torch.tensor(X) @ leaf) - torch.tensor(y)) ** 2)
    value.backward()
    print("PyTorch   ", leaf.grad.numpy())

if "jax" in gp.installed_backends():
    import jax
    import jax.numpy as jnp

    def jax_loss(w):
        return jnp.sum((jnp.tanh(X @ w) - y) ** 2)

    with jax.enable_x64(True):  # JAX would otherwise round to float32
        print("JAX       ", jax.grad(jax_loss)(w))

if "tensorflow" in gp.installed_backends():
    import tensorflow as tf

    variable = tf.Variable(w)
    with tf.GradientTape() as tape:
        value = tf.reduce_sum((tf.tanh(tf.linalg.matvec(X, variable)) - y) ** 2)
    print("TensorFlow", tape.gradient(value, variable).numpy())

# %% [markdown]
# The gradients agree, and your mended `gradient(w)` gives the same two numbers.
#
# `gp.explain` lets you step through both passes. Going forward, look at each value and its shape. Going back, see
# that each adjoint has the shape of its value, and compare the adjoints with `dresidual`, `dh` and `dz` in your code.

# %%
gp.explain(loss, w)

# %% [markdown]
# ## A value that is used twice
#
# If a value feeds two operations, a nudge to it reaches the loss along both paths, and the effects add up. So its
# adjoint is the *sum* of the shares that come back.
#
# Take $u = x \cdot x$. The rule for a product sends $\bar u x$ back to the left factor, and $\bar u x$ to the right.
# Both are $x$, which gets $2 x \bar u$. We have just found the rule for a square.
#
# ## Exercise 2
#
# Here `z` is used twice: in the product, and inside $\tanh$. The cell has the share from the product. The other comes
# back through `h`. Find the adjoint of `h` first, and then apply the rule for $\tanh$.


# %% tags=["exercise"]
def gated(w):
    z = X @ w
    h = np.tanh(z)
    return np.sum(z * h)


def gated_gradient(w):
    z = X @ w
    h = np.tanh(z)
    dz = h  # yours to change
    return X.T @ dz


gp.hint(gated, gated_gradient, w)

# %% [markdown]
# ## Summing up
#
# - The forward pass keeps its values. The backward pass visits the same operations in reverse, starting from an
#   adjoint of 1.
# - Each operation needs only its own rule, its own values and the adjoint of its result.
# - A value that is used more than once gets the sum of its shares.
# - The frameworks do the same thing, and in notebook 6 we build a small one.

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** The line for $\tanh$ had lost its square: the slope is $1 - h^2$.


# %% tags=["solution"]
def gradient_solved(w):
    z = X @ w
    h = np.tanh(z)
    residual = h - y

    dresidual = 2 * residual
    dh = dresidual
    dz = dh * (1 - h**2)
    return X.T @ dz


gp.assert_gradient(loss, gradient_solved, w)

# %% [markdown] tags=["solution"]
# **Exercise 2.** The product sends `h` back to `z`, and `z` back to `h`. That second share then passes through
# $\tanh$. The work is so mechanical that a program can write it out, and `gp.derive` does: compare its version with
# ours.


# %% tags=["solution"]
def gated_gradient_solved(w):
    z = X @ w
    h = np.tanh(z)
    dh = z
    dz = h + dh * (1 - h**2)
    return X.T @ dz


display(gp.derive(gated, w))
gp.assert_gradient(gated, gated_gradient_solved, w)

# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Reverse mode, by hand and in three frameworks
#
# Split a loss into single operations. The *adjoint* of a value $v$ is $\bar v = \partial L / \partial v$. The loss's
# own adjoint is 1, and each operation turns its result's adjoint into its arguments':
#
# | forward | backward |
# |---|---|
# | $u = x + y$ | $\bar x = \bar u$, $\bar y = \bar u$ |
# | $u = x y$ | $\bar x = \bar u y$, $\bar y = \bar u x$ |
# | $u = \tanh x$ | $\bar x = \bar u (1 - u^2)$ |
# | $u = X w$ | $\bar w = X^\top \bar u$ |
# | $u = \sum_i x_i$ | $\bar x_i = \bar u$ |
#
# A value that is used twice gets the sum of two shares.

# %%
import numpy as np

import gradparity as gp

X, y, w = np.array([[1.0, 2.0], [0.5, -1.0], [2.0, 0.0]]), np.array([0.5, -0.5, 1.0]), np.array([0.1, 0.2])


def loss(w):
    z = X @ w
    h = np.tanh(z)
    residual = h - y
    return np.sum(residual**2)


# %% [markdown]
# ## Exercise 1
#
# Write the backward pass, one line for each line of the loss, from the last to the first.


# %% tags=["exercise"]
def gradient(w):
    h = np.tanh(X @ w)
    dresidual = 2 * (h - y)
    dh = dresidual
    dz = dh  # yours
    return X.T @ dz


gp.check(loss, gradient, w)

# %% [markdown]
# ## The same in each framework
#
# PyTorch records a graph as the code runs. JAX transforms a function into another. TensorFlow records on a tape.

# %%
if "torch" in gp.installed_backends():
    import torch

    leaf = torch.tensor(w, requires_grad=True)
    torch.sum((torch.tanh(torch.tensor(X) @ leaf) - torch.tensor(y)) ** 2).backward()
    print("PyTorch   ", leaf.grad.numpy())

if "jax" in gp.installed_backends():
    import jax
    import jax.numpy as jnp

    with jax.enable_x64(True):
        print("JAX       ", jax.grad(lambda w: jnp.sum((jnp.tanh(X @ w) - y) ** 2))(w))

if "tensorflow" in gp.installed_backends():
    import tensorflow as tf

    variable = tf.Variable(w)
    with tf.GradientTape() as tape:
        value = tf.reduce_sum((tf.tanh(tf.linalg.matvec(X, variable)) - y) ** 2)
    print("TensorFlow", tape.gradient(value, variable).numpy())

# %% [markdown]
# Step through it, and see each framework's adjoints and what it recorded.

# %%
gp.explain(loss, w)

# %% [markdown]
# ## Exercise 2
#
# Here `z` is used twice. The cell has one of its two shares.


# %% tags=["exercise"]
def gated(w):
    z = X @ w
    return np.sum(z * np.tanh(z))


def gated_gradient(w):
    z = X @ w
    dz = np.tanh(z)  # and yours
    return X.T @ dz


gp.check(gated, gated_gradient, w)

# %% [markdown]
# ## Solutions


# %% tags=["solution"]
def gradient_solved(w):
    h = np.tanh(X @ w)
    dh = 2 * (h - y)
    dz = dh * (1 - h**2)
    return X.T @ dz


gp.assert_gradient(loss, gradient_solved, w)

# %% tags=["solution"]
written_out = gp.derive(gated, w)
print(written_out)
gp.assert_gradient(gated, written_out.function, w)

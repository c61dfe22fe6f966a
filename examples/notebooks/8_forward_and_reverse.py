# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Forward mode against reverse mode
#
# Why does backpropagation go backwards? The chain rule can be run forwards just as well, and gives the same numbers.
# The difference is the cost, and in this notebook we count it.
#
# ## Forward mode
#
# Pick one input, and imagine it growing at a speed of 1. Every value computed from it then changes at some speed too,
# called its *tangent* and written with a dot. We can work the tangents out beside the values. Take $L = (ab + 1)^2$
# at $a = 2$ and $b = 3$, as in notebook 4, and let $a$ move: $\dot a = 1$ and $\dot b = 0$.
#
# | value | tangent |
# |---|---|
# | $u = ab = 6$ | $\dot u = \dot a b + a \dot b = 3$ |
# | $v = u + 1 = 7$ | $\dot v = \dot u = 3$ |
# | $L = v^2 = 49$ | $\dot L = 2 v \dot v = 42$ |
#
# So $\partial L / \partial a = 42$, as reverse mode found. But for $\partial L / \partial b$ we must start again,
# with $\dot a = 0$ and $\dot b = 1$. Reverse mode gave both in one pass.
#
# - One pass of forward mode tells how **one input** moves **every output**.
# - One pass of reverse mode tells how **one output** depends on **every input**.
#
# ## The Jacobian
#
# A function with $n$ inputs and $m$ outputs has $m \times n$ slopes. The table of them, with a row for each output
# and a column for each input, is the *Jacobian* $J$. A gradient is a Jacobian with one row.
#
# For a chain of layers, the chain rule says that their Jacobians multiply: $J = J_3 J_2 J_1$. The two modes work
# through this product from its two ends.
#
# - Forward mode takes a tangent $t$ and computes $J_3 (J_2 (J_1 t))$. This is a *Jacobian-vector product*, or JVP. If
#   $t$ is 1 in one place and 0 elsewhere, it is a column of $J$.
# - Reverse mode takes an adjoint $g$ and computes $J_1^\top (J_2^\top (J_3^\top g))$, a *vector-Jacobian product*, or
#   VJP. The same kind of $g$ gives a row of $J$.
#
# Our layers are $h = \tanh(W x)$. Output $i$ has the slope $(1 - h_i^2) W_{ij}$ with respect to input $j$. Both modes
# below make their products with `Meter.times`, which counts them: a matrix times a vector takes one multiplication
# for each entry of the matrix.

# %%
import itertools

import numpy as np

import gradparity as gp

rng = np.random.default_rng(0)


def random_weights(widths):
    return [rng.normal(size=(after, before)) / np.sqrt(before) for before, after in itertools.pairwise(widths)]


def layer_jacobians(weights, x):
    jacobians = []
    for W in weights:
        x = np.tanh(W @ x)
        jacobians.append((1 - x**2)[:, None] * W)
    return jacobians


class Meter:
    def __init__(self):
        self.multiplications = 0

    def times(self, matrix, vector):
        self.multiplications += matrix.size
        return matrix @ vector


def by_forward_mode(jacobians, meter):
    columns = []
    for tangent in np.eye(jacobians[0].shape[1]):  # one pass for each input
        for jacobian in jacobians:
            tangent = meter.times(jacobian, tangent)
        columns.append(tangent)
    return np.array(columns).T


def by_reverse_mode(jacobians, meter):
    rows = []
    for adjoint in np.eye(jacobians[-1].shape[0]):  # one pass for each output
        for jacobian in reversed(jacobians):
            adjoint = meter.times(jacobian.T, adjoint)
        rows.append(adjoint)
    return np.array(rows)


weights, x = random_weights([3, 4, 4, 2]), rng.normal(size=3)
jacobians = layer_jacobians(weights, x)
print("forward mode", by_forward_mode(jacobians, Meter()).round(4), sep="\n")
print("reverse mode", by_reverse_mode(jacobians, Meter()).round(4), sep="\n")

# %% [markdown]
# With three inputs and two outputs, the Jacobian is 2 by 3. Forward mode built it from three columns and reverse mode
# from two rows, and they agree.
#
# ## Counting the cost
#
# Now we keep two hidden layers of 20 units, and vary the numbers of inputs and outputs. The counts leave out the
# values and the layers' own slopes, which both modes need alike.

# %%
print("inputs  outputs  one pass   forward   reverse")
for inputs, outputs in ((1, 1), (10, 1), (100, 1), (1000, 1), (1, 100), (20, 20)):
    chain = layer_jacobians(random_weights([inputs, 20, 20, outputs]), rng.normal(size=inputs))
    forward, reverse = Meter(), Meter()
    assert np.allclose(by_forward_mode(chain, forward), by_reverse_mode(chain, reverse))
    one_pass = sum(jacobian.size for jacobian in chain)
    print(f"{inputs:6} {outputs:8} {one_pass:9,} {forward.multiplications:10,} {reverse.multiplications:8,}")

# %% [markdown]
# One pass costs the same in either direction, because it meets each matrix once. That is also the number of
# multiplications in the network's own products `W @ x`. What differs is the *number* of passes. In every row, the
# forward count is one pass times the inputs, and the reverse count is one pass times the outputs.
#
# With 1,000 inputs and one output, that is 20,420,000 multiplications against 20,420. With one input and 100 outputs,
# forward mode wins, by 100 times. With as many inputs as outputs, they tie.
#
# Training is the first case. The inputs are all the weights, perhaps millions, and the output is one loss. That is
# why backpropagation goes backwards.
#
# ## What reverse mode pays
#
# It pays in memory. A tangent travels with its value, so forward mode could forget each layer as soon as it has
# passed it. Reverse mode needs the first layer's values last, so it must keep them all. For 100 layers of 20 units,
# it keeps 2,000 values, where forward mode carries 20 values and 20 tangents from one layer to the next.
#
# ## In a framework
#
# Frameworks do not build each layer's Jacobian, as we did. They have a rule for each operation that gives the product
# directly. The JVP is `jax.jvp`, `torch.func.jvp` or `tf.autodiff.ForwardAccumulator`. JAX also has our two loops, as
# `jacfwd` and `jacrev`. If it is installed, the cell prints the 2 by 3 matrix from above twice more.

# %%
if "jax" in gp.installed_backends():
    import jax

    def network(x):
        for W in weights:
            x = jax.numpy.tanh(W @ x)
        return x

    with jax.enable_x64(True):
        print("jacfwd", np.array(jax.jit(jax.jacfwd(network))(x)).round(4), sep="\n")
        print("jacrev", np.array(jax.jit(jax.jacrev(network))(x)).round(4), sep="\n")

# %% [markdown]
# ## Exercise 1
#
# Write such a direct rule. The function is $u = M x$, then $s = \sin u$, and then the product $u s$, entry by entry.
# The tangent goes through those steps in the same order. The first step is linear, so the tangent gets the same
# treatment as the value, and the last is the product rule. The sine is not linear. How fast does $s$ change, if $u$
# changes at the speed $\dot u$?

# %% tags=["exercise"]
M = rng.normal(size=(4, 3))


def wave(x):
    u = M @ x
    s = np.sin(u)
    return u * s


def wave_jvp(x, tangent):
    u = M @ x
    s = np.sin(u)
    u_dot = M @ tangent
    s_dot = np.sin(u) * u_dot  # yours to change
    return u_dot * s + u * s_dot


gp.hint(wave, wave_jvp, x, derivative="jvp")

# %% [markdown]
# ## Exercise 2
#
# Now write the VJP of the same function. `upstream` is the adjoint of the output, and the steps come in the opposite
# order. Where forward mode added two terms at the product, reverse mode adds two shares at `u`, which is used twice.
# The cell has the share that comes straight from the product.


# %% tags=["exercise"]
def wave_vjp(x, upstream):
    u = M @ x
    s = np.sin(u)
    du = upstream * s  # yours to change
    return M.T @ du


gp.hint(wave, wave_vjp, x, derivative="vjp")

# %% [markdown]
# ## Summing up
#
# | | forward mode | reverse mode |
# |---|---|---|
# | carries | tangents, beside the values | adjoints, after the values |
# | one pass gives | $J t$, such as a column | $J^\top g$, such as a row |
# | passes for all of $J$ | one for each input | one for each output |
# | keeps | the current values | the values of every step |
# | suits | few inputs | few outputs, such as a loss |

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** The tangent is multiplied by the slope of the sine, taken at the value: $\dot s = \dot u \cos u$.


# %% tags=["solution"]
def wave_jvp_solved(x, tangent):
    u = M @ x
    s = np.sin(u)
    u_dot = M @ tangent
    s_dot = np.cos(u) * u_dot
    return u_dot * s + u * s_dot


gp.assert_gradient(wave, wave_jvp_solved, x, derivative="jvp")

# %% [markdown] tags=["solution"]
# **Exercise 2.** The product sends a share to `s` too, and the sine passes that on to `u`. The two answers can test
# each other: $g \cdot (J t)$ and $(J^\top g) \cdot t$ are the same number, for any $t$ and $g$.


# %% tags=["solution"]
def wave_vjp_solved(x, upstream):
    u = M @ x
    s = np.sin(u)
    ds = upstream * u
    du = upstream * s + ds * np.cos(u)
    return M.T @ du


t, g = rng.normal(size=3), rng.normal(size=4)
print(f"{g @ wave_jvp_solved(x, t):.10f} and {wave_vjp_solved(x, g) @ t:.10f}")
gp.assert_gradient(wave, wave_vjp_solved, x, derivative="vjp")

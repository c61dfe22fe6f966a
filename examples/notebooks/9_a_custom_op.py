# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Writing a custom op
#
# A framework differentiates your code one operation at a time, by its own rules. Now and then you need to give it a
# rule of yours: the function calls code that the framework cannot see into, or you know a formula that is cheaper or
# safer. A function that comes with its own backward rule is a *custom op*.
#
# ## When the chain rule is not enough
#
# *Softplus*, $\log(1 + e^x)$, is a smooth version of $\max(x, 0)$. For a large $x$ it is almost exactly $x$, with a
# slope of 1. Here is what reverse mode does with it, step by step.

# %%
import numpy as np

import gradparity as gp

x = np.array([-2.0, 0.0, 3.0, 800.0])

with np.errstate(over="ignore", invalid="ignore"):
    e = np.exp(x)
    total = 1 + e
    value = np.log(total)

    dtotal = 1 / total
    de = dtotal
    dx = de * e
print("value:", value.round(3).tolist())
print("slope:", dx.round(3).tolist())

# %% [markdown]
# Look at the last number of each line. $e^{800}$ is too large for a float, and becomes infinity. Going back,
# `1 / total` is 0, and 0 times infinity is NaN, "not a number". Every rule was right, and the answer is useless. One
# NaN in a gradient soon spreads to all the weights.
#
# We can do what the engine cannot, and simplify. Write $s$ for the output, so that $e^s = 1 + e^x$. Then
#
# $$\frac{ds}{dx} = \frac{e^x}{1 + e^x} = \frac{e^x}{e^s} = e^{x - s}$$
#
# Since $s$ is never less than $x$, this cannot overflow. For $s$ itself, `np.logaddexp(0, x)` is safe.
#
# ## The two halves of an op
#
# - The **forward** half takes the inputs and returns the output. It also saves what the other half will need, in a
#   *cache*.
# - The **backward** half takes the cache and the *upstream*, which is the adjoint of the output. It returns the
#   adjoint of each input, in that input's shape.
#
# The op does not know what loss it is part of. All that it needs to know of the rest of the model is in the upstream,
# and the chain rule says to multiply by it.


# %%
def softplus_forward(x):
    out = np.logaddexp(0, x)
    return out, (x, out)


def softplus_backward(upstream, cache):
    x, out = cache
    return upstream * np.exp(x - out)


value, cache = softplus_forward(x)
print("value:", value.round(3).tolist())
print("slope:", softplus_backward(np.ones(4), cache).round(3).tolist())
gp.check(softplus_forward, softplus_backward, x)

# %% [markdown]
# The first three entries are as before, and the last now has the value 800 and the slope 1.
#
# ## The upstream matters
#
# It is tempting to test an op by summing its output and looking at the gradient. But a sum sends back an upstream of
# all ones, so a rule that forgets the upstream passes.


# %%
def forgetful_backward(upstream, cache):
    x, out = cache
    return np.exp(x - out)


print("slope:", forgetful_backward(np.ones(4), cache).round(3).tolist())
gp.check(softplus_forward, forgetful_backward, x, derivative="vjp")

# %% [markdown]
# The slopes are the same as before, and the report says WRONG. `gp.check` sends back a random upstream, which stands
# for whatever might follow the op in a real model. Code that ignores its upstream does not look like a backward half,
# so we say that it is one with `derivative="vjp"`, the vector-Jacobian product of notebook 8.
#
# ## In the frameworks
#
# Each framework wants the same two halves, and differs only in where the cache goes. None of them tests your rule: a
# wrong one is used without a word. So we check each op, with `None` for the gradient, which means "the one that the
# framework computes". Each cell below prints the slopes and a verdict, or nothing if you lack its framework.
#
# **PyTorch** has a class with two static methods. The cache goes on `ctx`, and you call the op by `.apply`.

# %%
if "torch" in gp.installed_backends():
    import torch

    class Softplus(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            out = torch.logaddexp(torch.zeros_like(x), x)
            ctx.save_for_backward(x, out)
            return out

        @staticmethod
        def backward(ctx, upstream):
            x, out = ctx.saved_tensors
            return upstream * torch.exp(x - out)

    leaf = torch.tensor(x, requires_grad=True)
    Softplus.apply(leaf).sum().backward()
    print(leaf.grad.numpy().round(3), gp.check(Softplus.apply, None, leaf).verdict)

# %% [markdown]
# **JAX** takes two functions, much like our NumPy pair. The cache comes first, and the backward half returns a tuple,
# with an adjoint for each input.

# %%
if "jax" in gp.installed_backends():
    import jax
    import jax.numpy as jnp

    @jax.custom_vjp
    def jax_softplus(x):
        return jnp.logaddexp(0, x)

    def jax_forward(x):
        out = jax_softplus(x)
        return out, (x, out)

    def jax_backward(cache, upstream):
        x, out = cache
        return (upstream * jnp.exp(x - out),)

    jax_softplus.defvjp(jax_forward, jax_backward)

    with jax.enable_x64(True):
        slopes = jax.grad(lambda x: jax_softplus(x).sum())(x)
        print(np.array(slopes).round(3), gp.check(jax_softplus, None, jnp.array(x)).verdict)

# %% [markdown]
# **TensorFlow** has the forward half return the backward half. That inner function can see `x` and `out`, so it needs
# no cache.

# %%
if "tensorflow" in gp.installed_backends():
    import tensorflow as tf

    @tf.custom_gradient
    def tf_softplus(x):
        out = tf.maximum(x, 0) + tf.math.log1p(tf.exp(-tf.abs(x)))  # a safe form of log(1 + exp(x))

        def backward(upstream):
            return upstream * tf.exp(x - out)

        return out, backward

    variable = tf.Variable(x)
    with tf.GradientTape() as tape:
        summed = tf.reduce_sum(tf_softplus(variable))
    print(tape.gradient(summed, variable).numpy().round(3), gp.check(tf_softplus, None, tf.constant(x)).verdict)

# %% [markdown]
# All three frameworks have a softplus of their own, which you should use in real work. The wrapping is the same for
# any op, so the exercises are in NumPy.
#
# ## Exercise 1
#
# This op has a parameter: it computes $\tanh(k x)$, where $k$ is a single number that sets the steepness. The
# backward half must return two adjoints. `dproduct` is that of the product $k x$, and is right. Note that the one $k$
# is used by every entry of $x$.

# %% tags=["exercise"]
point = np.array([0.5, -1.0, 2.0])


def steep_forward(x, k):
    out = np.tanh(k * x)
    return out, (x, k, out)


def steep_backward(upstream, cache):
    x, k, out = cache
    dproduct = upstream * (1 - out**2)
    dx = dproduct * k
    dk = np.mean(dproduct * x)  # yours to change
    return dx, dk


gp.hint(steep_forward, steep_backward, point, 1.5, derivative="vjp")

# %% [markdown]
# ## Exercise 2
#
# So far each output has depended on one entry of $x$. This op scales a vector to length 1: $u = x / r$, with
# $r = \sqrt{\sum_j x_j^2}$. Every entry moves $r$, and so moves every output.
#
# $x$ is used twice, so it gets two shares. One comes from the top of the fraction. The other is the adjoint of $r$
# times $\partial r / \partial x_j = x_j / r = u_j$. The last line adds the two.
#
# The adjoint of $r$ is yours. Find $\partial u_i / \partial r$, multiply by the upstream, and sum over $i$.


# %% tags=["exercise"]
def unit_forward(x):
    length = np.sqrt(np.sum(x**2))
    out = x / length
    return out, (out, length)


def unit_backward(upstream, cache):
    out, length = cache
    dlength = np.sum(upstream)  # yours to change
    dx = upstream / length + dlength * out
    return dx


gp.hint(unit_forward, unit_backward, point, derivative="vjp")

# %% [markdown]
# ## Summing up
#
# - A custom op is a forward half, a backward half, and a cache between them.
# - The backward half turns the upstream into an adjoint for each input, shaped like that input.
# - Simplifying by hand can avoid an overflow that the chain rule walks into.
# - A framework believes any rule that you give it. Check yours, with an upstream that is not all ones.

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** The slope of $k x_i$ with respect to $k$ is $x_i$, and $k$ gets the sum of the shares from all the
# entries.


# %% tags=["solution"]
def steep_backward_solved(upstream, cache):
    x, k, out = cache
    dproduct = upstream * (1 - out**2)
    dx = dproduct * k
    dk = np.sum(dproduct * x)
    return dx, dk


gp.assert_gradient(steep_forward, steep_backward_solved, point, 1.5)

# %% [markdown] tags=["solution"]
# **Exercise 2.** $\partial u_i / \partial r = -x_i / r^2 = -u_i / r$. The second share takes away the part of the
# first that points along $x$. That makes sense: stretching $x$ does not change $u$.


# %% tags=["solution"]
def unit_backward_solved(upstream, cache):
    out, length = cache
    dlength = -np.sum(upstream * out) / length
    dx = upstream / length + dlength * out
    return dx


gp.assert_gradient(unit_forward, unit_backward_solved, point)

# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Build a tiny autograd engine
#
# In notebook 4 we wrote backward passes by hand, and it was mechanical work: go through the operations in reverse,
# and apply a rule to each. A program that does this for us is an *autograd engine*. We will build one for single
# numbers, in about 30 lines, and hold it against PyTorch, JAX and TensorFlow.
#
# It has three parts: a record of what was computed, a rule for each operation, and a walk back along the record.
#
# ## The record
#
# A plain float forgets where it came from. So we wrap each number in an `Entry`, and list the entries in the order in
# which they are made. That list is called a *tape*.
#
# What must an entry remember? Going back, an operation multiplies its result's adjoint by its own slope, once for
# each input. So it is enough to keep the inputs, each with that *local slope*. We can work the slopes out at once,
# while the values are at hand:
#
# | result | inputs | local slopes |
# |---|---|---|
# | $a + b$ | $a$, $b$ | $1$, $1$ |
# | $a b$ | $a$, $b$ | $b$, $a$ |
# | $\sin a$ | $a$ | $\cos a$ |
#
# Python turns `a + b` into `a.__add__(b)`, and `a * b` into `a.__mul__(b)`. By writing those two methods, we make
# ordinary arithmetic record itself.

# %%
import numpy as np

import gradparity as gp


class Entry:
    def __init__(self, tape, name, value, links=()):
        self.tape = tape
        self.name = name
        self.value = value
        self.links = links  # pairs of an input and the local slope with respect to it
        self.position = len(tape)
        tape.append(self)

    def __add__(self, other):
        return Entry(self.tape, "add", self.value + other.value, [(self, 1.0), (other, 1.0)])

    def __mul__(self, other):
        return Entry(self.tape, "multiply", self.value * other.value, [(self, other.value), (other, self.value)])


def sine(a):
    return Entry(a.tape, "sine", np.sin(a.value), [(a, np.cos(a.value))])


# %% [markdown]
# Let us record $f(x, y) = \sin(xy) + x$ at $x = 2$ and $y = 3$. The function takes its `sin` as an argument, so that
# the very same code can run on each framework later.


# %%
def f(x, y, sin):
    return sin(x * y) + x


tape = []
result = f(Entry(tape, "x", 2.0), Entry(tape, "y", 3.0), sine)
for entry in tape:
    links = [f"entry {source.position} with slope {slope:.3f}" for source, slope in entry.links]
    print(f"{entry.position}: {entry.name:8} = {entry.value:6.3f}  ", ", ".join(links))

# %% [markdown]
# There are five entries: two inputs and three operations. Look at entry 2. Its slope with respect to $x$ is 3, the
# value of $y$, and the other way round. Notice too that entry 0 is used twice, by entries 2 and 4, and that every
# link points to an *earlier* entry.
#
# ## The walk back
#
# Start with an adjoint of 1 for the result, and 0 for everything else. Then take the entries from last to first. Each
# sends a share to each of its inputs: its own adjoint times the local slope.
#
# Two details make this right.
#
# - **The order.** An entry must have all of its shares before it passes any on. Everything that uses it comes later
#   on the tape, so in reverse order it does.
# - **The `+=`.** An entry that is used twice gets two shares, and they must add up.


# %%
def adjoints_of(result):
    adjoints = [0.0] * len(result.tape)
    adjoints[result.position] = 1.0
    for entry in reversed(result.tape):
        for source, slope in entry.links:
            adjoints[source.position] += adjoints[entry.position] * slope
    return adjoints


for entry, adjoint in zip(tape, adjoints_of(result), strict=True):
    print(f"{entry.position}: {entry.name:8} has the adjoint {adjoint:.3f}")
print(f"by calculus: {3 * np.cos(6) + 1:.3f} and {2 * np.cos(6):.3f}")

# %% [markdown]
# Read it from entry 4 upwards. The sum passes its 1 to the sine and to $x$. The sine passes on $\cos 6 = 0.960$. The
# product passes three times that to $x$, and twice that to $y$. The adjoints of the two inputs are the gradient, and
# they match the calculus: $\partial f / \partial x = y \cos(xy) + 1$ and $\partial f / \partial y = x \cos(xy)$.
#
# One more function hides the tape from the user, and the engine is finished.
#
# ## Against the frameworks
#
# The cell prints our gradient, and that of each framework that you have installed, with its largest gap from ours.


# %%
def gradient_of(function, *values):
    tape = []
    inputs = [Entry(tape, "input", value) for value in values]
    adjoints = adjoints_of(function(*inputs))
    return adjoints[: len(inputs)]


ours = np.array(gradient_of(lambda x, y: f(x, y, sine), 2.0, 3.0))
theirs = {}

if "torch" in gp.installed_backends():
    import torch

    point = torch.tensor([2.0, 3.0], dtype=torch.float64, requires_grad=True)
    f(point[0], point[1], torch.sin).backward()
    theirs["PyTorch"] = point.grad.numpy()

if "jax" in gp.installed_backends():
    import jax

    with jax.enable_x64(True):
        theirs["JAX"] = np.array(jax.grad(f, argnums=(0, 1))(2.0, 3.0, jax.numpy.sin))

if "tensorflow" in gp.installed_backends():
    import tensorflow as tf

    point = tf.Variable([2.0, 3.0], dtype=tf.float64)
    with tf.GradientTape() as recording:
        value = f(point[0], point[1], tf.sin)
    theirs["TensorFlow"] = recording.gradient(value, point).numpy()

print(f"{'ours':10}", ours)
for name, slopes in theirs.items():
    print(f"{name:10}", slopes, f"gap {np.abs(slopes - ours).max():.0e}")

# %% [markdown]
# Any gap is no more than rounding in the last digit. The frameworks have many more rules, and their entries hold
# whole arrays, which makes them fast. The method is the same.
#
# ## Loops come free
#
# The engine never reads our code. It sees only the operations that ran, so a loop just makes a longer tape. Here is a
# function that would be tiresome to differentiate by hand. `gp.check` tests the engine on it at several points.


# %%
def repeated(x, y, sin):
    for _ in range(5):
        x = f(x, y, sin)
    return x


def repeated_value(x, y):
    return repeated(x, y, np.sin)


def repeated_gradient(x, y):
    return gradient_of(lambda x, y: repeated(x, y, sine), x, y)


gp.check(repeated_value, repeated_gradient, 0.5, 0.3)

# %% [markdown]
# ## Exercise 1
#
# A new operation takes one rule, and the walk back stays as it is. Teach the engine the logarithm. The value is right
# already, and the local slope is not.


# %% tags=["exercise"]
def logarithm(a):
    slope = a.value  # yours to change
    return Entry(a.tape, "logarithm", np.log(a.value), [(a, slope)])


def log_value(x, y):
    return np.log(x * x + y * y)


def log_gradient(x, y):
    return gradient_of(lambda x, y: logarithm(x * x + y * y), x, y)


gp.hint(log_value, log_gradient, 2.0, 3.0, wrt=["x", "y"])

# %% [markdown]
# ## Exercise 2
#
# Division has two inputs, and so two local slopes. For each, hold the other input still. It may help to write $a / b$
# as $a b^{-1}$.


# %% tags=["exercise"]
def divide(a, b):
    by_a = 1 / b.value
    by_b = 1 / a.value  # yours to change
    return Entry(a.tape, "divide", a.value / b.value, [(a, by_a), (b, by_b)])


def ratio_value(x, y):
    return np.sin(x) / (x * x + y * y)


def ratio_gradient(x, y):
    return gradient_of(lambda x, y: divide(sine(x), x * x + y * y), x, y)


gp.hint(ratio_value, ratio_gradient, 2.0, 3.0, wrt=["x", "y"])

# %% [markdown]
# ## Where engines part
#
# Suppose that you add `abs` next. Its slope is $-1$ on the left and 1 on the right, but your rule must also give
# something at 0. The mathematics does not choose for you, and each framework's authors had to choose too. `gp.quirks`
# runs such cases on the frameworks that you have.

# %%
print(gp.quirks(word="abs at 0")[0].summary)

# %% [markdown]
# ## Summing up
#
# - An engine is a tape, a local slope for each input of each operation, and one loop in reverse.
# - It differentiates the operations that ran, so loops and branches need no rules of their own.
# - It is exactly as right as its rules are. On a kink, a rule is a choice.
#
# To go further, let `Entry` take plain numbers too, so that `x * 2.0` works. Then fit the line of notebook 1 with it.

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** The derivative of $\log a$ is $1 / a$. The engine does the rest of the chain rule.


# %% tags=["solution"]
def logarithm_solved(a):
    slope = 1 / a.value
    return Entry(a.tape, "logarithm", np.log(a.value), [(a, slope)])


def log_gradient_solved(x, y):
    return gradient_of(lambda x, y: logarithm_solved(x * x + y * y), x, y)


gp.assert_gradient(log_value, log_gradient_solved, 2.0, 3.0)

# %% [markdown] tags=["solution"]
# **Exercise 2.** With $a$ held still, the derivative of $a b^{-1}$ is $-a b^{-2}$.


# %% tags=["solution"]
def divide_solved(a, b):
    by_a = 1 / b.value
    by_b = -a.value / b.value**2
    return Entry(a.tape, "divide", a.value / b.value, [(a, by_a), (b, by_b)])


def ratio_gradient_solved(x, y):
    return gradient_of(lambda x, y: divide_solved(sine(x), x * x + y * y), x, y)


gp.assert_gradient(ratio_value, ratio_gradient_solved, 2.0, 3.0)

# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Descent on a line through two points
#
# Nearly every model in machine learning is trained in one way. We write down a number that says how badly the model
# does, called the *loss*. We work out which way the loss slopes, take a small step downhill, and repeat. That is
# *gradient descent*.
#
# Here we use it on a problem so small that we know the answer: the line $y = wx + b$ through the points (1, 2) and
# (2, 1). It has $w = -1$ and $b = 3$. With the answer known, we can watch how descent gets there, and how it fails.
#
# ## The loss
#
# For a guess at $w$ and $b$, the line misses point $i$ by the *residual* $r_i = w x_i + b - y_i$. We square the
# residuals, so that a miss above cannot cancel a miss below, and add them up:
#
# $$L(w, b) = \sum_i r_i^2 = \sum_i (w x_i + b - y_i)^2$$

# %%
# %matplotlib inline
import numpy as np

import gradparity as gp

x, y = np.array([1.0, 2.0]), np.array([2.0, 1.0])


def loss(w, b):
    return np.sum((w * x + b - y) ** 2)


print("at w = 0, b = 0: ", loss(0.0, 0.0))
print("at w = -1, b = 3:", loss(-1.0, 3.0))

# %% [markdown]
# The flat line $y = 0$ misses by 2 and by 1, so its loss is $4 + 1 = 5$. The right line has a loss of 0.
#
# ## Slopes
#
# $L$ depends on two numbers, so it has two slopes. The *partial derivative* $\partial L / \partial b$ is the ordinary
# derivative with respect to $b$, with $w$ held still. The pair $(\partial L / \partial w, \partial L / \partial b)$
# is the *gradient*.
#
# To find $\partial L / \partial b$, follow a change in $b$ to the loss, one step at a time:
#
# 1. If $b$ grows by a little, each residual grows by just as much: $\partial r_i / \partial b = 1$.
# 2. The derivative of $r_i^2$ with respect to $r_i$ is $2 r_i$.
# 3. The chain rule multiplies the two, and the derivative of a sum is the sum of the derivatives.
#
# $$\frac{\partial L}{\partial b} = \sum_i 2 r_i \cdot 1$$
#
# At $w = b = 0$ the residuals are $-2$ and $-1$, so this is $-6$. We can test that with no calculus: nudge $b$, and
# divide the change in the loss by the nudge.

# %%
nudge = 1e-6
print(f"{(loss(0.0, nudge) - loss(0.0, 0.0)) / nudge:.4f}")

# %% [markdown]
# It agrees. The slope is negative, so raising $b$ lowers the loss.
#
# ## Exercise 1
#
# Take the same three steps for $\partial L / \partial w$. Only the first changes: if $w$ grows by a little, by how
# much does $r_i$ grow?
#
# `gp.hint` grades your answer at several points. The cell says WRONG until you mend it, and quotes the line to look
# at first. If you are stuck, add `level=2` to the call for the kind of mistake. `level=3` gives the whole report,
# with the fix if one is found, so keep that for last.


# %% tags=["exercise"]
def gradient(w, b):
    residual = w * x + b - y
    dw = np.sum(2 * residual)  # yours to change
    db = np.sum(2 * residual)
    return dw, db


gp.hint(loss, gradient, 0.0, 0.0, wrt=["w", "b"])

# %% [markdown]
# ## Descent
#
# The gradient points uphill, so each step moves against it:
#
# $$w \leftarrow w - \eta \frac{\partial L}{\partial w} \qquad b \leftarrow b - \eta \frac{\partial L}{\partial b}$$
#
# The *learning rate* $\eta$ sets the length of the step. With $\eta = 0.1$, the first step should take $b$ from 0 to
# $0 - 0.1 \cdot (-6) = 0.6$. The cell uses gradparity's own gradient for this loss, so it works whether or not you
# have done the exercise. `gp.SGD` is the rule above.

# %%
problem = gp.Problem("linear", x, y, reduction="sum")
trainer = gp.get_trainer("numpy", problem)
for steps in (1, 2, 3, 100, 300):
    run = trainer.fit(gp.SGD(lr=0.1), steps)
    print(f"after {steps:3} steps: w = {run.params['W'][0]:6.3f}, b = {run.params['b']:.3f}, L = {run.losses[-1]:.3f}")

gp.figures(gp.compare(problem, gp.SGD(lr=0.1), steps=100, backends=[]))["descent path"]

# %% [markdown]
# The first step gives $b = 0.6$, as promised. It also makes $w$ positive, though the answer is $-1$: the gradient
# knows only the slope underfoot, and not where the bottom is.
#
# The picture is a map of the loss, with the first 100 steps drawn on it. Each contour joins points of equal loss. The
# valley is long and narrow. Descent zigzags across it for a few steps, and then crawls along it, where the ground is
# nearly flat. After 100 steps $w$ has reached only $-0.916$.
#
# ## Why a rate diverges
#
# Longer steps would shorten the crawl. Let us double the rate.

# %%
try:
    trainer.fit(gp.SGD(lr=0.2), steps=100)
except gp.DivergenceError as error:
    print(error)

# %% [markdown]
# The loss grows instead of falling, and the message gives the largest rate that is safe. Where does that limit come
# from?
#
# Let $u$ be the distance from the floor of the valley, measured across it. In that direction the loss is a parabola
# $\frac{h}{2} u^2$, where $h$ is its second derivative, or *curvature*. Its slope is $h u$, so one step turns $u$
# into
#
# $$u - \eta h u = (1 - \eta h) u$$
#
# - If $\eta h < 1$, then $u$ shrinks and keeps its sign.
# - If $1 < \eta h < 2$, the step jumps over the floor but lands nearer to it. That is the zigzag.
# - If $\eta h > 2$, it lands further away each time, and descent *diverges*.
#
# So we need $\eta < 2 / h$ in the most curved direction. The same $\eta$ must serve along the valley, where the
# curvature is small and $1 - \eta h$ is nearly 1. That is the crawl.
#
# ## Exercise 2
#
# To find $h$, we need the second derivatives. They are the slopes of the slopes, so they can be checked like any
# gradient. `slope_in_b` is the $\partial L / \partial b$ from above. Each of its terms has the slope 2 in $b$, which
# gives `by_b`. Write its derivative with respect to $w$.


# %% tags=["exercise"]
def slope_in_b(w, b):
    return np.sum(2 * (w * x + b - y))


def second_derivatives(w, b):
    by_w = np.sum(x)  # yours to change
    by_b = 2.0 * len(x)
    return by_w, by_b


gp.hint(slope_in_b, second_derivatives, 0.0, 0.0, wrt=["w", "b"])

# %% [markdown]
# To go further, do the same for $\partial L / \partial w$, and put the four numbers in a 2 by 2 matrix. It is called
# the *Hessian*. `np.linalg.eigvalsh` gives its eigenvalues, which are the least and the greatest curvature. Compare
# $2 / h$ with the limit in the message.
#
# ## Summing up
#
# - The gradient holds one slope for each parameter, and the chain rule finds each of them.
# - Descent steps against the gradient.
# - The most curved direction limits the rate, and the flattest sets how long descent takes.

# %% [markdown] tags=["solution"]
# ## Solutions
#
# **Exercise 1.** $w$ is multiplied by $x_i$, so $\partial r_i / \partial w = x_i$ and
# $\partial L / \partial w = \sum_i 2 r_i x_i$.


# %% tags=["solution"]
def gradient_solved(w, b):
    residual = w * x + b - y
    dw = np.sum(2 * residual * x)
    db = np.sum(2 * residual)
    return dw, db


gp.assert_gradient(loss, gradient_solved, 0.0, 0.0)

# %% [markdown] tags=["solution"]
# **Exercise 2.** Each term $2 r_i$ has the slope $2 x_i$ in $w$, and 2 in $b$. The greatest curvature is about 47
# times the least, which is why the valley is so narrow.


# %% tags=["solution"]
def second_derivatives_solved(w, b):
    by_w = np.sum(2 * x)
    by_b = 2.0 * len(x)
    return by_w, by_b


hessian = [(np.sum(2 * x * x), np.sum(2 * x)), second_derivatives_solved(0.0, 0.0)]
least, greatest = np.linalg.eigvalsh(hessian)
print(f"the curvatures are {least:.3f} and {greatest:.3f}, so the limit is {2 / greatest:.4f}")
gp.assert_gradient(slope_in_b, second_derivatives_solved, 0.0, 0.0)

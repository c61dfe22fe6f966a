# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Descent on a line through two points
#
# We fit $y = wx + b$ to the points (1, 2) and (2, 1), by minimising
#
# $$L(w, b) = \sum_i (w x_i + b - y_i)^2$$
#
# The answer is plainly $w = -1$, $b = 3$. Watching descent get there shows how it works, and how it fails.

# %%
# %matplotlib inline
import numpy as np

import gradparity as gp

x, y = np.array([1.0, 2.0]), np.array([2.0, 1.0])


def loss(w, b):
    return np.sum((w * x + b - y) ** 2)


# %% [markdown]
# ## Exercise 1
#
# Derive $\partial L / \partial w$ and $\partial L / \partial b$. Call $r_i = w x_i + b - y_i$ the residual, and
# use the chain rule. The cell grades your answer.


# %% tags=["exercise"]
def gradient(w, b):
    dw = 0.0  # yours
    db = 0.0  # yours
    return dw, db


gp.check(loss, gradient, 0.0, 0.0)

# %% [markdown]
# ## Descent
#
# Each step moves against the gradient: $w \leftarrow w - \eta \, \partial L / \partial w$, and the same for $b$.

# %%
problem = gp.Problem("linear", x, y, reduction="sum")
trainer = gp.get_trainer("numpy", problem)
for steps in (1, 2, 3, 100):
    run = trainer.fit(gp.SGD(lr=0.1), steps)
    print(f"after {steps:3} steps: w = {run.params['W'][0]:6.3f}, b = {run.params['b']:.3f}, L = {run.losses[-1]:.3f}")

gp.figures(gp.compare(problem, gp.SGD(lr=0.1), steps=100, backends=[]))["descent path"]

# %% [markdown]
# The valley is long and narrow. Descent zigzags across it, and then crawls along it.
#
# ## Why a rate diverges
#
# Across the valley the loss is a parabola $\frac{h}{2} u^2$, so a step turns $u$ into $(1 - \eta h) u$. That shrinks
# only while $\eta < 2 / h$, where $h$ is the largest eigenvalue of the matrix of second derivatives.

# %%
try:
    trainer.fit(gp.SGD(lr=0.2), steps=100)
except gp.DivergenceError as error:
    print(error)

# %% [markdown]
# ## Exercise 2
#
# The second derivatives are the gradients of your gradient. Write those of $\partial L / \partial w$. Then build the
# 2 by 2 matrix, and compare $2 / h$ with the limit above.


# %% tags=["exercise"]
def slope_in_w(w, b):
    return 2 * np.sum((w * x + b - y) * x)


def second_derivatives(w, b):
    return 0.0, 0.0  # yours


gp.check(slope_in_w, second_derivatives, 0.0, 0.0)

# %% [markdown]
# ## Solutions


# %% tags=["solution"]
def gradient_solved(w, b):
    residual = w * x + b - y
    return 2 * np.sum(residual * x), 2 * np.sum(residual)


gp.assert_gradient(loss, gradient_solved, 0.0, 0.0)


# %% tags=["solution"]
def second_derivatives_solved(w, b):
    return 2 * np.sum(x * x), 2 * np.sum(x)


hessian = [second_derivatives_solved(0, 0), (2 * np.sum(x), 2 * len(x))]
print("the limit is", 2 / np.linalg.eigvalsh(hessian).max())
gp.assert_gradient(slope_in_w, second_derivatives_solved, 0.0, 0.0)

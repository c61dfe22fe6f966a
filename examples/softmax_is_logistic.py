"""With two classes, softmax is logistic regression on the difference of its two columns."""

import numpy as np

import gradparity as gp

data = gp.synthetic("logistic", rows=50, features=3)
rng = np.random.default_rng(0)
two_columns = {"W": rng.normal(size=(3, 2)), "b": rng.normal(size=2)}
difference = {name: w[..., 1] - w[..., 0] for name, w in two_columns.items()}
for backend in gp.installed_backends():
    softmax = gp.get_trainer(backend, gp.Problem("softmax", data.X, data.y))
    logistic = gp.get_trainer(backend, gp.Problem("logistic", data.X, data.y))
    p_gap = softmax.predict_proba(two_columns, data.X) - logistic.predict_proba(difference, data.X)
    g_gap = softmax.loss_and_grad(two_columns)[1]["W"][:, 1] - logistic.loss_and_grad(difference)[1]["W"]
    print(f"{backend}: probabilities differ by {abs(p_gap).max():.0e}, gradients by {abs(g_gap).max():.0e}")

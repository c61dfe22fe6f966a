"""Gradient descent on the line through (1, 2) and (2, 1), a step at a time, on every backend."""

import gradparity as gp

problem = gp.Problem("linear", [1, 2], [2, 1], reduction="sum")
for backend in gp.installed_backends():
    trainer = gp.get_trainer(backend, problem)
    for steps in (1, 2, 3, 4, 5, 100):
        run = trainer.fit(gp.SGD(lr=0.1), steps)
        slope, intercept = run.params["W"][0], run.params["b"]
        print(f"{backend} step {steps}: slope {slope:.3f}, intercept {intercept:.3f}, loss {run.losses[-1]:.3f}")

"""One problem and two rates: 0.01 converges, and 0.1 is past the limit that the curvature sets."""

import gradparity as gp

problem = gp.Problem("linear", [1, 2, 4], [1, 2, 2], reduction="sum")
for backend in gp.installed_backends():
    trainer = gp.get_trainer(backend, problem)
    for lr in (0.01, 0.1):
        try:
            print(f"{backend}: at rate {lr} the loss ends at {trainer.fit(gp.SGD(lr), 1000).losses[-1]:.4f}")
        except gp.DivergenceError as error:
            print(f"{backend}: {error}")

"""Softmax on two raw features of iris. One split's accuracy is luck, so it is averaged over several."""

import numpy as np

import gradparity as gp

iris = gp.load_dataset("iris")
problem = gp.Problem("softmax", iris.X[:, 2:], iris.y)  # petal length and width
for backend in gp.installed_backends():
    accuracies = []
    for seed in range(5):
        parts = gp.split(problem, (60, 20, 20), seed)
        rng = np.random.default_rng(seed)
        start = {name: rng.standard_normal(shape) for name, shape in problem.shapes.items()}
        trainer = gp.get_trainer(backend, parts["train"])
        run = trainer.fit(gp.SGD(lr=0.01), steps=5001, params=start)
        accuracies.append(gp.score(parts["validation"], trainer.predict(run.params, parts["validation"].X)))
    print(f"{backend}: mean validation accuracy {np.mean(accuracies):.3f}")

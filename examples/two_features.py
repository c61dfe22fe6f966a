"""The matrix form: two features, three rows, and the same answer from every backend."""

import gradparity as gp

problem = gp.Problem("linear", [[1, 1], [1, 2], [2, 2]], [1, 2, 3], reduction="sum")
result = gp.compare(problem, gp.SGD(lr=0.01), steps=500)
for backend, found in result.backends.items():
    print(f"{backend}: W = {found.run.params['W']}, b = {found.run.params['b']:.8f}")
print(result)

"""A task to mark: ridge regression. Run: gradparity grade examples/grading/task.py examples/grading/submissions"""

import numpy as np

rng = np.random.default_rng(0)
X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
w, reg = np.zeros(3), 0.1


def loss(X, y, w, reg):
    return np.mean((X @ w - y) ** 2) + reg * np.sum(w**2)

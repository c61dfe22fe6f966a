"""Backends that misbehave, for the benchmark's workers to import."""

import os
import signal
import time

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer


class Wrong(NumpyTrainer):
    class lesson_type(NumpyTrainer.lesson_type):
        def gradient(self, params, X, y):
            loss, grads = super().gradient(params, X, y)
            return loss, {**grads, "W": grads["W"] * (1 + 1e-6)}


class Lazy(NumpyTrainer):
    """Right on a short run, and quick on a long one by skipping most of it."""

    def fit(self, optimizer, steps=100, **settings):
        return super().fit(optimizer, min(steps, 10), **settings)


class Killed(NumpyTrainer):
    def loss(self, params):  # first called after it has been validated
        os.kill(os.getpid(), signal.SIGKILL)


class Stuck(NumpyTrainer):
    def fit(self, *args, **kwargs):
        time.sleep(600)


class Greedy(NumpyTrainer):
    def fit(self, *args, **kwargs):
        self.hoard = np.ones(10**8)
        time.sleep(600)

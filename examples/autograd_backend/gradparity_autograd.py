"""A backend in its own package: HIPS autograd differentiates the objective, and SimpleTrainer does the rest."""

from collections.abc import Mapping
from typing import Any

import autograd.numpy as anp
from autograd import value_and_grad
from autograd.scipy.special import logsumexp

import gradparity as gp


class AutogradTrainer(gp.SimpleTrainer):
    name = "autograd"

    def penalised_loss(self, params: Mapping[str, Any]) -> Any:
        problem, X, y = self.problem, self.X, self.y
        z = anp.dot(X, params["W"]) + params.get("b", 0)
        if problem.model == "linear":
            loss = anp.sum((z - y) ** 2)
        elif problem.model == "logistic":
            loss = anp.sum(anp.logaddexp(0, (1 - 2 * y) * z))
        else:
            z = z - anp.max(z, axis=1, keepdims=True)
            loss = anp.sum(logsumexp(z, axis=1) - z[anp.arange(len(y)), y])
        if problem.reduction == "mean":
            loss = loss / len(X)
        return loss + problem.l2 / 2 * anp.sum(params["W"] ** 2)

    def loss_and_grad(self, params: Mapping[str, Any]) -> tuple[float, dict[str, Any]]:
        loss, grads = value_and_grad(self.penalised_loss)(self.problem.checked_params(params, self.dtype))
        return float(loss), grads

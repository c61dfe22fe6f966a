"""Any problem's objective as one NumPy function of (params, X, y), for the tracer and the checker."""

import numpy as np

from gradparity.shared.models.problem import ACTIVATIONS, Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.types import Function, Tensor, Tensors


def objective_of(problem: Problem) -> Function:
    """It takes the parameters as the user's code does, and then `problem.data`."""
    if isinstance(problem, UsersProblem):
        return problem.own.loss
    row_losses, layers_of, weights = problem.kind.losses, problem.layers, problem.weights
    l2, is_mean, activation = problem.l2, problem.reduction == "mean", ACTIVATIONS[problem.activation].apply

    def objective(params: Tensors, X: Tensor, y: Tensor) -> Tensor:
        *hidden, last = layers_of(params)
        for layer in hidden:
            X = activation(X @ layer["W"] + layer.get("b", 0))
        z = X @ last["W"] + last.get("b", 0)
        losses = row_losses(z, y)
        loss = np.mean(losses) if is_mean else np.sum(losses)
        for name in weights:
            loss = loss + l2 / 2 * np.sum(params[name] ** 2)
        return loss

    return objective

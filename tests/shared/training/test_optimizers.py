"""Each optimiser and schedule takes the steps that torch.optim's does."""

from dataclasses import replace

import pytest

import gradparity as gp
from gradparity.testing import OPTIMIZERS, assert_close, make_problem, some_params
from tests.support.installed import require


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("schedule", [None, gp.StepLR(7, 0.5), gp.ExponentialLR(0.95), gp.CosineAnnealingLR(30, 1e-3)])
def test_optimisers_against_torch_optim(name, schedule):
    require("torch")
    import torch

    problem, ours = make_problem("softmax"), replace(OPTIMIZERS[name], schedule=schedule)
    trainer, start = gp.get_trainer("numpy", problem), some_params(problem)
    tensors = {key: torch.tensor(w) for key, w in start.items()}
    settings = {key: value for key, value in vars(ours).items() if key != "schedule"}
    theirs = getattr(torch.optim, type(ours).__name__)(tensors.values(), **settings)
    scheduler = schedule and getattr(torch.optim.lr_scheduler, type(schedule).__name__)(theirs, **vars(schedule))
    for _ in range(30):
        for key, g in trainer.loss_and_grad({key: w.numpy() for key, w in tensors.items()})[1].items():
            tensors[key].grad = torch.tensor(g)
        theirs.step()
        if scheduler:
            scheduler.step()
    assert_close(trainer.fit(ours, 30, start).params, {key: w.numpy() for key, w in tensors.items()}, 1e-13)

"""Which rows each step uses, and what the curve of such a run shows."""

import pickle

import numpy as np
import pytest

import gradparity as gp
from gradparity.shared.training.plan import Plan
from gradparity.testing import make_problem


@pytest.mark.parametrize("batch_size", [1, 5, 22])
def test_each_epoch_uses_every_row_once(batch_size):
    plan = Plan(make_problem("linear"), gp.SGD(0.1), 3 * -(-23 // batch_size), batch_size, seed=2)
    rows = [np.concatenate([r for stage in plan.stages(length) for r in stage.rows()]) for length in (None, 1, 7)]
    assert rows[0].tolist() == rows[1].tolist() == rows[2].tolist()
    epochs = rows[0].reshape(3, 23)
    assert (np.sort(epochs) == np.arange(23)).all()
    assert epochs[0].tolist() != epochs[1].tolist()


def test_the_curve_of_a_mini_batch_run_is_the_loss_on_all_rows():
    trainer = gp.get_trainer("numpy", make_problem("logistic"))
    run = pickle.loads(pickle.dumps(trainer.fit(gp.SGD(0.1), 6, batch_size=5)))
    expected = [trainer.loss(trainer.fit(gp.SGD(0.1), t, batch_size=5).params) for t in range(7)]
    assert run.losses.tolist() == expected
    assert len(run.batch_losses) == 6

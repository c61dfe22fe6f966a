"""A comparison's figures plot its own numbers."""

import numpy as np
import pytest

import gradparity as gp


def test_figures_show_the_run():
    result = gp.compare(gp.Problem("linear", [1, 2], [2, 1], reduction="sum"), gp.SGD(0.1), 5, [])
    found = gp.figures(result)
    assert found["loss curves"].axes[0].lines[0].get_ydata()[:3] == pytest.approx([5, 1.8, 1.296])
    np.testing.assert_allclose(
        found["descent path"].axes[0].lines[0].get_xydata()[:3], [[0, 0], [0.8, 0.6], [0.44, 0.48]]
    )
    assert "fit" in found

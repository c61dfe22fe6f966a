"""A comparison's figures and tables show its own numbers, in the data's units and names."""

import json
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import gradparity as gp
from gradparity.cli import app


def compare(*words):
    return CliRunner().invoke(app, ["compare", "--backends=numpy", *words])


def test_figures_show_the_run():
    result = gp.compare(gp.Problem("linear", [1, 2], [2, 1], reduction="sum"), gp.SGD(0.1), 5, [])
    found = gp.figures(result)
    assert found["loss curves"].axes[0].lines[0].get_ydata()[:3] == pytest.approx([5, 1.8, 1.296])
    np.testing.assert_allclose(
        found["descent path"].axes[0].lines[0].get_xydata()[:3], [[0, 0], [0.8, 0.6], [0.44, 0.48]]
    )
    assert "fit" in found


def test_a_fit_is_drawn_and_reported_in_the_datas_units():
    data = gp.load_dataset("diabetes")
    bmi = data.X[:, data.features.index("bmi")]
    result = gp.compare(gp.standardize(gp.Problem("linear", bmi, data.y)), backends=[])
    ax = gp.figures(result, ["bmi"], data.target)["fit"].axes[0]
    slope, intercept = np.polyfit(bmi, data.y, 1)
    x, z = ax.lines[0].get_data()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("bmi", "progression")
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.c_[bmi, data.y])
    np.testing.assert_allclose(z, slope * x + intercept)
    (found,) = json.loads(compare("diabetes", "--features=bmi", "--json").stdout)["comparisons"]
    assert (found["means"], found["scales"]) == (pytest.approx([bmi.mean()]), pytest.approx([bmi.std()]))
    own = found["backends"]["numpy"]["params_in_data_units"]
    assert (own["W"], own["b"]) == (pytest.approx([slope]), pytest.approx(intercept))


@pytest.mark.parametrize("model", ["logistic", "softmax", "mlp"])
@pytest.mark.parametrize("intercept", [True, False])
def test_parameters_in_the_datas_units_give_the_same_z(model, intercept):
    data = gp.synthetic(model, 20)
    X = np.c_[5 + data.X * [1, 10, 100, 0.1, 3], np.full(20, 2)]
    scaled = gp.standardize(gp.standardize(gp.Problem(model, X, data.y, intercept=intercept)))
    trainer, raw = gp.get_trainer("numpy", scaled), gp.Problem(model, X, data.y)
    params = trainer.fit(gp.SGD(0.1), 3).params
    own = {name: np.zeros(shape) for name, shape in raw.shapes.items()} | scaled.in_data_units(params)
    np.testing.assert_allclose(
        gp.get_trainer("numpy", raw).logits(own, X), trainer.logits(params, scaled.X), atol=1e-12
    )


def test_regions_name_the_classes_and_own_up_to_a_slice_and_a_sample(tmp_path):
    compare("iris", "--features=petal length (cm),petal width (cm)", f"--html={tmp_path / 'page.html'}")
    assert all(name in (tmp_path / "page.html").read_text("utf-8") for name in ("setosa", "petal width (cm)"))
    data = gp.synthetic("softmax", 700)
    problem = gp.Problem("softmax", data.X, data.y)
    caption = gp.figures(gp.compare(problem, steps=5, backends=[]))["decision regions"].get_label()
    assert "a sample of 600 of the 700 rows" in caption
    assert "slice through 5 features" in caption


@pytest.mark.parametrize("model", ["softmax", "mlp"])
def test_each_point_lies_on_the_colour_that_the_model_gives_it(model):
    from matplotlib import colormaps

    iris = gp.load_dataset("iris")
    result = gp.compare(gp.standardize(gp.Problem(model, iris.X[:, 2:], iris.y)), steps=50, backends=[])
    ax = gp.figures(result)["decision regions"].axes[0]
    (left, right, low, high), pixels = ax.images[0].get_extent(), ax.images[0].get_array()
    x, y = iris.X[:, 2:].T
    under = pixels[
        np.round(159 * (y - low) / (high - low)).astype(int), np.round(159 * (x - left) / (right - left)).astype(int)
    ]
    on_its_own = np.isclose(under, colormaps["tab10"](iris.y)).all(axis=1)
    accuracy = result.reference.scores["train"]
    assert on_its_own.mean() == pytest.approx(accuracy, abs=0.02)
    assert sum(len(crosses.get_offsets()) for crosses in ax.collections[1::2]) == round(150 * (1 - accuracy))


class Negated(gp.SimpleTrainer):
    def loss_and_grad(self, params):
        residual = self.X @ params["W"] + params["b"] - self.y
        return np.mean(residual**2), {"W": -2 * self.X.T @ residual / len(self.y), "b": 2 * residual.mean()}


def test_a_backend_that_diverges_is_drawn_from_where_it_parts():
    data = gp.synthetic("linear")
    result = gp.compare(gp.Problem("linear", data.X, data.y), backends=[Negated, Negated])
    check = result.backends["Negated"].checks["loss curve"]
    assert (check.step, "rate" in check.message) == (1, False)
    found = gp.figures(result)
    lines = found["loss curves"].axes[0].lines
    assert len({line.get_color() for line in lines}) == 3
    assert lines[1].get_ydata()[1] > lines[1].get_ydata()[0] > lines[0].get_ydata()[1]
    assert "Negated parts at step 1" in found["distance from the reference"].get_label()


def test_too_high_a_rate_shows_the_rising_loss_and_the_overshoot():
    result = gp.compare(gp.standardize(gp.Problem("linear", [1, 2, 3], [1, 2, 4])), gp.SGD(1.1), backends=[])
    found = gp.figures(result)
    assert (np.diff(found["loss curves"].axes[0].lines[0].get_ydata()) > 0).all()
    gaps = found["overshoot"].axes[0].lines[0].get_ydata() - 7 / 3
    np.testing.assert_allclose(gaps[1:] / gaps[:-1], -1.2)
    assert "descent path" in found


def test_the_settings_line_has_every_setting(tmp_path):
    (tmp_path / "gaps.csv").write_text("x,y\n1,0.5\n2,\n3,1.5\n4,2.1\n5,2.4\n")
    words = "--drop-missing --optimizer=nesterov --schedule=cosine --l2=0.25 --no-intercept --reduction=sum --split=3,1"
    line = " ".join(compare(str(tmp_path / "gaps.csv"), *words.split()).stdout.split())
    for part in (
        "momentum 0.9",
        "nesterov",
        "CosineAnnealingLR(T_max=200",
        "L2 0.25",
        "no intercept",
        "summed over rows",
    ):
        assert part in line
    assert "3 rows (besides 1 for test and 1 dropped for missing values)" in line


def test_a_score_has_its_baseline_and_an_unfinished_run_a_remark():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) < 4
    problem = gp.Problem("logistic", X, y)
    finished, hasty = (gp.compare(problem, gp.SGD(lr), 400, []) for lr in (2, 1e-3))
    assert finished.baselines == {"train": 0.98}
    assert [remark[:50] for remark in finished.remarks] == ["The train accuracy is no better than 0.9800, from "]
    assert "far from converged" in hasty.remarks[-1]
    shown = compare("diabetes").stdout
    assert ("train baseline" in shown, "converged" in shown) == (True, False)


def test_a_backend_beside_the_command_loads(tmp_path, monkeypatch):
    (tmp_path / "mine_beside.py").write_text(
        "from gradparity.backends.trainers.numpy_trainer import NumpyTrainer as Mine"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    assert compare("synthetic_linear", "--steps=2", "--backends=mine_beside:Mine").exit_code == 0


def test_a_run_of_one_step_has_whole_ticks_and_no_plural():
    problem = gp.Problem("linear", [1, 2], [2, 1])
    diverged = gp.figures(gp.compare(problem, gp.SGD(1e9), backends=[]))
    short = gp.figures(gp.compare(problem, gp.SGD(0.1), 1, [Negated]))
    assert "over the first step." in diverged["overshoot"].get_label()
    assert "first step, on" in short["descent path"].get_label()
    for figure in (diverged["loss curves"], diverged["overshoot"], short["distance from the reference"]):
        assert (figure.axes[0].get_xticks() % 1 == 0).all()

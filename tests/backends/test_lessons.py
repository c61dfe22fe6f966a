"""The four lessons are alike in shape and independent in substance, and tuning one changes none of its results."""

import ast
import itertools

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends.numpy_backend import NumpyLesson
from gradparity.backends.trainers import numpy_trainer
from gradparity.shared.models import MODELS
from gradparity.testing import KINDS, TOLERANCE, assert_close, make_problem, some_params
from tests.support.installed import FRAMEWORKS, require
from tests.support.tree import ROOT, imported

LESSONS = {name: ROOT / f"backends/{name}_backend.py" for name in ("numpy", *FRAMEWORKS)}
OPTIONS = [
    {"l2": l2, "reduction": reduction, "intercept": intercept}
    for l2, reduction, intercept in itertools.product([0, 0.3], ["mean", "sum"], [True, False])
]
ROWS = 1100  # past 1000, torch takes another product


def syntax(lesson):
    return ast.parse(LESSONS[lesson].read_text("utf-8"))


def parts(lesson):
    (definition,) = [node for node in syntax(lesson).body if isinstance(node, ast.ClassDef)]
    return [node.name for node in definition.body if isinstance(node, ast.FunctionDef)]


@pytest.mark.parametrize("lesson", LESSONS)
def test_the_same_parts_in_the_same_order(lesson):
    start, logits, *losses, objective, gradient = parts(lesson)
    assert (start, logits, objective, gradient) == ("__init__", "logits", "objective", "gradient")
    assert sorted(losses) == sorted(MODELS)
    assert parts(lesson) == parts("numpy")


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_takes_no_formula_from_elsewhere(lesson):
    for module in imported(LESSONS[lesson]):
        if module[0] == "gradparity":
            assert ".".join(module[1:]).startswith(("shared.types.", "shared.models.problem.Problem")), module
        assert module[0] not in LESSONS.keys() - {lesson}
    attributes = {node.attr for node in ast.walk(syntax(lesson)) if isinstance(node, ast.Attribute)}
    assert "kind" not in attributes  # the way from a Problem to its Model's formulas


def assert_keeps_to_its_lesson(backend, lesson, kind, rows, dtype):
    class Untuned(type(gp.get_trainer(backend, make_problem(kind)))):
        lesson_type = lesson

    tolerance = TOLERANCE[dtype]
    for seed, options in enumerate(OPTIONS):
        problem = make_problem(kind, rows, seed, **options)
        tuned, plain = gp.get_trainer(backend, problem, dtype), Untuned(problem, dtype)
        assert tuned.lesson_type is not lesson
        for size in (0, 1, 1e4):
            params = some_params(problem, seed, size)
            (loss, grads), (true_loss, true_grads) = tuned.loss_and_grad(params), plain.loss_and_grad(params)
            assert [loss, tuned.loss(params), plain.loss(params)] == pytest.approx([true_loss] * 3, rel=tolerance)
            assert_close(grads, true_grads, tolerance)
            assert {g.dtype.name for g in grads.values()} == {dtype}
            assert_close({"z": tuned.logits(params, problem.X)}, {"z": plain.logits(params, problem.X)}, tolerance)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("kind", KINDS)
class TestTuning:
    @pytest.mark.parametrize("rows", [7, ROWS])
    def test_numpy(self, kind, rows, dtype):
        assert_keeps_to_its_lesson("numpy", NumpyLesson, kind, rows, dtype)

    def test_numpy_in_blocks(self, kind, dtype, monkeypatch):
        monkeypatch.setattr(numpy_trainer, "BLOCK_BYTES", 1)
        problem = make_problem(kind, ROWS)
        lengths = [len(X) for X, _ in numpy_trainer.TunedNumpy(problem)._blocks(problem.X, problem.y)]
        assert lengths[0] > lengths[-1]  # several, and a short one last
        assert_keeps_to_its_lesson("numpy", NumpyLesson, kind, ROWS, dtype)

    @pytest.mark.parametrize("rows", [7, ROWS])
    def test_torch(self, kind, rows, dtype):
        require("torch")
        from gradparity.backends.torch_backend import TorchLesson

        assert_keeps_to_its_lesson("torch", TorchLesson, kind, rows, dtype)


@pytest.mark.parametrize("kind", KINDS)
def test_tuned_numpy_overwrites_none_of_its_arguments(kind):
    problem = make_problem(kind, l2=0.3)
    params, (X, y) = some_params(problem), map(np.array, problem.arrays("float64"))
    numpy_trainer.TunedNumpy(problem).gradient(params, X, y)
    np.testing.assert_equal((params, X, y), (some_params(problem), problem.X, problem.y))

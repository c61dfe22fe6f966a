"""Modules, modes of differentiation, precisions and the state of the process, in torch."""

import copy

import numpy as np
import pytest

import gradparity as gp
from tests.support.installed import require
from tests.support.processes import cli, python
from tests.support.tree import ROOT

require("torch")
import torch  # noqa: E402
from torch import nn  # noqa: E402


@pytest.fixture(autouse=True)
def seeded(one_thread):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def op(value, slope, tangent=None):
    """An elementwise custom op. `slope` takes x and the upstream."""

    class Op(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return value(x)

        @staticmethod
        def backward(ctx, g):
            return slope(*ctx.saved_tensors, g)

        @staticmethod
        def jvp(ctx, v):
            return (tangent or slope)(*ctx.saved_tensors, v)

    return Op.apply


def cnn():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 4, 10)]
    return nn.Sequential(*layers), torch.randn(4, 3, 8, 8)


def encoder():
    return nn.TransformerEncoderLayer(16, 4, 32, batch_first=True), torch.randn(3, 6, 16)


@pytest.mark.parametrize("make", [cnn, encoder])
@pytest.mark.parametrize("seed", range(20))
def test_stock_models_are_correct_in_float32(make, seed):
    torch.manual_seed(seed)
    model, x = make()
    report = gp.check(model, None, x, seed=seed)
    assert report.verdict == "correct", report
    assert len(report.wrt) == 1 + len(list(model.parameters()))


@pytest.mark.parametrize("make", [cnn, encoder])
def test_a_faint_slip_shows_through_a_whole_model(make):
    model, x = make()
    faint = op(torch.tanh, lambda x, g: 1.001 * g / x.cosh() ** 2)
    report = gp.check(lambda x: model(faint(x)), None, x, fix=False)
    assert report.verdict == "wrong"
    assert "The custom op `Op`" in report.summary


def test_the_model_and_the_process_end_as_they_began():
    model, x = cnn()
    model.append(nn.Dropout(0.5))
    model[5].eval()
    model(x).sum().backward()
    waiting = model(x).sum()

    def state():
        grads = [p.grad.clone() for p in model.parameters()]
        flags = [each.training for each in model.modules()], torch.get_default_dtype(), torch.is_grad_enabled()
        return [*copy.deepcopy(model.state_dict()).values(), *grads, x.clone(), torch.get_rng_state()], flags

    before = state()
    assert gp.check(model, None, x).verdict == "correct"
    after = state()
    assert all(torch.equal(a, b) and a.dtype == b.dtype for a, b in zip(before[0], after[0], strict=True))
    assert before[1] == after[1]
    assert not x.requires_grad
    waiting.backward()  # it would refuse if a weight had been written to


def test_only_torch_is_imported():
    code = "import sys, torch, gradparity as gp; assert gp.check(torch.nn.Linear(2, 2), None, torch.ones(1, 2)); "
    done = python("-c", code + "print(sorted({'jax', 'tensorflow', 'keras', 'numba'} & set(sys.modules)))")
    assert done.stdout == "[]\n", done.stderr


def test_forward_mode_is_judged_by_its_own_rule():
    sine = op(torch.sin, lambda x, g: g * x.cos(), tangent=lambda x, v: v * x.sin())
    x = torch.randn(5)
    assert gp.check(sine, None, x).verdict == "correct"
    assert gp.check(sine, None, x, derivative="jvp", fix=False).verdict == "wrong"
    assert gp.check(op(torch.sin, lambda x, g: g * x.cos()), None, x, derivative="jvp").verdict == "correct"


def test_the_double_backward():
    cut, x = op(torch.sin, lambda x, g: g * x.detach().cos()), torch.randn(5)
    assert gp.check(cut, None, x).verdict == "correct"
    assert gp.check(cut, None, x, derivative="hvp", fix=False).verdict == "wrong"
    assert gp.check(op(torch.sin, lambda x, g: g * x.cos()), None, x, derivative="hvp").verdict == "correct"


@pytest.mark.parametrize("size", [1, 2, 3, 8])
@pytest.mark.parametrize("bent", [torch.abs, torch.relu, lambda g: g.clamp(-5, 5)], ids=["abs", "relu", "clip"])
def test_a_backward_pass_must_be_linear_in_its_upstream(bent, size):
    assert (
        gp.check(op(torch.sin, lambda x, g: bent(g) * x.cos()), None, torch.randn(size), fix=False).verdict == "wrong"
    )


def test_a_given_upstream_is_used():
    report = gp.check(op(torch.sin, lambda x, g: g * x.cos()), None, torch.zeros(2), upstream=torch.tensor([2.0, 3.0]))
    assert report.verdict == "correct"
    np.testing.assert_allclose(report.expected, [2, 3], rtol=1e-6)


class NoSecond(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, other):
        return x + other

    @staticmethod
    def backward(ctx, g):
        return g, None


def test_a_gradient_of_none_is_wrong_for_a_weight_and_a_question_for_what_may_be_data():
    gain, x = nn.Parameter(torch.ones(3)), torch.randn(3)
    report = gp.check(lambda x: NoSecond.apply(x, gain).sin().sum(), None, x)
    assert (report.verdict, report.causes[0].kind) == ("wrong", "missing")
    with pytest.raises(gp.InputError, match="wrt='x'"):
        gp.check(NoSecond, None, x, x + 1)
    assert gp.check(NoSecond, None, x, x + 1, wrt="x").verdict == "correct"


def test_a_padding_row_is_left_out_and_named():
    report = gp.check(nn.Embedding(5, 3, padding_idx=1), None, torch.tensor([0, 1, 2, 2]))
    assert report.verdict == "correct"
    assert "weight[1]" in report.notes[0]


def test_a_loss_with_no_arguments_is_checked_by_the_weights_that_it_finds():
    model, X = nn.Linear(3, 2), torch.randn(4, 3)
    assert gp.check(lambda: model(X).tanh().sum(), None).wrt == ("model.weight", "model.bias")


def test_a_detach_is_named():
    report = gp.check(lambda x: (x * x.detach()).sum(), None, torch.randn(3))
    assert report.verdict == "wrong"
    assert "cuts the gradient off at `x.detach()`" in report.summary


def test_a_backward_pass_in_a_narrower_type_is_no_mistake():
    mixed = op(torch.sin, lambda x, g: (g.bfloat16() * x.bfloat16().cos()).to(g.dtype))
    for dtype in (torch.float32, torch.float64):
        report = gp.check(mixed, None, torch.randn(8, dtype=dtype))
        assert report.verdict == "correct"
        assert "bfloat16" in report.notes[-1]


def test_a_slip_that_only_float32_runs_is_wrong():
    sine = op(torch.sin, lambda x, g: g * x.cos() * (2 if x.element_size() == 4 else 1))
    report = gp.check(sine, None, torch.randn(8))
    assert (report.verdict, report.causes[0].factor) == ("wrong", 2)


def test_a_gradient_that_overflow_ruins_is_not_called_correct():
    norm = op(lambda x: x.float().norm().half(), lambda x, g: g * x / (x * x).sum().sqrt())
    assert gp.check(norm, None, torch.tensor([300.0, 400, 500]).half()).verdict == "inconclusive"


def test_a_mask_of_the_least_number_is_finite_in_the_twin_too():
    mask = torch.tensor([False, False, True])
    assert gp.check(lambda s: (s + mask * torch.finfo(s.dtype).min).softmax(-1), None, torch.randn(3)).ok


def test_a_fix_may_not_write_into_what_was_saved():
    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return x @ weight.t()

        @staticmethod
        def backward(ctx, g):
            x, weight = ctx.saved_tensors
            dx, dweight = g @ weight, g.t() @ x
            dweight[2, 1] *= 1.001
            return dx, dweight

    report = gp.check(Linear, None, torch.randn(5, 3), torch.randn(4, 3), fix=60)
    assert [line.replace(" ", "") for line in report.fix.changed] == ["-dweight[2,1]*=1.001"]


def test_complex_numbers_and_lazy_modules_are_refused():
    with pytest.raises(gp.InputError, match="Complex"):
        gp.check(torch.sin, None, torch.randn(3, dtype=torch.cfloat))
    with pytest.raises(gp.InputError, match="Call it once"):
        gp.check(nn.LazyLinear(2), None, torch.ones(1, 3))


def test_the_command_finds_a_module(tmp_path):
    (tmp_path / "net.py").write_text("import torch\nnet = torch.nn.GRU(2, 3)\ninput = torch.ones(4, 2)\n")
    done = cli("check", tmp_path / "net.py")
    assert (done.returncode, done.stdout.split()[0]) == (0, "CORRECT"), done.stderr
    assert cli("check", ROOT / "examples/gradients/custom_swish.py").returncode == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("factor", "verdict"), [(1, "correct"), (2, "wrong")])
@pytest.mark.parametrize("size", [6, 200])
def test_code_that_has_no_twin_is_judged_against_its_rounding(dtype, factor, verdict, size):
    def tanh(x):
        assert x.dtype == dtype
        return x.tanh()

    custom = op(tanh, lambda x, g: factor * g * (1 - x.tanh() ** 2))
    report = gp.check(custom, None, torch.randn(size).to(dtype), fix=False)
    assert report.verdict == verdict, report
    assert "does not run the same in float64" in report.notes[-1]


def test_an_input_that_is_called_y_is_not_taken_for_data():
    with pytest.raises(gp.InputError, match="The gradient of y is None"):
        gp.check(lambda x, y: NoSecond.apply(x, y), None, torch.randn(3), torch.randn(3))

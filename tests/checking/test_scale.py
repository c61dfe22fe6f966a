"""Many arrays and large ones: what the shortcuts must still find, and what they may cost."""

import numpy as np
import pytest

import gradparity as gp
from gradparity.benchmarks.checker import many_arrays
from gradparity.checking.diagnosis import evidence
from gradparity.checking.oracles import pooling
from gradparity.usercode import places, progress

RNG = np.random.default_rng(0)


def counted(loss):
    def counting(params):
        next(counter)
        return loss(params)

    counter = iter(range(10**9))  # the sandbox cannot wind an iterator back
    return counting, counter


def untraced(array):
    return np.frombuffer(array.tobytes())


def with_entry_scaled(grad, key, entry, factor):
    def wrong(params):
        gradient = grad(params)
        gradient[key][entry] *= factor
        return gradient

    return wrong


def test_many_untraced_arrays_take_few_calls_and_keep_their_resolution():
    loss, grad, params = many_arrays(20, traceable=False)
    counting, counter = counted(loss)
    report = gp.check(counting, grad, params)
    assert (report.verdict, report.oracles) == ("correct", ["finite differences"])
    assert next(counter) < 3000
    slopes = np.abs(list(grad(params).values()))
    array, entry = np.unravel_index(slopes.argmin(), slopes.shape)
    wrong = gp.check(loss, with_entry_scaled(grad, f"w{array}", entry, 1 + report.resolution), params, fix=False)
    assert [(cause.kind, cause.param) for cause in wrong.causes] == [("entries", f"w{array}")]


def test_an_array_that_fails_only_far_out_is_not_taken_for_a_factor():
    loss, grad, params = many_arrays(4, traceable=False)

    def wrong(params):
        gradient = grad(params)
        return gradient | {"w2": gradient["w2"] * (2 if np.abs(params["w2"]).min() > 3 else 1)}

    report = gp.check(loss, wrong, params, fix=False)
    assert [(cause.kind, cause.param) for cause in report.causes] == [("unknown", "w2")]


def test_arrays_that_were_passed_over_are_not_called_right(monkeypatch):
    monkeypatch.setattr(pooling, "MOST_WRONG", 2)
    loss, grad, params = many_arrays(9, traceable=False)
    report = gp.check(loss, lambda p: {key: g / 2 for key, g in grad(p).items()}, params, fix=False)
    assert [(cause.kind, cause.factor) for cause in report.causes] == [("factor", 0.5)] * 2
    assert "right" not in report.summary
    assert any(note.startswith("Not checked, as so many arrays are wrong") for note in report.notes)


def test_a_guard_is_weighed_in_every_array(monkeypatch):
    monkeypatch.setattr(pooling, "MOST_WRONG", 1)
    weights = [1.0] * 9 + [1e-7]  # the last array is measured last, and only there does the guard matter

    def loss(ps):
        return sum(weight * np.log(untraced(p) + 1e-6).sum() for weight, p in zip(weights, ps, strict=True))

    def grad(ps):
        return [weight / p for weight, p in zip(weights, ps, strict=True)]

    start = [size * RNG.uniform(1, 2, 13) for size in [1] * 9 + [1e-4]]
    report = gp.check(loss, grad, start, domain={"ps": "positive"}, fix=False)
    assert (report.verdict, report.causes[0].kind) == ("wrong", "guard")


@pytest.mark.parametrize(("stray", "kind"), [(0.0, "penalty"), (1e-6, "unknown")])
def test_a_cause_fitted_to_a_sample_must_hold_for_every_entry(monkeypatch, stray, kind):
    monkeypatch.setattr(evidence, "SAMPLE", 100)
    c, w = RNG.normal(size=(2, 3000))
    hidden = np.argmax(np.abs(c))  # where the missing penalty shows least

    def grad(w):
        return c * np.cos(c * w) * (1 + stray * (np.arange(len(w)) == hidden))

    report = gp.check(lambda w: np.sin(c * w).sum() + 0.1 * (w**2).sum(), grad, w, fix=False)
    assert report.causes[0].kind == kind


def test_a_global_dict_with_the_parameters_keys_is_data():
    assert gp.check(*many_arrays(2)).wrt == ("params",)


def test_a_long_list_of_layers_is_not_taken_for_data(monkeypatch):
    class Scale:
        def __init__(self):
            self.w = np.ones(1)

        def forward(self, x):
            self.x = x
            return self.w * x

    class Stack:
        def __init__(self):
            self.layers = [Scale() for _ in range(5)]

        def forward(self, x):
            return sum(layer.forward(x) for layer in self.layers)

        def backward(self, dout):
            for layer in self.layers:
                layer.dw = dout * layer.x
            return sum(dout * layer.w for layer in self.layers)

    monkeypatch.setattr(places, "MAX_ITEMS", 4)
    report = gp.check(Stack(), None, np.array([0.5]))
    assert (report.verdict, len(report.wrt)) == ("correct", 6)


def test_only_a_long_check_says_what_it_is_doing(monkeypatch, capsys):
    case = many_arrays(2)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 60)
    gp.check(*case)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "PAUSE_SECONDS", 0)
    gp.check(*case)
    out, err = capsys.readouterr()
    assert not out
    assert err.startswith("gradparity: ")

"""`parity` between torch and NumPy, which start quickest. The studied ports cover the other pairs."""

import json
import linecache

import numpy as np
import pytest

import gradparity as gp
from tests.support.installed import require
from tests.support.processes import cli
from tests.support.tree import ROOT

require("torch")
import torch  # noqa: E402
from torch.nn import functional as F  # noqa: E402

pytestmark = pytest.mark.usefixtures("one_thread")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def code_at(place):
    return linecache.getline(__file__, int(place.partition(":")[2])).strip()


def original(W, X):
    h = F.layer_norm(X @ W, (5,))
    return F.leaky_relu(F.gelu(h), 0.1).square().mean(0)


def port(eps=1e-5, ddof=0, axis=1, form="none", slope=0.1, cut=lambda x: x):
    def in_torch(W, X):
        z = X @ W
        mean = cut(z).mean(axis, keepdim=True)
        variance = z.var(axis, keepdim=True, correction=ddof)
        h = (z - mean) / (variance + eps).sqrt()
        a = F.gelu(h, approximate=form)
        b = torch.where(a > 0, a, slope * a)
        return (b * b).sum(0) / len(X)

    return in_torch


ARGUMENTS = normal(4, 5), normal(6, 4)


@pytest.mark.parametrize(
    ("change", "starts", "quirk"),
    [
        ({"eps": 1e-6}, "h =", "layer norm's epsilon"),
        ({"ddof": 1}, "variance =", "variance"),
        ({"axis": 0}, "mean =", "a mean over other axes"),
        ({"form": "tanh"}, "a =", "GELU"),
        ({"slope": 0.2}, "b =", "leaky ReLU's default slope"),
    ],
)
def test_a_convention_is_named_at_its_line(change, starts, quirk):
    result = gp.parity({"torch": original, "new torch": port(**change)}, *ARGUMENTS)
    assert (result.verdict, bool(result)) == ("disagree", False)
    assert code_at(result.line).startswith(starts)
    assert "F." in code_at(result.reference_line)
    assert [each.name for each in result.quirks] == [quirk]


@pytest.mark.parametrize("seed", range(8))
def test_an_epsilon_shows_at_any_scale_and_a_faithful_port_agrees(seed):
    scales = 10.0 ** np.random.default_rng(seed).uniform(-2, 2, 2)
    W, X = (
        np.float32(scale) * normal(*shape, seed=seed) for scale, shape in zip(scales, [(4, 5), (6, 4)], strict=True)
    )
    result = gp.parity({"torch": original, "same torch": port(), "other torch": port(eps=1e-6)}, W, X, seed=seed)
    assert [each.verdict for each in result.ports.values()] == ["agree", "disagree"]


@pytest.mark.parametrize("in_the_reference", [False, True])
def test_a_stray_detach_is_found_on_either_side(in_the_reference):
    sides = [("torch", original), ("cut torch", port(cut=lambda x: x.detach()))]
    result = gp.parity(dict(sides[::-1] if in_the_reference else sides), *ARGUMENTS)
    assert result.verdict == "disagree"
    assert "Without it, the gradients agree" in repr(result)
    assert "detach" in code_at(result.reference_line if in_the_reference else result.line)


def test_adjoints_show_where_no_gradient_was_recorded():
    def careless(W, X):
        z = X @ W
        with torch.no_grad():
            mean = z.mean(0)
        return ((z - mean) ** 3).sum()

    def in_numpy(W, X):
        z = X @ W
        return np.sum((z - z.mean(0)) ** 3)

    assert code_at(gp.parity({"numpy": in_numpy, "torch": careless}, *ARGUMENTS).line) == "mean = z.mean(0)"


def test_a_loss_that_is_five_too_high():
    result = gp.parity({"numpy": lambda w: np.sum(w**2), "torch": lambda w: (w**2).sum() + 5}, normal(3))
    assert result.verdict == "disagree"
    assert "5 too high" in repr(result)


def test_a_mask_hides_nothing_beside_it():
    mask = np.array([True, False, True])
    sides = {
        "numpy": lambda x, mask: np.where(mask, x, -1e9),
        "torch": lambda x, mask: (x + 5).masked_fill(~mask, -1e9),
    }
    assert "At your point, result[" in repr(gp.parity(sides, normal(3), mask))


@pytest.mark.parametrize(
    ("first", "second", "x"),
    [
        (F.relu6, lambda x: x.clamp(0, 6.05), 2 * normal(40)),
        (F.gelu, lambda x: F.gelu(x, approximate="tanh"), 1e-3 * normal(40)),
        (F.gelu, lambda x: F.gelu(x, approximate="tanh"), np.zeros(40)),
        (F.relu, F.leaky_relu, np.abs(normal(40))),
    ],
    ids=["large", "small", "zero", "positive"],
)
def test_a_difference_that_your_point_hides(first, second, x):
    result = gp.parity({"torch a": lambda x: first(x), "torch b": lambda x: second(x)}, x)
    assert result.verdict == "disagree"
    assert "At your point the two agree" in repr(result)


def test_another_slope_at_a_kink_is_no_difference():
    sides = {"torch a": lambda x: F.relu(x).sum(), "torch b": lambda x: torch.maximum(x, 0 * x).sum()}
    result = gp.parity(sides, np.zeros(4))
    assert result.verdict == "agree"
    assert "kink" in result.ports["torch b"].notes[0]


def test_a_tiny_guard_and_lost_digits_are_no_difference():
    def guarded(W, X, y):
        e = np.exp(X @ W - (X @ W).max(1, keepdims=True))
        return -np.log(e[np.arange(len(y)), y] / e.sum(1) + 1e-12).mean()

    def naive(W, X, y):
        return -np.log(1 - 1 / (1 + np.exp(-X @ W))).mean()

    for seed in range(4):
        arguments = normal(4, 5, seed=seed), normal(6, 4, seed=seed), np.arange(6) % 5
        assert gp.assert_parity({"torch": lambda W, X, y: F.cross_entropy(X @ W, y), "numpy": guarded}, *arguments)
        assert gp.assert_parity({"torch": lambda W, X, y: -F.logsigmoid(-X @ W).mean(), "numpy": naive}, *arguments)


def test_a_table_that_was_made_in_float32_is_no_difference():
    def table():
        return torch.sin(torch.arange(200.0)[:, None] * torch.exp(-torch.arange(4.0) / 3))

    kept = table()
    assert gp.assert_parity({"torch a": lambda x: x * kept, "torch b": lambda x: x * table()}, normal(200, 4))


def test_a_nan_on_one_side_is_traced_to_its_origin():
    def by_hand(x):
        return (x * x).sum().sqrt()

    result = gp.parity({"torch a": lambda x: x.norm(), "torch b": by_hand}, np.zeros(3))
    assert (result.verdict, [quirk.name for quirk in result.quirks]) == ("disagree", ["norm at 0"])
    assert "sqrt" in code_at(result.line)


def test_broadcasting_is_named():
    sides = {"numpy": lambda w, y: np.mean((w.ravel() - y) ** 2), "torch": lambda w, y: ((w - y) ** 2).mean()}
    assert [quirk.name for quirk in gp.parity(sides, normal(4, 1), normal(4)).quirks] == ["(n, 1) against (n,)"]


def test_results_are_paired_by_key_and_whole_numbers_count():
    def first(x):
        return {"loss": np.sum(x**2), "best": np.argmax(x)}

    assert gp.parity({"numpy": first, "torch": lambda x: {"best": x.argmax(), "loss": x @ x}}, normal(5))
    assert "result.best" in repr(gp.parity({"numpy": first, "torch": lambda x: (x @ x, x.argmin())}, normal(5)))
    assert "shapes" in repr(gp.parity({"numpy": lambda x: x, "torch": lambda x: x.T}, normal(2, 3)))


def test_a_stock_module_is_a_side_and_is_left_as_it_was():
    norm, x = torch.nn.BatchNorm1d(4), normal(6, 4)
    before = x.copy(), torch.get_rng_state()
    result = gp.parity({"torch": norm, "numpy": lambda x: (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-3)}, x)
    assert ([quirk.name for quirk in result.quirks], result.reference_line) == (["batch norm's epsilon"], None)
    assert (norm.num_batches_tracked, norm.running_mean.any(), norm.weight.dtype) == (0, False, torch.float32)
    assert np.array_equal(x, before[0])
    assert torch.equal(torch.get_rng_state(), before[1])


def test_token_ids_alone_are_compared_by_value():
    table = normal(7, 3)
    layer = torch.nn.Embedding.from_pretrained(torch.tensor(table))
    assert gp.parity({"torch": layer, "numpy": lambda ids: table[ids]}, np.arange(5)).verdict == "agree"
    assert gp.parity({"torch": layer, "numpy": lambda ids: table[:5]}, np.arange(5)).verdict == "disagree"


def test_code_that_cannot_be_traced_is_differenced():
    sides = {"numpy": lambda x: np.vectorize(float)(np.asarray(x.tolist())).sum(), "torch": lambda x: x.sum()}
    assert gp.parity(sides, normal(3))
    assert not gp.parity(sides | {"torch": lambda x: x.sum().detach() + 0 * x.sum()}, normal(3))


def test_random_code_is_inconclusive():
    sides = {"torch": lambda x: F.dropout(x), "numpy": lambda x: 2 * x * (np.random.rand(20) < 0.5)}  # noqa: NPY002
    assert gp.parity(sides, normal(20)).verdict == "inconclusive"


def wavy(library):
    return lambda w: library.sum(w**2 / 50 - library.cos(3 * w))


@pytest.mark.parametrize(("lr", "verdict", "words"), [(0.05, "agree", "all 80"), (200, "inconclusive", "diverges")])
def test_training(lr, verdict, words):
    result = gp.parity({"numpy": wavy(np), "torch": wavy(torch)}, normal(3), optimizer=gp.SGD(lr), steps=80)
    assert result.verdict == verdict
    assert words in repr(result)


def test_chaos_is_not_called_a_difference():
    sides = {"numpy": wavy(np), "torch": lambda w: (0.02 * w * w - (4 * w.cos() ** 3 - 3 * w.cos())).sum()}
    result = gp.parity(sides, normal(3), optimizer=gp.SGD(0.8), steps=80)
    assert result.verdict == "inconclusive"
    assert "chaotic" in repr(result)
    assert 3 < result.ports["torch"].runs.judged < 80


def test_a_difference_that_only_training_reaches():
    def clipped(w):
        error = w.clamp(max=30) - 100
        return (error**2).sum()

    result = gp.parity({"numpy": lambda w: np.sum((w - 100) ** 2), "torch": clipped}, normal(3), optimizer=gp.SGD(0.01))
    assert result.verdict == "disagree"
    assert "clamp" in code_at(result.line)
    assert result.ports["torch"].runs.parts_at > 10


@pytest.mark.parametrize(
    ("functions", "options", "words"),
    [
        ([np.sum, np.sum], {}, "must be a dict"),
        ({"numpy": np.sum}, {}, "two functions"),
        ({"numpy": np.sum, "torch": 3}, {}, "must be a function"),
        ({"numpy": lambda x: x, "torch": lambda x: x}, {"steps": 3}, "needs an optimizer"),
        ({"numpy": lambda x: x, "torch": lambda x: x}, {"optimizer": "adam"}, "one of ours"),
        ({"numpy": lambda x: x, "torch": lambda x: x}, {"optimizer": gp.SGD()}, "a loss first"),
        ({"numpy": lambda x: x, "torch": lambda x: x}, {"wrt": "w"}, "Unknown parameter"),
        ({"numpy": lambda x: x, "torch": lambda x, y: x}, {}, "also needs y"),
        ({"old": lambda x: x.pow(2), "new": lambda x: x}, {}, "put its framework in its name"),
    ],
)
def test_bad_input(functions, options, words):
    with pytest.raises(gp.InputError, match=words):
        gp.parity(functions, normal(3), **options)


def test_pytest_json_and_the_page():
    sides = {"torch": original, "<b>torch\x1b": port(eps=1e-6)}
    with pytest.raises(AssertionError, match=r"DISAGREE .*\\x1b against torch. The values first part"):
        gp.assert_parity(sides, *ARGUMENTS)
    result = gp.parity(sides, *ARGUMENTS)
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (document["line"], document["quirks"][0]["name"]) == (result.line, "layer norm's epsilon")
    page = result.html()
    assert "<b>torch" not in page
    assert "(variance + eps).sqrt()</mark>" in page


def test_the_command(tmp_path):
    require("jax")
    options = ["--json", "--html", tmp_path / "page.html", "--optimizer", "adam", "--steps", "5"]
    done = cli("parity", ROOT / "examples/ports/block.py", *options)
    document = json.loads(done.stdout)
    assert (done.returncode, document["line"], document["reference_line"]) == (1, "block.py:18", "block.py:10")
    assert len(document["ports"]["loss_jax"]["training"]["losses"]) == 6
    assert "<svg" in (tmp_path / "page.html").read_text("utf-8")


def test_the_command_asks_which_functions(tmp_path):
    (tmp_path / "two.py").write_text("x = 1.5\ndef old(x): return x * x\ndef new(x): return x**2\n")
    asked = cli("parity", tmp_path / "two.py")
    assert (asked.returncode, "--functions" in asked.stderr) == (2, True)
    assert cli("parity", tmp_path / "two.py", "--functions", "old,new").stdout.startswith("AGREE")


def attention(mask=lambda ones: ones.tril(), scale=0.5, heads=lambda x: x.transpose(0, 1)):
    def in_torch(W, X):
        q, k, v = (X @ W).reshape(5, 3, 2, 4).permute(1, 2, 0, 3)
        scores = q @ k.mT * scale
        visible = mask(torch.ones(5, 5, dtype=bool))
        weights = scores.masked_fill(~visible, -1e9).softmax(-1)
        merged = heads(weights @ v).reshape(5, 8)
        return (merged @ W[:, :8].T).tanh()

    return in_torch


@pytest.mark.parametrize(
    ("change", "starts"),
    [({"mask": torch.triu}, "visible ="), ({"scale": 0.25}, "scores ="), ({"heads": lambda x: x}, "merged =")],
)
def test_a_fault_in_an_operand_is_found_at_the_operands_line(change, starts):
    result = gp.parity({"torch": attention(), "new torch": attention(**change)}, normal(6, 24) / 3, normal(5, 6))
    assert code_at(result.line).startswith(starts), result


@pytest.mark.parametrize("nothing", [lambda x: None, lambda x: x[:0]], ids=["none", "empty"])
def test_functions_that_return_no_numbers_do_not_agree(nothing):
    with pytest.raises(gp.InputError, match="returns no numbers"):
        gp.parity({"numpy a": nothing, "numpy b": nothing}, normal(3))


def test_an_input_that_is_called_y_has_its_gradient_compared():
    sides = {"torch a": lambda x, y: x @ y, "torch b": lambda x, y: x @ y.detach()}
    assert gp.parity(sides, normal(9), normal(9, seed=1)).verdict == "disagree"

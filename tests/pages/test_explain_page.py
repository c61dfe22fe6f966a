"""The page of explain, in a real browser, on code as students write it."""

import ast
import re

import numpy as np
import pytest
from scipy import special

import gradparity as gp
from gradparity.comparing.yardsticks import random_params
from gradparity.shared.autodiff.kernels import winners
from tests.support.installed import FRAMEWORKS, require
from tests.support.processes import cli
from tests.support.programs_with_loops import random_program
from tests.support.tree import ROOT

EVIL = "</pre></title><script>document.title='owned'</script>$x^$"
rng = np.random.default_rng(0)
X, y = rng.normal(size=(16, 4)), rng.normal(size=16)
WEIGHTS = [rng.normal(size=shape) / 2 for shape in ((4, 8), (8, 5), (5, 1))]

READ = """() => [...document.querySelectorAll(".step")].map((step) => {
  const values = (selector) => [...step.querySelectorAll(selector)].map((value) => ({
    name: value.dataset.name, rank: Number(value.dataset.rank), caption: value.querySelector("h4").textContent,
    by: Object.fromEntries([...value.querySelectorAll("figure")].map((figure) => [figure.dataset.oracle,
      [...figure.querySelectorAll("tr")].map((row) => [...row.cells].map((cell) => cell.textContent))])),
  }));
  return {
    way: step.classList[1], name: step.dataset.name, text: step.textContent,
    formulas: step.querySelector(":scope > .formulas")?.textContent ?? "",
    tangent: step.querySelector(".tangents > pre")?.textContent ?? "",
    reads: values(':scope > .values > [data-role="reads"]'), gives: values(':scope > .values > [data-role="gives"]'),
    tangents: values('[data-role="tangent"]'),
  };
})"""


def numbers(value, oracle="NumPy"):
    words = {"True": True, "False": False}
    rows = [[words[c] if c in words else float(c) for c in row if c not in "⋯⋮"] for row in value["by"][oracle]]
    array = np.array([row for row in rows if row])
    return array if value["rank"] > 1 else array.ravel() if value["rank"] else array.ravel()[0]


def given(steps, name):
    """As it was last shown."""
    return numbers([value for step in steps for value in step["gives"] if value["name"] == name][-1])


@pytest.fixture
def steps_of(visit):
    return lambda *args, **kwargs: visit(gp.explain(*args, **{"backends": [], **kwargs}).html()).evaluate(READ)


def test_stepping_shows_the_analytic_adjoints(visit):
    require(*FRAMEWORKS)
    data = gp.synthetic("softmax", 9, 4, 3)
    problem = gp.Problem("softmax", data.X, data.y)
    params = random_params(problem, 1.0, np.random.default_rng(0))
    dz = (gp.get_trainer("numpy", problem).predict_proba(params, data.X) - np.eye(3)[data.y]) / 9
    analytic = {"dloss": 1, "dz": dz[:4], "dW": data.X.T @ dz, "db": dz.sum(0)}
    page = visit(gp.explain(problem).html())
    steps = page.evaluate(READ)
    compared = {v["name"]: v for step in steps for v in step["reads"] + step["gives"] if len(v["by"]) > 1}
    for oracle in ("NumPy", "PyTorch", "JAX", "TensorFlow"):
        for name, expected in analytic.items():
            np.testing.assert_allclose(numbers(compared[name], oracle), expected, rtol=5.1e-4)  # four digits are shown
        (tangent,) = [value for step in steps for value in step["tangents"] if value["name"] == "t_loss"]
        steepest = max([*analytic["dW"].ravel(), *analytic["db"]], key=abs)
        assert numbers(tangent, oracle) == pytest.approx(steepest, rel=5.1e-4)

    assert not page.locator(".tangents:visible").count()
    page.check("#mode")
    page.click("#next")
    assert page.inner_text(".tangents:visible pre") == "t_product = X @ t_W"
    page.click("#turn")
    assert page.locator(".step.backward:visible math").count() == 1
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert "(probabilities - onehot)" in page.inner_text(".step:visible > .formulas")
    page.click(".step:visible .inside > summary")
    assert "np.exp(" in page.inner_text(".step:visible .inside")

    lessons = page.locator("h2:has-text('source') + .columns pre").all_inner_texts()
    for backend, lesson in zip(("numpy", *FRAMEWORKS), lessons, strict=True):
        methods = {node.name: ast.dump(node) for node in ast.parse(lesson).body}
        assert list(methods) == ["logits", "softmax", "objective", "gradient"]
        file = ast.parse((ROOT / f"backends/{backend}_backend.py").read_text("utf-8"))
        assert set(methods.values()) <= set(map(ast.dump, ast.walk(file)))


def layers(weights):
    h = X
    for W in weights:
        h = np.tanh(h @ W)
    return np.mean((h[:, 0] - y) ** 2)


def test_what_was_recorded_is_in_order_and_leads_to_its_step(visit):
    require(*FRAMEWORKS)
    page = visit(gp.explain(layers, WEIGHTS).html())
    names = [step["name"] for step in page.evaluate(READ)]
    for framework, word in (("PyTorch", "TanhBackward"), ("JAX", "= tanh"), ("TensorFlow", "Tanh(")):
        forward, backward = page.locator(f'[data-recording="{framework}"] pre').all_inner_texts()
        assert not re.search(r"\bv\d+\b|args_\d", forward + backward)
        lines = [line.split() for line in forward.splitlines() if word in line]
        assert [names[int(line[0]) - 1] for line in lines] == ["h_1", "h_2", "h_3"]
        assert all(f"product_{i}" in forward and f"dweights_{i - 1}" in backward for i in (1, 2, 3))
        assert all(re.match(r" *\d+ ", line) for line in forward.strip("\n").splitlines())
        for text in (forward, backward):
            linked = [int(number) for number in re.findall(r"^ *(\d+) ", text, re.MULTILINE)]
            assert len(set(linked)) >= 7
            assert linked == sorted(linked)
    assert "our replay" not in page.inner_text(".recordings")
    link = page.locator('[data-recording="JAX"] a').last
    link.click()
    assert page.inner_text("#position").startswith(f"Step {int(link.inner_text())} of")


def test_what_only_our_replay_needs_is_marked(visit):
    require("jax")
    page = visit(gp.explain(lambda w: np.tanh(w[[0, 0, 1], [1, 2, 3]]).sum(), X, backends=["jax"]).html())
    marked = {
        line.split(" = ")[1].split()[0]: "our replay" in line
        for line in page.inner_text(".recordings pre").splitlines()
    }
    assert (marked["gather"], marked["tanh"]) == (True, False)


def test_every_turn_of_a_loop_is_shown(steps_of):
    def loss(w):
        total = 0.0
        for x, target in ((1.0, 2.0), (2.0, 3.0), (3.0, 7.0)):
            total += (w * x - target) ** 2
        return total / 3

    steps = steps_of(loss, 1.0)
    assert [given(steps, name) for name in ("total_1", "total_2", "total_3", "loss")] == [1, 2, 18, 6]
    assert [numbers(v) for step in steps for v in step["gives"] if v["name"] == "dw"] == [-8, -9.333, -10, -10]


def test_each_layer_of_a_loop_has_its_own_shapes(steps_of):
    products = [step for step in steps_of(layers, WEIGHTS) if step["way"] == "forward" and "@" in step["formulas"]]
    shapes = [[re.findall(r"\d+", v["caption"].partition("(")[2]) for v in s["reads"] + s["gives"]] for s in products]
    assert np.array(shapes, int).tolist() == [[[16, i], [i, j], [16, j]] for i, j in ((4, 8), (8, 5), (5, 1))]


def test_long_loops_are_folded_and_large_arrays_summarised(visit):
    rows = np.random.default_rng(0).normal(size=(300, 500))
    html = gp.explain(lambda w: sum(np.tanh(row @ w) for row in rows), np.zeros(500), backends=[]).html()
    page = visit(html)
    assert page.locator(".box").count() < 25
    assert "run 300 of 300" in html
    assert len(html) < 100_000
    np.testing.assert_allclose(given(page.evaluate(READ), "dw"), rows.sum(0)[:4], rtol=5.1e-4)


@pytest.mark.parametrize(("at", "outcome", "slope"), [(2.0, "True", 1), (-2.0, "False", -4)])
def test_a_branch_is_a_step(steps_of, at, outcome, slope):
    steps = steps_of(lambda w: w if w > 0 else w**2, at)
    assert steps[1]["formulas"].endswith("= w > 0")
    assert f"found {outcome}" in steps[1]["text"]
    assert "on this branch only" in steps[1]["text"]
    assert len([step for step in steps if step["way"] == "forward"]) == (1 if at > 0 else 2)
    assert given(steps, "dw") == slope


def test_a_function_of_ours_in_a_formula_is_explained(steps_of):
    (step,) = [step for step in steps_of(lambda w: np.max(w), np.ones(2)) if "winners" in step["formulas"]]
    assert "A tie shares the 1 equally" in step["text"]


def activation(z):
    return np.tanh(z)


def network(W1, W2, W3):
    h1 = activation(X @ W1)
    h2 = activation(h1 @ W2)
    return np.mean((h2 @ W3 - y[:, None]) ** 2)


def slip_in_the_first_layer(W1, W2, W3):
    h1 = activation(X @ W1)
    h2 = activation(h1 @ W2)
    d = 2 * (h2 @ W3 - y[:, None]) / len(y)
    dz2 = d @ W3.T * (1 - h2**2)
    dz1 = dz2 @ W2.T * (1 - h1)
    return X.T @ dz1, h1.T @ dz2, h2.T @ d


def test_the_faulty_step_is_marked_and_linked(visit):
    page = visit(gp.explain(network, slip_in_the_first_layer, *WEIGHTS, backends=[]).html())
    assert page.locator(".box.blamed .name").all_text_contents() == ["✗ h1"]
    page.click("#verdict a")
    assert page.locator(".step.backward:visible").get_attribute("data-name") == "h1"
    yours, right = page.inner_text(".step:visible .fault pre").strip().splitlines()
    assert yours == "yours: dz1 = dz2 @ W2.T * (1 - h1)"
    assert right.replace(" ", "") == "right:dz1=dz2@W2.T*(1-h1**2)"


def test_a_hidden_mistake_is_shown_where_it_shows(steps_of):
    steps = steps_of(lambda w: np.sum(w**3), lambda w: 3 * w, np.ones(2))
    w = given(steps, "w")
    np.testing.assert_allclose(given(steps, "dw"), 3 * w**2, rtol=2e-3)
    np.testing.assert_allclose(given(steps, "your dw"), 3 * w, rtol=2e-3)
    assert (given(steps, "dw") != given(steps, "your dw")).any()


def test_the_users_own_names_and_steps(steps_of):
    def loss(θ):
        ŷ = X @ θ
        ordered = np.sort(ŷ)
        masked = np.where(y > 0, ŷ, -np.inf)
        return ordered[0] + special.logsumexp(masked)

    require("jax")
    steps = steps_of(loss, WEIGHTS[0][:, 0], backends=["jax"])
    assert [step["formulas"] for step in steps[1:4]] == [
        "ŷ = X @ θ",
        "ordered = np.sort(ŷ)",
        "masked = np.where(y > 0, ŷ, -np.inf)",
    ]
    assert "-inf" in steps[3]["text"]
    assert not any(re.search(r"\bnan\b|not finite", step["text"]) for step in steps)


def test_the_sum_of_a_vector_output_is_marked_as_ours(steps_of):
    steps = [step for step in steps_of(lambda w: np.tanh(X @ w), np.ones(4)) if step["way"] == "forward"]
    assert ["not in your code" in step["text"] for step in steps] == [False, False, True]


def test_a_step_can_be_shared_and_the_controls_stay_in_reach(visit):
    require("jax")
    page = visit(gp.explain(layers, WEIGHTS, backends=["jax"]).html())
    assert "weights_0 (4\N{MULTIPLICATION SIGN}8), a parameter" in page.inner_text(".step:visible")
    page.select_option("#list", index=16)
    page.reload()
    assert page.inner_text("#position").startswith("Step 17 of")
    page.locator(".recordings pre").last.click()
    assert page.evaluate("scrollY") > 0
    assert 0 <= page.locator("#next").bounding_box()["y"] < 100
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#position").startswith("Step 18 of")
    assert 0 <= page.locator(".step:visible").bounding_box()["y"] < 300


def test_text_stays_text(visit, tmp_path):
    (tmp_path / "mine.py").write_text(
        f"params = {{{EVIL!r}: 2.0}}\n"
        f"def loss(params):\n    w = params[{EVIL!r}]\n    return 3 * w + w**2  # {EVIL}\n"
        f"def grad(params):\n    return {{{EVIL!r}: 3.0}}\n"
    )
    assert cli("explain", tmp_path / "mine.py", "--backends=none", "--html", tmp_path / "out.html").returncode == 0
    page = visit((tmp_path / "out.html").read_text("utf-8"))
    page.click(".box.blamed")
    assert page.inner_text(".step:visible mark") == "w**2"
    assert EVIL in page.inner_text(".step:visible")


def assert_follows(source, known, results):
    """Only four digits are shown. So a result may be off by what the rounding of each number it reads can cause."""

    def run(changed):
        names = {name: np.copy(value) for name, value in (known | changed).items()}
        exec(source, {"np": np, "special": special, "winners": winners}, names)
        return {name: np.asarray(names[name], float) for name in results}

    centre = run({})
    allowed = {name: 5.1e-4 * np.abs(value) + 1e-15 for name, value in centre.items()}
    for name in {*re.findall(r"\w+", source)} & known.keys():
        for unit in np.eye(np.size(known[name])) if np.asarray(known[name]).dtype != bool else ():
            moved = run({name: known[name] * (1 + 5.1e-4 * unit.reshape(np.shape(known[name])))})
            allowed = {key: allowed[key] + np.abs(moved[key] - centre[key]) for key in results}
    for name, value in results.items():
        assert (np.abs(centre[name] - value) <= allowed[name]).all(), (source, name, centre[name], value)


@pytest.mark.parametrize("seed", range(12))
def test_each_number_follows_from_those_before_it(steps_of, tmp_path, seed):
    loss, w, b = random_program(seed, tmp_path)
    steps = steps_of(loss, w, b, wrt=["w", "b"])
    known = {value["name"]: numbers(value) for value in steps[0]["gives"] + steps[0]["tangents"]}
    known |= {f"t_{name}": known.get(f"t_{name}", 0 * known[name]) for name in "wb"} | {"dloss": 1.0}
    for step in steps[1:]:
        for value in step["reads"]:
            np.testing.assert_array_equal(numbers(value), eval(value["name"], {}, known))
        gives = {value["name"]: numbers(value) for value in step["gives"] if not value["name"].startswith("share of")}
        if step["way"] == "backward":
            known = {name: np.zeros(np.shape(value)) for name, value in gives.items()} | known
        assert_follows(step["formulas"], known, gives)
        known |= gives
        tangents = {value["name"]: numbers(value) for value in step["tangents"]}
        assert_follows(step["tangent"], known, tangents)
        known |= tangents
    assert known["loss"] == pytest.approx(loss(w, b), rel=5.1e-4)
    moves = 1e-6 * np.eye(4)
    slopes = [(loss(w + move[:3], b + move[3]) - loss(w - move[:3], b - move[3])) / 2e-6 for move in moves]
    np.testing.assert_allclose([*known["dw"], known["db"]], slopes, rtol=5.2e-4, atol=1e-8)
    assert known["t_loss"] == pytest.approx(max(slopes, key=abs), rel=5.2e-4)

"""The pages, in a real browser."""

import ast
import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import gradparity as gp
from gradparity.benchmarks.reporting import tables
from gradparity.comparing.yardsticks import random_params
from gradparity.teaching.quirks import observing
from tests.support.installed import FRAMEWORKS, require
from tests.support.processes import cli, importing_from
from tests.support.timings import fake_results
from tests.support.tree import ROOT

EVIL = "</pre></title><script>document.title='owned'</script>$x^$"


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH or in $CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page on a phone's width. It must fit, stay silent, fetch nothing and run no user's script."""
    page, problems = browser.new_page(viewport={"width": 380, "height": 800}), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))

    def open_page(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    assert problems == []
    assert page.title() != "owned"
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.close()


def shown(page, oracle):
    rows = page.locator(f'.step:visible [data-oracle="{oracle}"]').first.locator("tr").all()
    cells = [[cell for cell in row.locator("td").all_inner_texts() if cell not in "⋯⋮"] for row in rows]
    return np.array([row for row in cells if row], float)


def test_stepping_shows_the_analytic_adjoints(visit):
    require(*FRAMEWORKS)
    data = gp.synthetic("softmax", 9, 4, 3)
    problem = gp.Problem("softmax", data.X, data.y)
    params = random_params(problem, 1.0, np.random.default_rng(0))
    dz = (gp.get_trainer("numpy", problem).predict_proba(params, data.X) - np.eye(3)[data.y]) / 9
    analytic = {"loss": [[1]], "z": dz[:4], "W": data.X.T @ dz, "b": dz.sum(0)[:, None]}

    page = visit(gp.explain(problem).html())
    for _ in range(page.locator(".step").count()):
        step = page.locator(".step:visible")
        assert step.count() == 1
        if "backward" in step.get_attribute("class") and (name := step.get_attribute("data-name")) in analytic:
            expected = analytic.pop(name)
            for oracle in ("NumPy", "PyTorch", "JAX", "TensorFlow"):
                np.testing.assert_allclose(shown(page, oracle), expected, rtol=5.1e-4)  # four digits are shown
        page.keyboard.press("ArrowRight")
    assert not analytic
    page.keyboard.press("Home")
    page.click("#next")
    assert page.inner_text("#position").startswith("Step 2 of")
    page.click("#turn")
    assert page.locator(".step.backward:visible math").count() == 1

    for name, forward, backward in (
        ("PyTorch", "ExpBackward0, saves result", "ExpBackward"),
        ("JAX", "= exp", "dot_general"),
        ("TensorFlow", "Exp(", "gradient_tape/"),
    ):
        first, second = page.locator(f'[data-recording="{name}"] pre').all_inner_texts()
        assert forward in first
        assert forward not in second
        assert backward in second
    lessons = page.locator("h2:has-text('source') + .columns pre").all_inner_texts()
    for backend, lesson in zip(("numpy", *FRAMEWORKS), lessons, strict=True):
        methods = {node.name: ast.dump(node) for node in ast.parse(lesson).body}
        assert list(methods) == ["logits", "softmax", "objective", "gradient"]
        file = ast.parse((ROOT / f"backends/{backend}_backend.py").read_text("utf-8"))
        assert set(methods.values()) <= set(map(ast.dump, ast.walk(file)))


def test_the_blamed_step_is_marked_and_text_stays_text(visit, tmp_path):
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


def test_loops_are_folded_and_large_arrays_summarised(visit):
    X = np.random.default_rng(0).normal(size=(300, 500))
    html = gp.explain(lambda w: sum(np.tanh(row @ w) for row in X), np.zeros(500), backends=[]).html()
    page = visit(html)
    assert page.locator(".box").count() < 15
    assert "300 turns" in html
    assert len(html) < 100_000


def test_the_comparison_page(visit, tmp_path):
    require("jax")
    (tmp_path / "data.csv").write_text(f"{EVIL},label\n" + "".join(f"{i % 7},{EVIL}{i % 7 > 3}\n" for i in range(30)))
    done = cli("compare", tmp_path / "data.csv", "--backends=jax", "--html", tmp_path / "out.html")
    assert done.returncode == 0, done.stderr
    page = visit((tmp_path / "out.html").read_text("utf-8"))
    assert page.locator("h3").all_inner_texts() == [
        "Loss curves",
        "Distance from the reference",
        "Decision regions",
        "Descent path",
    ]
    assert page.locator("svg.plot").count() == 4


def test_a_failing_backend_stands_out_on_a_phone_and_any_name_is_legible(visit, tmp_path):
    name = "花びらの長さ" * 12
    (tmp_path / "data.csv").write_text(f"{name},値\n" + "".join(f"{i},{i * i / 7}\n" for i in range(9)), "utf-8")
    words = ("compare", tmp_path / "data.csv", "--backends=planted:Wrong", "--html", tmp_path / "out.html")
    assert cli(*words, env=importing_from(ROOT / "tests/support")).returncode == 1
    page = visit((tmp_path / "out.html").read_text("utf-8"))
    background = "cell => getComputedStyle(cell).backgroundColor"
    assert page.locator("td.disagree").first.evaluate(background) != page.locator("td.agree").first.evaluate(background)
    texts = page.locator("svg text", has_text="花びらの長さ")  # text, which the browser finds a font for
    assert texts.count() == 1
    for shown in (*page.locator("td:visible").all(), texts):
        box = shown.bounding_box()
        assert 0 <= box["x"] <= box["x"] + box["width"] <= 380


def test_the_benchmark_page(visit, tmp_path):
    page = visit(tables.page(fake_results(tmp_path, {EVIL: 1e-3, "jax": 2e-3})))
    assert page.locator("svg.plot").count() == 1
    assert EVIL in page.inner_text("table")


def test_the_quirks_page(visit):
    require("jax")
    page = visit(observing.page(gp.quirks("jax", "at 0")))
    page.locator("summary").first.press("Enter")
    assert "jax.grad" in page.inner_text("details[open]")

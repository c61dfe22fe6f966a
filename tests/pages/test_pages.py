"""The pages of compare, bench and quirks, in a real browser."""

import gradparity as gp
from gradparity.benchmarks.reporting import tables
from gradparity.comparing import display
from gradparity.teaching.quirks import observing
from tests.support.installed import require
from tests.support.planted import Wrong
from tests.support.processes import cli, importing_from
from tests.support.timings import fake_results
from tests.support.tree import ROOT

EVIL = "</pre></title><script>document.title='owned'</script>$x^$"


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


def test_every_column_is_in_sight_on_a_laptop_and_a_fix_is_set_as_code(visit):
    iris = gp.load_dataset("iris")
    problem = gp.Problem("softmax", iris.X, iris.y)
    result = gp.compare(problem, steps=2, backends=[Wrong], held_out={"validation": problem, "test": problem})
    result.backends["Wrong"].diagnosis = "db is wrong.\n    -  db = e.sum()\n    +  db = e.mean()\n    Now it is right."
    page = visit(display.page([display.Shown(iris, result, {})]))
    assert page.inner_text("pre") == "-  db = e.sum()\n+  db = e.mean()"
    for width in (1100, 970, 380):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)")


def test_the_benchmark_page(visit, tmp_path):
    page = visit(tables.page(fake_results(tmp_path, {EVIL: 1e-3, "jax": 2e-3})))
    assert page.locator("svg.plot").count() == 1
    assert EVIL in page.inner_text("table")


def test_the_quirks_page(visit):
    require("jax")
    page = visit(observing.page(gp.quirks("jax", "at 0")))
    page.locator("summary").first.press("Enter")
    assert "jax.grad" in page.inner_text("details[open]")

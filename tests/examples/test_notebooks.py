"""Each notebook runs in a real kernel. Its exercises start out wrong, and its solutions are right."""

import contextlib
import re

import jupytext
import nbclient
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from tests.support.installed import FRAMEWORKS, require
from tests.support.tree import ROOT

NOTEBOOKS = sorted((ROOT / "examples/notebooks").glob("*.py"))
assert NOTEBOOKS, "with none, the tests below would be skipped in silence"
every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

HIDE_THE_FRAMEWORKS = f"""
import sys
from importlib.machinery import PathFinder

class Without(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {FRAMEWORKS} else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Without
import gradparity
assert not set({FRAMEWORKS}) & set(gradparity.installed_backends())
"""

# What a notebook's text says of its outputs, and so what they must hold, with or without the frameworks.
QUOTED = {
    "1": ["-6.0000", "w =  0.800, b = 0.600", "w = -0.916", "is 0.145", "0.292 and 13.708"],
    "2": ["(442, 10)", "|w| =  29.9, b = 152.1", "|w| =  11.2, b = 152.1", "the mean of y is 152.1"],
    "3": ["is 1.0986, and log 3 is 1.0986", "train: 97.8%", "validation: 93.3%", "test: 93.3%"],
    "4": ["nudging    [-2.801681"],
    "5": ["to 1.1644, and its minimum is 1.1506", "h = 1e-05: off by 1e-11", "The mistake is hidden at your point"],
    "6": ["entry 0 with slope 3.000", "the adjoint 0.960", "the adjoint 3.881", "by calculus: 3.881 and 1.920"],
    "7": ["regression: accuracy 57%", "layer: accuracy 100%", "[[0. 0. 0. 0.]", "[[1.645 1.645 1.645 1.645]"],
    "8": ["20,420,000   20,420", "2,420  242,000", "24,000   24,000"],
    "9": ["3.049, inf]", "0.953, nan]", "3.049, 800.0]", "0.953, 1.0]", "WRONG"],
}
# An answer that the frameworks print too, and how often it then appears.
REPEATED = {
    "4": ("[-2.80168113 -0.80583528]", 4),
    "6": ("[3.88051086 1.92034057]", 4),
    "8": ("[[ 0.0624  0.1294 -0.0492]", 4),
    "9": ("[0.119 0.5   0.953 1.   ] correct", 3),
}


@contextlib.contextmanager
def shared_kernel(first_cell):
    """One kernel for all the notebooks, since the imports take longer than the lessons."""
    client = nbclient.NotebookClient(new_notebook(), timeout=200)

    def run(cells):
        client.nb = new_notebook(cells=[new_code_cell("%reset -f"), *cells])
        for index, cell in enumerate(client.nb.cells):
            client.execute_cell(cell, index)
        return [cell for cell in client.nb.cells if cell.cell_type == "code"]

    with client.setup_kernel():
        run([new_code_cell(first_cell)])
        yield run


@pytest.fixture(scope="module")
def run_with_frameworks():
    require(*FRAMEWORKS)
    with shared_kernel("pass") as run:
        yield run


@pytest.fixture(scope="module")
def run_without_frameworks():
    with shared_kernel(HIDE_THE_FRAMEWORKS) as run:
        yield run


def has_tag(cell, tag):
    return tag in cell.metadata.get("tags", ())


def result(cell):
    return cell.outputs[-1].data["text/plain"]


def shown(cells):
    """All the output but the walks of `gp.explain`, which repeat the lessons' numbers."""
    outputs = [output for cell in cells if "gp.explain" not in cell.source for output in cell.outputs]
    return "\n".join(output.get("text") or output.data["text/plain"] for output in outputs)


@every_notebook
def test_notebook(path, run_with_frameworks):
    cells = run_with_frameworks(jupytext.read(path).cells)
    exercises = [cell for cell in cells if has_tag(cell, "exercise")]
    solutions = [cell for cell in cells if has_tag(cell, "solution")]

    assert len(exercises) >= 2
    assert [result(cell).split()[0] for cell in exercises] == ["WRONG"] * len(exercises)
    assert [result(cell).split()[0] for cell in solutions] == ["CORRECT"] * len(exercises)
    for cell in exercises:
        assert "Pass level=2" in result(cell)
        if "# yours" in cell.source:  # the hint must not send a student to a line that was given as right
            lines = re.findall(r"`([^`]*)` \(line", result(cell))
            assert lines
            assert [line for line in lines if "# yours" not in line] == []

    assert [text for text in QUOTED[path.name[0]] if text not in shown(cells)] == []
    if path.name[0] in REPEATED:
        answer, times = REPEATED[path.name[0]]
        assert shown(cells).count(answer) == times
    pictures = [output for cell in cells for output in cell.outputs if "image/png" in output.get("data", ())]
    assert len(pictures) == path.read_text("utf-8").count("gp.figures(")


@every_notebook
def test_the_lesson_needs_no_framework(path, run_without_frameworks):
    """The exercises are left out for speed: they are in NumPy, and their hints take the most time."""
    cells = jupytext.read(path).cells
    lesson = [cell for cell in cells if not has_tag(cell, "exercise") and not has_tag(cell, "solution")]
    assert QUOTED[path.name[0]][0] in shown(run_without_frameworks(lesson))


@every_notebook
def test_taking_the_solutions_out_leaves_no_answer(path):
    cells = jupytext.read(path).cells
    homework = [cell for cell in cells if not has_tag(cell, "solution")]
    assert cells[: len(homework)] == homework
    assert cells[len(homework)].source.startswith("## Solutions")
    assert [cell.source for cell in homework if re.search(r"gp\.derive|_solved", cell.source)] == []

"""Each notebook runs in a real kernel. Its exercises start out wrong, and its solutions are right."""

import jupytext
import nbclient
import pytest

from tests.support.tree import ROOT

NOTEBOOKS = sorted((ROOT / "examples/notebooks").glob("*.py"))
assert NOTEBOOKS, "with none, the test below would be skipped in silence"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path):
    notebook = nbclient.execute(jupytext.read(path), timeout=200)

    def verdicts(tag):
        cells = [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]
        return [cell.outputs[-1].data["text/plain"].split()[0] for cell in cells]

    assert set(verdicts("exercise")) == {"WRONG"}
    assert verdicts("solution") == ["CORRECT"] * len(verdicts("exercise"))
    shown = {kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())}
    assert "image/png" in shown or "gp.explain" in path.read_text()

"""Notebooks written on the spot."""

import json


def write_notebook(path, *sources):
    """A text cell, and then a code cell for each source. So the first source is cell 2."""
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "# Title"}]
    for source in sources:
        lines = source.splitlines(keepends=True)
        cells.append({"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": lines})
    path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1))
    return path

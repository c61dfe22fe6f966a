"""The repository's files, and what they import."""

import ast
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]
MAPPED = ("shared", "backends", "benchmarks")  # at the top level here, and inside the package once installed


def sources():
    """Every file of the product, by its path inside the installed package."""
    folders = {"": ROOT / "src/gradparity"} | {f"{name}/": ROOT / name for name in MAPPED}
    return {
        prefix + path.relative_to(folder).as_posix(): path
        for prefix, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def imported(path):
    """Each dotted name that the file imports, anywhere in it, as a list."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def copy_package(site):
    """The package as it would be installed in the folder `site`, for a test to edit."""
    for name, path in sources().items():
        copy = site / "gradparity" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    return site / "gradparity"

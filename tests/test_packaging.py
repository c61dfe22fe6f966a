"""The layout's rules, and the wheel."""

import ast
import os
import shutil
import zipfile

import pytest
from helpers import ROOT, python

FRAMEWORKS = {"torch", "jax", "tensorflow", "keras", "optax", "numba"}
LAYERS = {
    "shared": 0,
    "backends": 1,
    "pages": 1,
    "usercode": 1,
    "checking": 2,
    "comparing": 3,
    "teaching": 4,
    "benchmarks": 4,
    "cli": 5,
}


def sources():
    """Every file of the product, by its path inside the installed package."""
    folders = {"": ROOT / "src/gradparity"} | {f"{name}/": ROOT / name for name in ("shared", "backends", "benchmarks")}
    return {
        prefix + path.relative_to(folder).as_posix(): path
        for prefix, folder in folders.items()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("name", [name for name in sources() if name.endswith(".py") and "/" in name])
def test_imports_run_one_way(name):
    layer = name.split("/")[0]
    for module in imported(sources()[name]):
        if module[0] == "gradparity":
            assert LAYERS.get(module[1] if module[1:] else "", LAYERS["cli"]) <= LAYERS[layer], module
        if module[0] in FRAMEWORKS:
            assert name.startswith(("backends/", "benchmarks/peers/")), module


def test_start_up_imports_nothing_slow():
    loaded = set(python("-c", "import gradparity.cli, sys; print(*sys.modules)").stdout.split())
    assert "gradparity" in loaded
    assert not loaded & (FRAMEWORKS | {"sklearn", "scipy", "pandas", "matplotlib"})


def test_the_wheel_holds_the_whole_tree_and_runs(tmp_path):
    ignore = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, tmp_path / "tree", symlinks=True, ignore=ignore)
    for name in ("shared", "backends", "benchmarks"):
        (tmp_path / "tree/src/gradparity" / name).unlink()  # as on a system without symlinks
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, tmp_path / "tree")
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == {
            f"gradparity/{name}" for name in sources()
        }
        wheel.extractall(tmp_path / "site")
    code = "import gradparity.cli as cli; print(cli.compare_command.registry.__file__); cli.main()"
    done = python(
        "-c",
        code,
        "compare",
        "iris",
        "--backends=numpy",
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": "site"},
    )
    assert str(tmp_path / "site") in done.stdout
    assert "train accuracy" in done.stdout

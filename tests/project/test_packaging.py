"""What an installed copy holds, and what it loads at start-up."""

import os
import shutil
import zipfile

from tests.support.processes import python
from tests.support.tree import MAPPED, ROOT, sources

FRAMEWORKS = {"torch", "jax", "tensorflow", "keras", "optax", "numba"}


def test_start_up_imports_nothing_slow():
    loaded = set(python("-c", "import gradparity.cli, sys; print(*sys.modules)").stdout.split())
    assert "gradparity" in loaded
    assert not loaded & (FRAMEWORKS | {"sklearn", "scipy", "pandas", "matplotlib"})


def test_the_wheel_holds_the_whole_tree_and_runs(tmp_path):
    ignore = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, tmp_path / "tree", symlinks=True, ignore=ignore)
    for name in MAPPED:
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

"""The layout's rules, for the source and for the tests."""

import collections
import sys
from pathlib import Path

import pytest

from tests.support.tree import MAPPED, ROOT, imported, sources

SOURCES = {name: path for name, path in sources().items() if name.endswith(".py")}
TESTS = sorted((ROOT / "tests").rglob("*.py"))
FRAMEWORKS = {"torch", "jax", "tensorflow", "keras", "optax", "numba"}

# A part imports only from itself, and from the layers before its own.
LAYERS = [
    {"shared"},
    {"backends", "pages"},
    {"usercode"},
    {"checking"},
    {"comparing"},
    {"teaching", "benchmarks"},
    {"cli"},
]
SHARED_LAYERS = [{"autodiff", "models"}, {"tracing", "training", "data"}]


def layer(part, layers, otherwise):
    return next((number for number, parts in enumerate(layers) if part in parts), otherwise)


@pytest.mark.parametrize("name", [name for name in SOURCES if "/" in name])
def test_imports_run_one_way(name):
    part, *inside = name.split("/")
    assert part in set().union(*LAYERS), "give the new part a layer"
    for package, *module in imported(SOURCES[name]):
        if package in FRAMEWORKS:
            assert name.startswith(("backends/", "benchmarks/peers/")), package
        if package != "gradparity":
            continue
        other = module[0] if module else "__init__"
        if other != part:  # what is in no layer comes from the package's own __init__, which cli alone may import
            assert part == "cli" or layer(other, LAYERS, len(LAYERS)) < layer(part, LAYERS, None), module
        elif part == "shared" and len(inside) > 1 and module[1] != inside[0]:
            assert inside[0] in set().union(*SHARED_LAYERS), "give the new sub-package a layer"
            assert layer(module[1], SHARED_LAYERS, -1) < layer(inside[0], SHARED_LAYERS, None), module
        elif part == "shared" and len(inside) == 1:  # the loose files are below every sub-package
            assert (ROOT / f"shared/{module[1]}.py").is_file(), module


@pytest.mark.parametrize("paths", [list(SOURCES.values()), TESTS], ids=["source", "tests"])
def test_no_two_files_share_a_name(paths):
    counts = collections.Counter(path.name for path in paths if path.name not in ("__init__.py", "conftest.py"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_test_imports_another():
    tests = {path.stem for path in TESTS if path.parent.name != "support"}
    for path in TESTS:
        for module in imported(path):
            assert module[0] not in tests, (path, module)
            assert module[0] != "tests" or module[1:2] == ["support"], (path, module)


def test_no_folder_of_tests_takes_a_bare_name():
    folders = [Path(folder).resolve() for folder in sys.path]
    assert [folder for folder in folders if folder.is_relative_to(ROOT.resolve() / "tests")] == []
    assert [path for path in TESTS if path.name == "__init__.py"] == []
    assert sys.modules.keys().isdisjoint(MAPPED)

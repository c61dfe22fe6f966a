"""No output of a command replaces an input or another output, whatever name it goes by."""

import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gradparity.benchmarks.reporting.results import Results
from gradparity.cli import app
from gradparity.shared.errors import InputError
from gradparity.shared.files import require_safe_outputs
from tests.support.tree import ROOT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/penguins.csv", "data.csv")
    shutil.copy(ROOT / "examples/gradients/line_fit.py", "loss.py")
    Results(Path("results.json"), {}).save()
    Path("below").mkdir()
    Path("here").symlink_to(".")


def other_names(name):
    names = [name, f"./{name}", f"below/../{name}", f"here/{name}", str(Path(name).absolute()), "soft"]
    Path("soft").symlink_to(name)
    if Path(name).exists():
        os.link(name, "hard")
        names.append("hard")
    return names


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("compare data.csv --html", "data.csv"),
        ("explain data.csv --html", "data.csv"),
        ("explain loss.py --html", "loss.py"),
        ("bench data.csv --overwrite --output", "data.csv"),
        ("bench data.csv --overwrite --csv", "data.csv"),
        ("bench loss.py --overwrite --html", "loss.py"),
        ("bench --show results.json --overwrite --csv", "results.json"),
        ("bench --show results.json --overwrite --html", "results.json"),
        ("bench --quick --resume --overwrite --output results.json --html", "results.json"),
        ("bench --quick --output new --html", "new"),
        ("bench --quick --csv new --html", "new"),
    ],
)
def test_a_clash_is_refused_before_anything_is_written(command, name):
    names = other_names(name)
    before = contents()
    for other in names:
        done = CliRunner().invoke(app, [*command.split(), other, "--backends=numpy"])
        assert done.exit_code == 2, other
        assert "is the same file as" in done.stderr
        assert contents() == before


def test_other_files_and_devices_are_free():
    shutil.copy("data.csv", "below/data.csv")
    done = CliRunner().invoke(app, ["compare", "data.csv", "--backends=numpy", "--html=below/data.csv"])
    assert done.exit_code == 3
    assert "<html" in Path("below/data.csv").read_text("utf-8")
    words = ["bench", "--show=results.json", f"--csv={os.devnull}", f"--html={os.devnull}"]
    assert "Error" not in CliRunner().invoke(app, words).stderr


@pytest.mark.parametrize("option", ["--csv", "--html"])
def test_resuming_is_no_leave_to_replace_other_files(option):
    before = contents()
    done = CliRunner().invoke(app, ["bench", "--quick", "--output=new.json", "--resume", option, "data.csv"])
    assert (done.exit_code, contents()) == (2, before)
    assert "data.csv exists. Pass --overwrite" in done.stderr


@pytest.mark.parametrize(("target", "message"), [("link", "loop"), ("nowhere/page.html", "no folder")])
def test_a_link_that_leads_nowhere(target, message):
    Path("link").symlink_to(target)
    with pytest.raises(InputError, match=message):
        require_safe_outputs({"--html": Path("link")})

"""The commands, run as users run them."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from typer.testing import CliRunner

from gradparity.backends import registry
from gradparity.cli import app, choices
from gradparity.shared.data.built_in import NAMES
from tests.support.installed import FRAMEWORKS, MODES, require
from tests.support.processes import cli, importing_from, python


def test_the_demo_agrees_and_is_quiet():
    require(*MODES)
    done = cli("compare", env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "1"})  # as a notebook that imported JAX leaves it
    assert done.returncode == 0, done.stdout
    rows = [line.split() for line in done.stdout.splitlines()]
    for name in ("diabetes", "iris"):
        assert [name, "reference"] + ["agree"] * (len(MODES) - 1) in rows
    progress = ("importing ", "diabetes: ", "iris: ")
    assert [line for line in done.stderr.splitlines() if not line.startswith(progress)] == []


def test_json_with_chosen_columns_and_a_split():
    require("jax")
    done = cli(
        "compare",
        "diabetes",
        "--target=bmi",
        "--features=age, bp",
        "--backends=jax",
        "--split=60,20,20",
        "--json",
    )
    document = json.loads(done.stdout)
    (found,) = document["comparisons"]
    assert (document["format_version"], found["rows"], found["verdict"]) == (1, 265, "agree")
    assert len(found["backends"]["jax"]["params"]["W"]) == 2
    assert list(found["backends"]["numpy"]["scores"]) == ["train", "validation", "test"]


@pytest.mark.parametrize("data", NAMES)
@pytest.mark.parametrize("options", ["", "--no-standardize", "--batch-size=3 --reduction=sum --no-standardize"])
def test_default_rates_never_diverge(data, options):
    for optimizer in choices.OPTIMIZERS if data in ("diabetes", "wine") else ["sgd"]:
        words = f"compare {data} --backends=numpy --steps=40 --json --optimizer={optimizer} {options}"
        done = CliRunner().invoke(app, words.split())
        assert done.exit_code == 3  # one backend cannot agree
        assert json.loads(done.stdout)["comparisons"][0]["backends"]["numpy"]["final_loss"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare --lr=-1", "positive"),
        ("compare iris --backends=jaxx", "Did you mean 'jax'"),
        ("compare iris --features=petal", "petal length"),
        ("compare diabetes --model=softmax", "continuous"),
    ],
)
def test_bad_input_is_status_2_with_no_traceback(words, message):
    done = cli(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_backends_says_how_to_get_what_is_missing(monkeypatch):
    require(*FRAMEWORKS)
    monkeypatch.setitem(sys.modules, "torch", None)  # Python's own mark for a module that is not there
    shown = CliRunner().invoke(app, ["backends"]).stdout
    assert "eager, compiled, fused" in shown
    assert 'pip install ".[torch]"' in shown


def test_backends_imports_no_framework_and_knows_their_modes():
    require(*MODES)
    code = "import sys, gradparity.cli as c; c.app(['backends', '--json'], standalone_mode=False); print(*sys.modules)"
    listing, modules = python("-c", code).stdout.splitlines()
    assert {*FRAMEWORKS, "numba"}.isdisjoint(modules.split())
    for name, about in json.loads(listing)["backends"].items():
        assert tuple(about["modes"]) == registry.modes(registry.trainer_class(name))
        assert about["version"].startswith(sys.modules[name].__version__)


def test_a_framework_that_fails_on_import(tmp_path):
    for name in (*FRAMEWORKS, "numba"):
        (tmp_path / f"{name}.py").write_text("raise OSError('libfoo.so is missing')")
    broken = {"env": importing_from(tmp_path)}
    for words, status in (
        ("compare iris", 3),
        ("compare iris --backends=jax", 2),
        ("backends --devices", 0),
        ("quirks", 0),
        ("explain", 0),
    ):
        done = cli(*words.split(), **broken)
        assert done.returncode == status
        assert "libfoo.so is missing" in done.stdout + done.stderr
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize("command", ["compare", "explain", "quirks", "bench"])
def test_an_unwritable_output_is_refused_before_the_work(command, tmp_path):
    done = cli(command, "--html", tmp_path / "no/such/page.html", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert list(tmp_path.iterdir()) == []


def started(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test runner may have been started with Ctrl-C ignored, and its children would inherit that.
    code = "import signal, gradparity.cli as c; signal.signal(signal.SIGINT, signal.default_int_handler); c.main()"
    return subprocess.Popen([sys.executable, "-c", code, *words], **pipes, **options)


@pytest.mark.parametrize(
    "words", ["compare iris --backends=numpy", "compare iris --backends=numpy --json", "explain --backends=none"]
)
def test_a_closed_pipe(words):
    with started(*words.split()) as process:
        process.stdout.close()
        errors = process.stderr.read()
    assert process.returncode == 141
    assert "Error" not in errors


@pytest.mark.parametrize(
    ("words", "cue"), [("compare digits --steps=9999999", "reference"), ("bench --quick", "round 2")]
)
def test_ctrl_c(words, cue, tmp_path):
    with started(*words.split(), "--backends=numpy", "--html=page.html", cwd=tmp_path) as process:
        next(line for line in process.stderr if cue in line)
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130
    assert errors.endswith("Interrupted.\n")
    assert "Traceback" not in errors
    assert not any(worker.is_running() for worker in workers)
    assert [path.suffix for path in tmp_path.iterdir()] in ([], [".json"])

"""The commands, run as users run them."""

import json

import pytest
from helpers import FRAMEWORKS, MODES, cli, require
from typer.testing import CliRunner

from gradparity.cli import app, choices
from gradparity.shared.datasets import NAMES


def test_the_demo_agrees_and_is_quiet():
    require(*MODES)
    done = cli("compare")
    assert done.returncode == 0, done.stdout
    rows = [line.split() for line in done.stdout.splitlines()]
    for name in ("diabetes", "iris"):
        assert [name, "reference"] + ["agree"] * (len(MODES) - 1) in rows
    assert all(line.startswith(("importing ", "diabetes: ", "iris: ")) for line in done.stderr.splitlines())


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
    monkeypatch.setattr("gradparity.backends.registry.installed", lambda: ["numpy", "jax"])
    shown = CliRunner().invoke(app, ["backends"]).stdout
    assert "eager, compiled, fused" in shown
    assert 'pip install ".[torch]"' in shown

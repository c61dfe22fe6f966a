"""Each quirk runs and each fix works, a search finds them, and what is said of a framework comes from the run."""

import functools
import html
import json
import random
import re
import warnings

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends.frameworks import snippets
from gradparity.backends.frameworks.quirks import QUIRKS, conventions
from gradparity.cli import teach_commands
from gradparity.teaching.quirks import observing
from gradparity.teaching.quirks.searching import search
from tests.support.installed import FRAMEWORKS, require
from tests.support.processes import cli, python

BY_NAME = {quirk.name: quirk for quirk in QUIRKS}
NO_SETTING_MENDS = {("momentum under a schedule", "tensorflow"), ("RMSprop", "tensorflow")}
PORTING = [
    "batch norm's momentum",
    "batch norm's epsilon",
    "layer norm's epsilon",
    "Keras's clip of probabilities",
    "what MSELoss averages",
    "a mean over other axes",
    "(n, 1) against (n,)",
    "same padding with a stride",
    "weight layouts",
    "default initialisers",
    "leaky ReLU's default slope",
]
A_FRAMEWORK = re.compile(r"torch|jax|tensorflow|keras|optax|\btf\b", re.IGNORECASE)


@functools.cache
def observed(name):
    require(*FRAMEWORKS)
    return observing.observe([BY_NAME[name]], list(FRAMEWORKS))[0]


def names(question):
    return [quirk.name for quirk in search(question)]


@pytest.mark.parametrize("name", BY_NAME)
def test_each_runs_and_its_fix_makes_the_frameworks_agree(name):
    row = observed(name)
    assert all(answer.value is not None for answer in row.answers.values()), row.answers
    mended = {f: row.fixed.get(f, answer) for f, answer in row.answers.items() if (name, f) not in NO_SETTING_MENDS}
    assert all(answer.right for answer in mended.values()), mended
    for answer in mended.values():
        both = np.broadcast_arrays(answer.value.ravel(), mended["torch"].value.ravel())
        np.testing.assert_allclose(*both, rtol=row.quirk.tolerance)


@pytest.mark.parametrize("name", BY_NAME)
def test_each_block_on_the_page_runs_when_pasted_and_prints_its_number(name, capsys):
    row = observed(name)
    page = observing.page([row])
    blocks = re.findall(r"<h3>(.*?)</h3>\s*<pre[^>]*>(.*?)</pre>", page, re.DOTALL)
    answers = [found[f] for f in FRAMEWORKS for found in (row.answers, row.fixed) if f in found]
    assert page.count("<pre") == len(answers)
    for (heading, block), answer in zip(blocks, answers, strict=True):
        with warnings.catch_warnings(action="ignore"):  # some traps come with a warning
            exec(html.unescape(block), {})
        printed = json.loads(capsys.readouterr().out.replace("nan", "NaN"))
        np.testing.assert_array_equal(printed, answer.value)
        assert heading.endswith(f": {answer.text}")


@pytest.mark.parametrize("name", BY_NAME)
def test_a_closed_row_says_what_its_numbers_are(name):
    quirk = BY_NAME[name]
    page = observing.page(observing.observe([quirk], []))
    assert quirk.measured in html.unescape(re.search(r"<summary>.*</summary>", page, re.DOTALL)[0])
    assert ("slope" in quirk.measured) == (quirk.form == "slope")
    if quirk.x is not None and np.size(quirk.x) <= 4:  # a longer input is given as a range
        stated = {float(number) for number in re.findall(r"-?\d+(?:\.\d+)?(?:e-\d+)?", quirk.measured)}
        assert set(np.ravel(quirk.x)) <= stated


@pytest.mark.parametrize("name", BY_NAME)
def test_a_fix_gives_as_many_numbers_as_the_code_that_it_mends(name):
    row = observed(name)
    sizes = {framework: answer.value.size for framework, answer in row.answers.items()}
    assert {framework: row.fixed.get(framework, row.answers[framework]).value.size for framework in sizes} == sizes


@pytest.mark.parametrize("name", PORTING)
def test_every_answer_to_a_porting_trap_is_accounted_for(name):
    row = observed(name)
    assert {"torch", "tensorflow"} <= set(row.answers)
    assert row.fixed
    assert all(answer.right or answer.matches for answer in row.answers.values()), row.summary


@pytest.mark.parametrize(
    ("question", "first"),
    [
        ("MSELoss", "what MSELoss averages"),
        ("logits", "stable logistic loss at 0"),
        ("broadcast", "(n, 1) against (n,)"),
        ("nn.LayerNorm", "layer norm's epsilon"),
        ("LayerNormalization", "layer norm's epsilon"),
        ("tf.nn.gelu", "GELU"),
        ("ddof", "variance"),
        ("why does torch.var differ from numpy?", "variance"),
        ("padding same", "same padding with a stride"),
        ("strided convolutions", "same padding with a stride"),
        ("initializer", "default initialisers"),
        ("initialiser", "default initialisers"),
        ("keras clipping", "Keras's clip of probabilities"),
        ("torch.clamp", "clip at a bound"),
        ("weight_decay", "AdamW"),
    ],
)
def test_the_best_match_comes_first(question, first):
    assert names(question)[0] == first


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("float32", {"a Python 0.1", "a float64 array", "casting 0.1 to float64", "GELU", "SGD"}),
        ("why is my gradient nan", {quirk.name for quirk in QUIRKS if quirk.topic == "NaN traps"}),
        ("at 0", {name for name in BY_NAME if name.endswith("at 0")}),
        ("Linear", {"weight layouts", "default initialisers"}),
        ("keras.layers.Conv2D", {"weight layouts", "same padding with a stride"}),
        ("batchnorm", {"batch norm's momentum", "batch norm's epsilon", "a mean over other axes"}),
        ("batchnorm momentum", {"batch norm's momentum"}),
        ("layer norm eps", {"layer norm's epsilon"}),
        (" ", set(BY_NAME)),
    ],
)
def test_what_a_question_finds(question, expected):
    assert set(names(question)) == expected


@pytest.mark.parametrize("spelling", ["batch norm", "BatchNorm2d", "BATCH_NORM", "batch-norm", "torchnnbatchnorm3d"])
def test_how_a_name_is_written_does_not_matter(spelling):
    assert names(spelling) == names("batchnorm")


def test_every_name_and_related_name_finds_its_entry():
    assert len(BY_NAME) == len(QUIRKS)
    for quirk in QUIRKS:
        assert names(quirk.name)[0] == quirk.name
        for api_name in quirk.related:
            assert quirk.name in names(api_name)


@pytest.mark.parametrize(
    ("question", "advice"),
    [
        ("momentun", 'Did you mean "momentum"'),
        ("zebra padding", "No entry mentions 'zebra'. Fewer words would find \"same padding with a stride\""),
        ("adam padding", "Fewer words would find"),
        ("zebra", "NaN traps"),
        ("???", "Try a topic"),
        (3, "must be a string"),
    ],
)
def test_a_question_that_finds_nothing(question, advice):
    with pytest.raises(gp.InputError, match=re.escape(advice)):
        gp.quirks(None, question)


def test_no_reason_speaks_for_a_framework():
    for quirk in QUIRKS:
        assert not A_FRAMEWORK.search(" ".join([quirk.reason, quirk.measured, quirk.convention, *quirk.variants]))
    assert conventions(["maximum"]) == [BY_NAME["maximum(x, 0) at 0"].reason]


@pytest.mark.parametrize(
    ("slope", "sentence"),
    [
        (1, "PyTorch gives 1, which matches a bound that counts as inside."),
        (0, "PyTorch gives 0, which matches a bound that counts as outside."),
        (0.75, "PyTorch gives 0.75."),
    ],
)
def test_a_changed_clamp_changes_what_is_said(slope, sentence, monkeypatch):
    require("torch")
    monkeypatch.setattr("torch.clamp", lambda x, low, high: slope * x)
    (row,) = gp.quirks("torch", "clip at a bound")
    assert row.summary == f"{row.quirk.measured} The mathematics allows 0 to 1. {sentence}"
    assert sentence in observing.page([row])


def test_no_sentence_survives_a_changed_answer(monkeypatch):
    monkeypatch.setattr(snippets, "run", lambda snippet: np.array(77.0))
    for row in observing.observe(QUIRKS, ["torch"]):
        shown = re.split(r"(?<=\.) ", f"{row.quirk.reason} {row.summary} {row.after_fix}")
        on_the_fix = ["There is no fix to run in PyTorch."]
        if row.fixed:
            failed = "The fix does not give the expected answer in this version of PyTorch."
            on_the_fix = ["With it, PyTorch gives 77.", failed]
        assert list(filter(A_FRAMEWORK.search, shown)) == ["PyTorch gives 77.", *on_the_fix]


def test_a_snippet_that_fails_is_not_called_wrong(monkeypatch):
    monkeypatch.setattr(snippets, "run", lambda snippet: 1 / 0)
    (row,) = observing.observe([BY_NAME["GELU"]], ["jax"])
    assert "JAX could not run it (ZeroDivisionError)." in row.summary
    assert not row.is_wrong(row.answers["jax"])


@pytest.mark.parametrize(("name", "wrong"), [("layer norm's epsilon", False), ("Keras's clip of probabilities", True)])
def test_only_the_mathematics_makes_an_answer_wrong(name, wrong, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(snippets, "run", lambda snippet: np.array(77.0))
    monkeypatch.setattr(teach_commands.choices, "loaded", lambda backends: ["torch"])
    teach_commands.quirks(name.split(), html=tmp_path / "page.html")
    text = " ".join(capsys.readouterr().out.split())
    page = (tmp_path / "page.html").read_text("utf-8")
    for shown, mark in ((text, "!"), (page, "✗")):
        assert (f"77 {mark}" in shown) == wrong
        assert ("The mathematics gives" in shown) == wrong
        assert ("77 ~" in shown) != wrong
        assert ("by convention only" in shown) != wrong


def test_a_run_leaves_the_callers_state_alone_and_does_not_depend_on_it():
    require(*FRAMEWORKS)
    import jax
    import keras
    import tensorflow as tf
    import torch

    def state():
        return {
            "python": random.getstate(),
            "numpy": np.random.get_state()[1].tolist(),  # noqa: NPY002
            "numpy's position": np.random.get_state()[2],  # noqa: NPY002
            "torch": torch.get_rng_state().tolist(),
            "tensorflow": tf.random.get_global_generator().state.numpy().tolist(),
            "settings": (torch.is_grad_enabled(), torch.get_default_dtype(), jax.config.jax_enable_x64),
            "keras": keras.config.floatx(),
        }

    chosen = [*PORTING, "abs at 0", "Adam"]
    layers_so_far = int(keras.layers.Dense(1).name.partition("_")[2] or 0)
    with torch.no_grad():
        before = state()
        again = observing.observe([BY_NAME[name] for name in chosen], list(FRAMEWORKS))
        assert state() == before
    assert keras.layers.Dense(1).name == f"dense_{layers_so_far + 1}"
    assert [row.summary for row in again] == [observed(name).summary for name in chosen]


@pytest.mark.parametrize(
    "snippet", ["import random\n\nresult = random.random()", "import torch\n\nresult = torch.rand(1)"]
)
def test_random_draws_repeat(snippet):
    require("torch")
    first = snippets.run(snippet)
    exec(snippet, {})  # the caller's generator moves on
    assert snippets.run(snippet) == first


def test_the_first_import_of_a_framework_leaves_numpys_generator_alone():
    require("jax")
    draw = "np.random.seed(1); {}; draws.add(np.random.rand())"
    lines = ["import numpy as np, gradparity as gp", "draws = set()"]
    lines += [draw.format("pass"), draw.format("gp.quirks('jax', 'ddof')"), "print(len(draws))"]
    assert python("-c", "\n".join(lines)).stdout == "1\n"


def test_the_command_and_a_snippet_by_itself():
    require("jax")
    rows = json.loads(cli("quirks", "same", "padding", "--backends=jax", "--json").stdout)["quirks"]
    assert [row["name"] for row in rows] == ["same padding with a stride"]
    assert python("-c", rows[0]["answers"]["jax"]["snippet"]).stdout == "[[[6.0, 7.0]]]\n"

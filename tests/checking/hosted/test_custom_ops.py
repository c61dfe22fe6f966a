"""Each program in ops/ is right as it stands, and wrong with any one of its marked slips."""

from pathlib import Path

import pytest

import gradparity as gp
from gradparity.benchmarks.cases.marked import planted
from gradparity.benchmarks.slips import loaded
from tests.support.tensors import tensors

pytestmark = pytest.mark.usefixtures("one_thread")
SOURCES = {path.stem: path.read_text("utf-8") for path in sorted(Path(__file__).with_name("ops").iterdir())}
SLIPS = [pytest.param(name, slip, id=f"{name}:{slip.line}") for name in SOURCES for slip in planted(SOURCES[name])]
DOUBLED = [("torch_linear", 17), ("torch_library", 18), ("jax_vjp", 18), ("jax_jvp", 13), ("tensorflow_op", 10)]


def checked(name, source, precision, folder, **options):
    with tensors(name.partition("_")[0], precision) as tensor:
        return gp.check(*loaded(source, folder / f"{name}.py")["call"](tensor), **options)


@pytest.mark.parametrize("precision", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", SOURCES)
def test_a_right_rule_is_correct(name, precision, tmp_path):
    report = checked(name, SOURCES[name], precision, tmp_path)
    assert report.verdict == "correct", report


@pytest.mark.parametrize(("name", "slip"), SLIPS)
def test_a_slip_is_wrong_in_float64(name, slip, tmp_path):
    assert checked(name, slip.source, "float64", tmp_path, fix=False).verdict == "wrong"


@pytest.mark.parametrize(("name", "slip"), SLIPS)
def test_a_slip_in_float32_gets_its_line_and_a_fix_that_holds(name, slip, tmp_path):
    report = checked(name, slip.source, "float32", tmp_path, fix=60)
    assert report.verdict == "wrong"
    assert {cause.line for cause in report.causes} == {f"{name}.py:{slip.line}"}, report
    assert checked(name, report.fix.source, "float64", tmp_path, seed=5).verdict == "correct"


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
@pytest.mark.parametrize(("name", "line"), DOUBLED)
def test_a_factor_of_two_shows_in_16_bits(name, line, precision, tmp_path):
    (slip,) = (slip for slip in planted(SOURCES[name]) if slip.line == line)
    report = checked(name, slip.source, precision, tmp_path, fix=False)
    assert report.verdict == "wrong"
    assert 2 in [round(cause.factor or 0, 2) for cause in report.causes], report

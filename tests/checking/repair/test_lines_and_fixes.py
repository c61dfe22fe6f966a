"""A wrong report names the faulty line, and shows a fix only after it has passed the whole check."""

import json
import textwrap

import numpy as np
import pytest

import gradparity as gp
from gradparity.benchmarks import slips

AMPLE = 60  # seconds for the search, so that no result here depends on the machine

NETWORK = """
import numpy as np

rng = np.random.default_rng(0)
X, y, reg = rng.normal(size=(10, 4)), rng.normal(size=10), 0.1
W, b, v = rng.normal(size=(4, 4)), rng.normal(size=4), rng.normal(size=4)


def loss(W, b, v):
    h = np.tanh(X @ W + b)
    out = h @ v
    return np.mean((out - y) ** 2) + reg * np.sum(W**2)


def gradient(W, b, v):
    h = np.tanh(X @ W + b)
    dout = 2 * (h @ v - y) / len(y)
    dv = h.T @ dout
    dh = np.outer(dout, v)
    da = dh * (1 - h**2)
    dW = X.T @ da + 2 * reg * W
    db = da.sum(axis=0)
    return dW, db, dv


CALL = (loss, gradient, W, b, v)
"""
NO_TRACE = ("return np.mean((out - y) ** 2)", "return np.mean((np.frombuffer(out.tobytes()) - y) ** 2)")


@pytest.fixture
def check(tmp_path):
    def run(source, *changes, **options):
        source = textwrap.dedent(source)
        for right, wrong in changes:
            assert source.count(right) == 1
            source = source.replace(right, wrong)
        run.path, run.source = tmp_path / "model.py", source
        run.scope = slips.loaded(source, run.path)
        report = gp.check(*run.scope["CALL"], **{"fix": AMPLE} | run.scope.get("OPTIONS", {}) | options)
        assert "fix" not in report.silent
        return report

    return run


def line_of(text, source=NETWORK):
    return f"model.py:{source[: source.index(text)].count(chr(10)) + 1}"


def added(report):
    return [line[1:].strip() for line in report.fix.changed if line.startswith("+")]


def test_the_report_of_a_missing_transpose(check):
    source = slips.programs("studied")["char_rnn"].partition("SLIPS =")[0]
    report = check(source, ("W.T @ da", "W @ da"))
    line = line_of("W.T @ da", source)
    first, *rest = str(report).splitlines()
    assert first.startswith(
        f"WRONG  dV is right. dU and dW first go wrong at {line}, where `carry` should be the slope"
    )
    assert rest[:3] == [
        "  -        carry = W @ da",
        "  +        carry = W.T @ da",
        "  With this change, the gradient is correct at 6 points.",
    ]
    assert [(cause.param, cause.line) for cause in report.causes] == [("U", line), ("W", line)]
    assert (report.fix.line, report.fix.source) == (line, source)
    assert "+        carry = W.T @ da" in report._repr_html_()
    assert json.loads(json.dumps(report.to_dict()))["fix"]["line"] == line


@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("(1 - h**2)", "(1 + h**2)"),
        ("(1 - h**2)", "(1 - h)"),
        ("da.sum(axis=0)", "da.mean(axis=0)"),
        ("da.sum(axis=0)", "dh.sum(axis=0)"),
        ("da.sum(axis=0)", "da.sum(axis=1)"),
        ("(h @ v - y) / len(y)", "(h @ v - y)"),
        ("(h @ v - y) / len(y)", "(y - h @ v) / len(y)"),
        ("X.T @ da + 2 * reg * W", "X.T @ da"),  # with 10 rows and a reg of 0.1, W / 5 would pass too
        ("dh * (1 - h**2)", "dh"),
    ],
)
def test_an_everyday_slip_is_undone(check, right, wrong, traced):
    report = check(NETWORK, (right, wrong), *([] if traced else [NO_TRACE]))
    assert ("trace" in report.oracles) == traced
    assert {cause.line for cause in report.causes} == {line_of(right)}
    other_sizes = [("size=(10, 4)", "size=(7, 4)"), ("size=10), 0.1", "size=7), 0.37")]
    assert check(report.fix.source, *other_sizes).verdict == "correct"


def test_a_size_is_spelled_by_name(check):
    assert added(check(NETWORK, (" / len(y)", ""))) == ["dout = 2 * (h @ v - y) / len(y)"]


def test_one_slip_is_one_sentence_with_the_fits_reason(check):
    report = check(NETWORK, ("da.sum(axis=0)", "-da.sum(axis=0)"))
    assert report.summary.count("wrong at") == 1
    assert report.summary.endswith("the sign is flipped.")
    assert (report.causes[0].kind, report.causes[0].factor) == ("factor", -1)


@pytest.mark.parametrize(
    "changes",
    [
        [("dv = h.T @ dout", "dv = -h.T @ dout"), ("da.sum(axis=0)", "dh.sum(axis=0)")],
        [("(1 - h**2)", "(1 + h**2)"), ("da.sum(axis=0)", "da.mean(axis=0)")],
    ],
    ids=["apart", "one behind the other"],
)
def test_two_slips_get_two_lines(check, changes):
    report = check(NETWORK, *changes)
    assert {cause.line for cause in report.causes} == {line_of(right) for right, _ in changes}
    assert report.fix.source == NETWORK


def test_with_no_search_the_line_and_the_rule_stand(check):
    report = check(NETWORK, ("dh * (1 - h**2)", "dh * np.cos(h)"), fix=False)
    assert report.fix is None
    assert {cause.line for cause in report.causes} == {line_of("dh * (1 - h**2)")}
    assert "`da` should be the slope of the loss with respect to `X @ W + b`" in report.summary
    assert "That is `dh * (1 - h ** 2)`." in report.summary


def test_two_slips_get_two_lines_with_no_search(check):
    changes = [("dv = h.T @ dout", "dv = np.cos(h).T @ dout"), ("da.sum(axis=0)", "dh.sum(axis=0)")]
    report = check(NETWORK, *changes, fix=False)
    assert {cause.line for cause in report.causes} == {line_of(right) for right, _ in changes}


def test_a_right_gradient_has_no_fix(check):
    report = check(NETWORK)
    assert (report.verdict, report.fix, report.causes) == ("correct", None, [])


@pytest.mark.parametrize("fix", [0, -1.0, "yes", None])
def test_a_bad_budget_is_refused(fix):
    with pytest.raises(gp.InputError, match="fix must be"):
        gp.check(lambda w: np.sum(w**2), lambda w: w, np.ones(2), fix=fix)


def test_a_loss_at_fault_gets_no_edit_of_the_gradient(check):
    report = check(
        """
        import numpy as np
        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(6, 2)), rng.normal(size=6)

        def loss(w):
            return 1 / 2 * len(y) * np.sum((X @ w - y) ** 2)

        def gradient(w):
            return X.T @ (X @ w - y) / len(y)

        CALL = (loss, gradient, np.ones(2))
        """
    )
    assert "the loss is at fault" in report.summary
    assert (report.fix, report.causes[0].line) == (None, None)


def test_in_one_function_the_losss_lines_are_left_alone(check):
    report = check(
        """
        import numpy as np

        def both(w):
            loss = np.sum(w**2)
            dw = w
            return loss, dw

        CALL = (both, None, np.array([1.0, -2.0, 0.5]))
        """
    )
    assert added(report) == ["dw = 2 * w"]


def test_lambdas_closures_and_private_names(check):
    source = """
        import numpy as np

        def make(scale):
            class Model:
                def __slope(self, w):
                    return scale * np.sin(w)

                def gradient(self, w):
                    return self.__slope(w)

            return (lambda w: scale * np.sum(np.sin(w))), Model().gradient, (lambda w: scale * np.sin(w))

        loss, method, function = make(3.0)
        CALL = (loss, method, np.array([0.3, -1.2, 2.0]))
        """
    assert added(check(source)) == ["return scale * np.cos(w)"]
    assert added(check(source, ("(loss, method", "(loss, function")))[0].endswith("(lambda w: scale * np.cos(w))")


def test_a_helper_that_was_never_called_is_used(check):
    helper = ("def gradient(", "def tanh_slope(h):\n    return 1 - h**2\n\n\ndef gradient(")
    assert "tanh_slope(h)" in added(check(NETWORK, helper, ("dh * (1 - h**2)", "dh")))[0]


def test_a_step_too_many_is_taken_out(check):
    report = check(NETWORK, ("    db = da.sum(axis=0)\n", "    db = da.sum(axis=0)\n    db += b\n"))
    assert report.fix.source == NETWORK


def test_a_helper_that_is_handed_the_wrong_thing_is_left_alone(check):
    helper = ("def gradient(", "def tanh_slope(a):\n    return 1 - np.tanh(a) ** 2\n\n\ndef gradient(")
    named = ("    h = np.tanh(X @ W + b)\n    dout", "    a = X @ W + b\n    h = np.tanh(a)\n    dout")
    report = check(NETWORK, helper, named, ("dh * (1 - h**2)", "dh * tanh_slope(h)"))
    assert added(report) == ["da = dh * tanh_slope(a)"]


def test_a_function_may_use_its_own_name_and_any_context(check):
    start = "    h = np.tanh(X @ W + b)\n    dout"
    block = f"    gradient.calls = 1\n    with warnings.catch_warnings():\n        sign = -1.0\n{start}"
    report = check("import warnings" + NETWORK, (start, block), ("dv = h.T @ dout", "dv = sign * h.T @ dout"))
    assert check(report.fix.source).verdict == "correct"


def test_a_setting_is_not_taken_for_the_number_that_it_equals(check):
    weighted = ("np.mean((out - y) ** 2)", "beta * np.mean((out - y) ** 2)"), ("X, y, reg =", "beta = 2.0\nX, y, reg =")
    report = check(NETWORK, *weighted)
    assert "beta" in added(report)[0]
    assert "square" not in report.summary


def test_an_edit_that_passes_a_few_points_by_luck_is_not_shown():
    source = slips.programs("studied")["text_cnn"]
    found = slips.outcome("text_cnn", source, *slips.slips_of(source)["ReLU's rule for softplus"], fix=AMPLE)
    assert "conv > 0" not in added(found.report)[0]


def test_only_an_array_loses_its_index():
    def gradient(w):
        return np.sin(w) * np.r_[1, 2, 3]  # as an array, np.r_ itself has no end

    report = gp.check(lambda w: np.sin(w) @ [1, 2, 3], gradient, np.array([0.3, 1.0, -2.0]), fix=AMPLE)
    assert added(report)[0].startswith("return np.cos(w) * np.r_[1, 2, 3]")


def test_many_rows_and_float32(check):
    many = [("size=(10, 4)", "size=(5000, 4)"), ("size=10)", "size=5000)")]
    assert added(check(NETWORK, *many, (" / len(y)", ""))) == ["dout = 2 * (h @ v - y) / len(y)"]
    narrow = ("def loss(", "X, y, W, b, v = (a.astype(np.float32) for a in (X, y, W, b, v))\n\n\ndef loss(")
    assert added(check(NETWORK, narrow, ("(1 - h**2)", "(1 + h**2)"))) == ["da = dh * (1 - h**2)"]


def test_a_forgotten_guard_is_put_in(check):
    report = check(
        """
        import numpy as np

        def forward(x, eps=1e-2):
            var = np.mean(x**2)
            return x / np.sqrt(var + eps), (x, var, eps)

        def backward(dout, cache):
            x, var, eps = cache
            std = np.sqrt(var)
            return dout / std - x * np.mean(dout * x) / std**3

        CALL = (forward, backward, np.array([0.1, -0.2, 0.15, 0.05]))
        """
    )
    assert added(report) == ["std = np.sqrt(var + eps)"]


def test_code_with_no_source_keeps_its_verdict():
    scope = {"np": np}
    exec("def loss(w): return np.sum(w**2)\ndef gradient(w): return w", scope)
    report = gp.check(scope["loss"], scope["gradient"], np.array([1.0, 2.0]))
    assert (report.verdict, report.fix, report.causes[0].line, report.silent) == ("wrong", None, None, {})


def test_a_file_that_has_changed_since_it_ran_gets_no_line(check):
    check(NETWORK, ("(1 - h**2)", "(1 + h**2)"), fix=False)
    check.path.write_text(NETWORK.replace("da.sum(axis=0)", "dh.sum(axis=0) + 0"))
    report = gp.check(*check.scope["CALL"])
    assert (report.verdict, report.fix, {cause.line for cause in report.causes}) == ("wrong", None, {None})


def test_in_a_notebook_the_fix_is_the_whole_cell():
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    cell = "def gradient(w):\n    return np.sin(w)\n"
    cells = [
        "import numpy as np, gradparity as gp\nloss = lambda w: np.sum(np.sin(w))",
        cell,
        "print(gp.check(loss, gradient, np.array([0.3, 1.0])).fix.source, end='')",
    ]
    notebook = NotebookClient(new_notebook(cells=[new_code_cell(source) for source in cells])).execute()
    assert notebook.cells[-1].outputs[0].text == cell.replace("sin", "cos")


def test_a_failed_assertion_shows_the_fix():
    def gradient(w):
        return np.sin(w)

    with pytest.raises(AssertionError, match=r"test_lines_and_fixes.py:\d+(.|\n)*\+ +return np.cos\(w\)"):
        gp.assert_gradient(lambda w: np.sum(np.sin(w)), gradient, np.array([0.3, 1.0]), fix=AMPLE)


@pytest.mark.parametrize("name", slips.programs("studied"))
def test_the_benchmarks_slips(name):
    """One slip of each program. The benchmark runs them all, and counts those that are missed."""
    position = 0 if name in ("advection_banded_adjoint", "morse_cluster_loops") else 1  # their second ones are
    source = slips.programs("studied")[name]
    assert slips.checked(source, name).verdict == "correct"
    found = slips.outcome(name, source, *list(slips.slips_of(source).values())[position], fix=AMPLE)
    assert found.report.verdict == "wrong"
    assert not found.is_false_fix
    assert found.is_at_the_line
    assert found.report.fix is not None


def test_no_formula_is_quoted_whose_constant_fits_by_chance():
    def loss(w, X, y, reg):
        return np.mean((X @ w - y) ** 2) + reg * np.sum(w**2)

    def gradient(w, X, y, reg):
        dw = np.zeros_like(w)
        return dw

    rng = np.random.default_rng(0)
    report = gp.check(loss, gradient, np.ones(3), rng.normal(size=(20, 3)), rng.normal(size=20), 2 / 20, fix=False)
    assert report.causes[0].line
    assert "`reg * (" not in report.summary

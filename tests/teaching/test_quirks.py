"""Each quirk is real on the tested versions, and each fix works."""

import json

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends.frameworks.quirks import QUIRKS
from tests.support.installed import FRAMEWORKS, require
from tests.support.processes import cli, python

NO_SETTING_MENDS = {("momentum under a schedule", "tensorflow"), ("RMSprop", "tensorflow")}


@pytest.mark.parametrize("name", [quirk.name for quirk in QUIRKS])
def test_quirk(name):
    require(*FRAMEWORKS)
    (row,) = [row for row in gp.quirks(word=name) if row.quirk.name == name]
    values = [answer.value for answer in row.answers.values()]
    assert all(value is not None for value in values), row.answers
    assert not all(a.right for a in row.answers.values()) or not all(np.array_equal(v, values[0]) for v in values)
    mended = {f: row.fixed.get(f, answer) for f, answer in row.answers.items() if (name, f) not in NO_SETTING_MENDS}
    assert all(answer.right for answer in mended.values()), mended
    np.testing.assert_allclose(
        *np.broadcast_arrays([a.value for a in mended.values()], mended["torch"].value), rtol=1e-12
    )


def test_the_command_and_a_snippet_by_itself():
    require("jax")
    rows = json.loads(cli("quirks", "--backends=jax", "--json").stdout)["quirks"]
    assert [row["name"] for row in rows] == [quirk.name for quirk in QUIRKS]
    assert python("-c", rows[0]["answers"]["jax"]["snippet"]).stdout == "1.0\n"

"""The manual's commands and snippets run, its links lead somewhere, and its reference is whole."""

import re
import shlex
import shutil

import pytest

import gradparity as gp
from tests.support.installed import require
from tests.support.processes import cli
from tests.support.tree import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@every_page
def test_snippets_and_commands_run(page, tmp_path, monkeypatch):
    require("jax")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "manual"}
    for number, snippet in enumerate(blocks(page, "python")):
        (tmp_path / f"snippet{number}.py").write_text(snippet, "utf-8")
        exec(compile(snippet, str(tmp_path / f"snippet{number}.py"), "exec"), scope)
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program in ("gradparity", "make")  # make is what runs this test
        if program == "gradparity":
            done = cli(*words)
            assert done.returncode == 0, (line, done.stderr)
    for session in blocks(page, "console"):
        command, _, shown = session.partition("\n")
        assert cli(*shlex.split(command)[2:]).stdout.startswith(shown)


@every_page
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name():
    assert set(re.findall(r"gp\.(\w+)", (ROOT / "docs/api.md").read_text("utf-8"))) == set(gp.__all__)

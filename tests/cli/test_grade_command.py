"""`gradparity grade`, run as teachers run it."""

import csv
import shutil

import psutil
import pytest
from typer.testing import CliRunner

from gradparity.cli import app
from tests.support.processes import cli
from tests.support.tree import ROOT

EXAMPLE = ROOT / "examples/grading"
RIGHT = (EXAMPLE / "submissions/right.py").read_text()
LEAVES_A_CHILD = """import subprocess, sys
def gradient(X, y, w, reg):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], start_new_session=True)
    print(child.pid, file=open("child.txt", "w"), flush=True)
    child.wait()
"""


def test_every_submission_is_a_row(tmp_path):
    files = {
        "=1+1.py": f"\ufeff# für\n{RIGHT}".replace("\n", "\r\n").encode(),
        "late/imports.py": f"from task import np\n{RIGHT}".replace("len(", "np.size(").encode(),
        "late/.ipynb_checkpoints/old.py": b"",
        "copies.py": b"from task import gradient as model\ndef gradient(X, y, w, reg): return model(X, y, w, reg)",
        "empty.py": b"",
        "utf16.py": RIGHT.encode("utf-16"),
        "crash.py": b"import os\ndef gradient(X, y, w, reg): os._exit(1)",
        "hang.py": LEAVES_A_CHILD.encode(),
        "memory.py": b"import time\ndef gradient(X, y, w, reg): return b'x' * 400_000_000, time.sleep(9)",
        "work.zip": b"",
    }
    folder = tmp_path / "class"
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    shutil.copy(EXAMPLE / "submissions/wrong_sign.ipynb", folder)
    model = "def gradient(X, y, w, reg): return 2 * X.T @ (X @ w - y) / len(y) + 2 * reg * w"
    (folder / "task.py").write_text((EXAMPLE / "task.py").read_text() + model)

    done = cli("grade", "class/task.py", "class", "--csv=marks.csv", "--timeout=3", "--memory=300", cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert "work.zip" in done.stderr
    heading, *rows = csv.reader((tmp_path / "marks.csv").read_text("utf-8").splitlines())
    assert heading == ["file", "verdict", "mistake", "line"]
    assert [(file, verdict, mistake.partition(":")[0]) for file, verdict, mistake, _ in rows] == [
        ("'=1+1.py", "correct", ""),
        ("copies.py", "error", "raises"),
        ("crash.py", "error", "crash"),
        ("empty.py", "error", "no gradient"),
        ("hang.py", "timeout", "time"),
        ("late/imports.py", "correct", ""),
        ("memory.py", "error", "memory"),
        ("utf16.py", "error", "unreadable"),
        ("wrong_sign.ipynb", "wrong", "path"),
    ]
    assert rows[-1][-1] == "wrong_sign.ipynb:cell 3:2"
    child = int((folder / "child.txt").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], "no folder"),
        (["submissions", "--timeout=0"], "positive"),
        (["submissions", "--csv=submissions/right.py"], "same file"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "grading"))
    done = CliRunner().invoke(app, ["grade", "task.py", *words])
    assert done.exit_code == 2
    assert message in done.stderr

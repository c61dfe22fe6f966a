"""What the process for one submission does."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

from gradparity.teaching.grading.exam import Exam
from gradparity.teaching.grading.marking import Marker
from gradparity.teaching.grading.marks import Mark, raised
from gradparity.teaching.grading.task import Task, Teacher
from gradparity.usercode.inference import scripts

STARTED = "started"  # sent when the student's time begins


def work(task_file: Path, pickled_exam: bytes, path: Path, parent: Connection) -> None:
    watcher = _isolate()
    try:
        with scripts.executed(task_file) as scope:
            exam: Exam = pickle.loads(pickled_exam)
            _offer_the_task(exam.task, scope)
            os.chdir(path.parent)
            sys.path.append(str(path.parent))  # last, so that a classmate's random.py hides no library
            parent.send(STARTED)
            mark = Marker(Teacher(exam.task, scope), exam.cases, exam.search_seconds).mark(path)
    except (MemoryError, KeyboardInterrupt) as error:  # no terminal reaches this process, so the code raised it
        mark = raised(error)
    except Exception:
        mark = Mark("error", "our fault", f"This is a fault in gradparity. {traceback.format_exc(limit=-1)}")
    parent.send(mark)
    watcher.join()  # while this process lives, the parent can find those that the submission started


def _isolate() -> threading.Thread:
    """No terminal, no files left behind, and a process group that ends when the command does."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    if sys.platform != "win32":
        os.setsid()
    watcher = threading.Thread(target=_end_with_the_parent, daemon=True)
    watcher.start()
    return watcher


def _end_with_the_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


def _offer_the_task(task: Task, scope: scripts.Scope) -> None:
    """`from task import X, sigmoid` works, but does not reach the model answer."""
    for name in task.answers:
        if name != task.loss:
            scope.pop(name, None)
    sys.modules.setdefault(task.where.path.stem, sys.modules[scripts.MODULE])
    sys.path.append(sys.path.pop(0))  # the task's folder, which may hold the submissions too

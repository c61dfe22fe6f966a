"""Python and the command line, each in a process of its own."""

import os
import subprocess
import sys


def python(*args, **options):
    return subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, **options)


def cli(*args, **options):
    return python("-m", "gradparity", *args, **options)


def importing_from(folder):
    """An environment in which Python looks in `folder` first."""
    folders = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}


def bench(folder, *words):
    """`gradparity bench` in `folder`, with the backends of planted.py in reach."""
    return cli("bench", *words, cwd=folder, env=importing_from(os.path.dirname(__file__)))
